"""The stored form of a dataset: its manifest, its shards in their layout, and their verification."""
