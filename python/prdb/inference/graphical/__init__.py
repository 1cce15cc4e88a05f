"""Exact inference on correlated variables: a model and its questions as one network of tables."""
