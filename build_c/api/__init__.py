"""The public functions that check their arguments and join the folders below."""
