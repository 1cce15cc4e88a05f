"""The clauses that have no exact route over uncertain rows, each refused by name."""

from pglast import ast
from pglast.enums import SetOperation

from prdb.errors import Unsupported
from prdb.query import syntax
from prdb.query.render import Context
from prdb.query.syntax import Node

_OUTSIDE = "To apply it to the answers, move it to a query around the one that holds the marker."


def refuse_untraced_clauses(select: Node, context: Context) -> None:
    own = list(syntax.walk(tuple(syntax.children(select)), subqueries=False))
    for node in own:
        name = f' "{syntax.names(node.funcname)[-1]}"' if isinstance(node, ast.FuncCall) and node.funcname else ""
        if context.functions.is_aggregate(node):
            raise _refusal(f"aggregate function{name}", _OUTSIDE)
        if getattr(node, "over", None):
            raise _refusal(f"window function{name}", _OUTSIDE)
        if isinstance(node, ast.GroupingSet):
            raise _refusal("GROUPING SETS, ROLLUP or CUBE", "Write one branch of a UNION for each grouping set.")
    if select.havingClause and not select.groupClause:
        raise _refusal("HAVING without GROUP BY", "Use WHERE.")
    if select.distinctClause and select.distinctClause[0]:
        raise _refusal("DISTINCT ON", _OUTSIDE)
    if select.limitOffset and syntax.ordinal(select.limitOffset) != -1:
        raise _refusal("OFFSET", _OUTSIDE)
    if select.limitCount and not getattr(select.limitCount, "isnull", False):
        raise _refusal("LIMIT", _OUTSIDE)
    if select.lockingClause:
        raise _refusal("FOR UPDATE or FOR SHARE", "Lock the stored rows in a query without a marker.")
    if select.all and select.op != SetOperation.SETOP_UNION:
        operator = "EXCEPT" if select.op == SetOperation.SETOP_EXCEPT else "INTERSECT"
        raise _refusal(f"{operator} ALL", f"Use {operator} if duplicates need not be counted.")


def _refusal(what: str, hint: str) -> Unsupported:
    return Unsupported(f"{what} over uncertain rows is not supported", hint=hint)
