from build_c.cards.metadata import about_fields as about_fields  # SHIM
