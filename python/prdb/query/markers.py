"""Reads a marker call: what it asks to have computed, and which part of that it returns."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from pglast import ast

from prdb.errors import InvalidArgument, Unsupported
from prdb.query import syntax
from prdb.query.syntax import Node

EXACT_METHODS = ("safe", "ground")
BOUND_METHODS = ("mb", "sd", "pgd", "cgd", "decay", "mini_bucket")
ESTIMATE_METHODS = ("karp_luby", "sample", "gibbs", "bp")

_BOUNDS = ("bounds", ("rel_error", "abs_error", "timeout", "method", "given"), (*EXACT_METHODS, *BOUND_METHODS))
# For each marker: what it computes, its parameters in the order of the SQL function, and its methods.
_MARKERS: dict[str, tuple[str, tuple[str, ...], tuple[str, ...]]] = {
    "prob": (
        "prob",
        ("rel_error", "abs_error", "confidence", "method", "given", "seed"),
        (*EXACT_METHODS, *BOUND_METHODS, *ESTIMATE_METHODS),
    ),
    "prob_bounds": _BOUNDS,
    "prob_lower": _BOUNDS,
    "prob_upper": _BOUNDS,
    "lineage": ("lineage", ("given",), ()),
    "most_likely": ("most_likely", ("given",), ()),
    "sampled": ("sampled", ("seed", "given"), ()),
}


@dataclass(frozen=True)
class Computation:
    """Markers that are written alike share one."""

    kind: str
    method: str | None = None
    arguments_key: Hashable = ()
    given_key: Hashable = None
    arguments: dict[str, Node] = field(default_factory=dict, compare=False)
    given: Node = field(default=None, compare=False)


@dataclass(frozen=True)
class Marker:
    name: str
    computation: Computation


def read_marker(call: Node, key_of: Callable[[Node], Hashable]) -> Marker:
    name = syntax.names(call.funcname)[-1]
    kind, parameters, methods = _MARKERS[name]
    written = {}
    for parameter, argument in zip(parameters, call.args or (), strict=False):
        named = isinstance(argument, ast.NamedArgExpr)
        written[argument.name if named else parameter] = argument.arg if named else argument
    # A NULL condition is false; any other NULL argument is left out.
    given = written.pop("given", None)
    arguments = {p: written[p] for p in sorted(written) if not getattr(_without_casts(written[p]), "isnull", False)}
    method = _method(_without_casts(arguments.pop("method")), name, methods) if "method" in arguments else None
    arguments_key = tuple((parameter, key_of(value)) for parameter, value in arguments.items())
    return Marker(name, Computation(kind, method, arguments_key, key_of(given), arguments, given))


def _without_casts(node: Node) -> Node:
    return _without_casts(node.arg) if isinstance(node, ast.TypeCast) else node


def _method(node: Node, marker: str, methods: tuple[str, ...]) -> str:
    if not (isinstance(node, ast.A_Const) and isinstance(node.val, ast.String)):
        raise Unsupported('argument "method" must be a constant', hint="The method decides how the query is compiled.")
    if node.val.sval not in methods:
        raise InvalidArgument(
            f'unknown method "{node.val.sval}" for {marker}()', hint=f"Its methods are {', '.join(methods)}."
        )
    return str(node.val.sval)
