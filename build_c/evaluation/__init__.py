"""Running a model over the samples of a feed, and keeping its predictions so that a rerun is a resume."""
