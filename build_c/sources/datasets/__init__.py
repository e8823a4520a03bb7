"""The rules of each kind of dataset: its keys, classes and splits."""
