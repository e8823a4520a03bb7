"""From a source's samples to a dataset: plan the blocks, render the variants, and send the files to a destination."""
