"""A dataset's samples in order, whether they are stored or computed from the source."""
