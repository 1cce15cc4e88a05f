"""Bounds and estimates for models that are too wide to be exact."""
