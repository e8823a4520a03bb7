"""Writing a dataset in the format of its original release."""
