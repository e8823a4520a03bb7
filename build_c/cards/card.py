from build_c.cards.text import render_card as render_card  # SHIM
