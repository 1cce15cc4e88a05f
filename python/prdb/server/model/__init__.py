"""Joins a query's lineage with the stored factors and observations that it touches."""

from prdb.server.model.load import LoadedModel, load_model

__all__ = ["LoadedModel", "load_model"]
