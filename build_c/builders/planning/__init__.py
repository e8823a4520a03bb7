"""What is to be built, and what of it is still to do."""
