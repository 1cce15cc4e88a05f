"""Compiles every kernel ahead of the first query."""

import importlib
import pkgutil

import prdb.inference
from prdb.inference import native
from prdb.inference.kernels import ROLES, Role


def compile_kernels() -> None:
    """Fill numba's cache, beside the source. Quick if it is full already."""
    for module in pkgutil.walk_packages(prdb.inference.__path__, "prdb.inference."):
        importlib.import_module(module.name)
    for function, role in ROLES.items():
        if role is Role.ENTRY:
            native.load(function)
