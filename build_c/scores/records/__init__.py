"""What `eval` stores: the results file, and the predictions beside it."""
