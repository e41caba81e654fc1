"""Extraction of visual words from images."""
