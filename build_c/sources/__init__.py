"""Readers that list a source's samples, whatever form it comes in."""
