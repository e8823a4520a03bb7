from build_c.addresses import parse_repository  # SHIM
from build_c.remote.cache import ShardCache, open_cache

CachedRepository = ShardCache


def open_cached(name: str, revision: str | None) -> ShardCache:
    return open_cache(parse_repository(name, revision))
