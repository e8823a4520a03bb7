"""From pixels to a shard's bytes, and where those go."""
