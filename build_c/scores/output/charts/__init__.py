"""What is drawn, and the picture files of `--plot`."""
