"""Published corruption benchmarks, as downloaded or unpacked: every variant is a file already."""
