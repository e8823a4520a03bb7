from build_c.cards.examples import build_commands as build_commands  # SHIM
