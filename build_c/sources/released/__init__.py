"""List the downloads of the published -C benchmarks, in which every variant exists already."""
