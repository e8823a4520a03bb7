"""What an evaluation keeps on disk, so that a rerun is a resume."""
