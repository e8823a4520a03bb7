"""The models that `eval` runs. Torch is imported only for those that need it."""
