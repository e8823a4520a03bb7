"""Tables that other tools or people wrote."""
