"""Evaluation and robustness metrics."""
