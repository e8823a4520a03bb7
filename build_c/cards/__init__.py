"""The dataset card and its pictures, made from a manifest."""
