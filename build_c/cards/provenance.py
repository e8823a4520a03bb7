from build_c.cards.text import storage_note as storage_note  # SHIM
