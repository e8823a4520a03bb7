"""Tasks: what a model must return for a dataset, and the row that is kept of each output."""
