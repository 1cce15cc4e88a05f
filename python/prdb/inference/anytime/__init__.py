"""Certain bounds that tighten for as long as there is time."""
