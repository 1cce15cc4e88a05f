"""Reads a marker call and checks its arguments."""

from dataclasses import dataclass

from pglast import ast

from prdb.errors import InvalidArgument, Unsupported
from prdb.query import syntax
from prdb.query.syntax import Node

METHODS = ("safe", "ground")
# In the order of the SQL functions' parameters.
_PARAMETERS = {"prob": ("rel_error", "abs_error", "confidence", "method", "given", "seed"), "lineage": ("given",)}


@dataclass(frozen=True)
class Marker:
    name: str
    method: str | None = None


def read_marker(call: Node) -> Marker:
    name = syntax.names(call.funcname)[-1]
    arguments = {}
    for parameter, argument in zip(_PARAMETERS[name], call.args or (), strict=False):
        named = isinstance(argument, ast.NamedArgExpr)
        arguments[argument.name if named else parameter] = _without_casts(argument.arg if named else argument)
    arguments = {parameter: value for parameter, value in arguments.items() if not getattr(value, "isnull", False)}
    method = _method(arguments.pop("method")) if "method" in arguments else None
    for parameter in arguments:
        raise Unsupported(
            f'argument "{parameter}" of {name}() is not supported', hint="Leave it out for the exact value."
        )
    return Marker(name, method)


def _without_casts(node: Node) -> Node:
    return _without_casts(node.arg) if isinstance(node, ast.TypeCast) else node


def _method(node: Node) -> str:
    if not (isinstance(node, ast.A_Const) and isinstance(node.val, ast.String)):
        raise Unsupported('argument "method" must be a constant', hint="The method decides how the query is compiled.")
    if node.val.sval not in METHODS:
        raise InvalidArgument(f'unknown method "{node.val.sval}"', hint=f"The methods are {', '.join(METHODS)}.")
    return str(node.val.sval)
