"""Datasets on the Hugging Face Hub and in buckets: publishing them, and fetching verified files."""
