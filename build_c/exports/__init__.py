"""Writing a dataset as its original release was laid out."""
