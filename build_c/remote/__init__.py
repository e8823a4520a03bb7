"""Datasets on the Hugging Face Hub: publishing them, and fetching verified files."""
