"""Compiles every kernel ahead of the first query."""

import importlib
import pkgutil

import prdb.inference
from prdb.inference import native
from prdb.inference.kernels import ROLES, Role


def compile_kernels(share: int = 0, shares: int = 1) -> None:
    """Fill numba's cache, beside the source, with one of some shares of the entries. Quick if it is full already."""
    for module in pkgutil.walk_packages(prdb.inference.__path__, "prdb.inference."):
        importlib.import_module(module.name)
    entries = [function for function, role in ROLES.items() if role is Role.ENTRY]
    for function in entries[share::shares]:
        native.load(function)
