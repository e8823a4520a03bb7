"""The manifest's types, its digests, and reading and verifying a stored dataset."""
