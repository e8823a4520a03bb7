"""A dataset's samples in order, whether they come from shards or are computed from the source."""
