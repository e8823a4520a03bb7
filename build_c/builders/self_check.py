def self_check(settings, variants):
    return []
