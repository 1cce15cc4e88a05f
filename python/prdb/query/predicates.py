"""Turns expressions with uncertain subqueries into formulas.

SQL has three truth values and a formula has two, so each formula answers one question: is the expression true, or is
it false? Where the value itself is needed, the row is tripled, and each copy exists in the worlds with its value.
"""

from collections.abc import Callable

from pglast import ast
from pglast.enums import A_Expr_Kind, BoolExprType, BoolTestType, NullTestType, SubLinkType

from prdb.errors import Unsupported
from prdb.query import syntax
from prdb.query.algebra import (
    And,
    Block,
    Condition,
    Equal,
    Exists,
    Formula,
    IsNull,
    LeftJoin,
    Let,
    Opaque,
    Or,
    Query,
    Sql,
    Var,
    all_of,
    compose,
    conjuncts,
    negation,
    variables_of,
)
from prdb.query.catalog import BOOLEAN, TEXT, UNKNOWN
from prdb.query.dependencies import has_one_row_at_most
from prdb.query.render import Context, Renderer
from prdb.query.scopes import Scope
from prdb.query.syntax import Node

# Casts that lose nothing, which PostgreSQL adds to compare varchar or integers.
_WIDENING_CASTS = {"text": "text", "numeric": "number"}
# NOT IN may read its subquery three times, which nested ones would multiply.
_MAX_REPEATED_READS = 8


def equality(left: Sql, right: Sql) -> Condition:
    sql = compose("({} = {})", left, right)
    families = {side.type.family for side in (left, right) if side.type is not UNKNOWN}
    return Equal(sql, left, right) if len(families) == 1 and None not in families else Condition(sql)


class Predicates:
    """Translates the expressions of one block, and adds to the block what they need."""

    def __init__(
        self, context: Context, renderer: Renderer, translate: Callable[[Node], Query], scope: Scope, block: Block
    ) -> None:
        self._context = context
        self._renderer = renderer
        self._translate = translate
        self._scope = scope
        self._block = block

    def require(self, node: Node) -> None:
        for part in syntax.conjuncts(node):
            self._block.conditions.extend(conjuncts(self._is(True, part)))

    def value(self, node: Node) -> Sql:
        return self._renderer.sql(node, self._scope, self._choose_value)

    def _is(self, truth: bool, node: Node) -> Formula:
        """The event that the expression has this value."""
        if self._context.tracer.is_uncertain(node):
            if isinstance(node, ast.BoolExpr):
                return self._connective(truth, node)
            if isinstance(node, ast.BooleanTest):
                return self._boolean_test(truth, node)
            if (
                isinstance(node, ast.SubLink)
                and node.subLinkType != SubLinkType.EXPR_SUBLINK
                and self._context.tracer.is_uncertain(node.subselect)
            ):
                return self._subquery(truth, node)
        if not truth:
            return Condition(compose("(NOT {})", self.value(node)))
        if isinstance(node, ast.A_Expr) and node.kind == A_Expr_Kind.AEXPR_OP and _operator(node.name) == "=":
            sides = (node.lexpr, node.rexpr)
            if not any(side is None or isinstance(side, ast.RowExpr) for side in sides):
                return self._equality(*sides)
        if isinstance(node, ast.NullTest) and node.nulltesttype == NullTestType.IS_NULL:
            self._renderer.hint_at_stored(node)
            operand = self.value(node.arg)
            sql = compose("({} IS NULL)", operand)
            return IsNull(sql, operand) if isinstance(operand, Var) else Condition(sql)
        return Condition(self.value(node))

    def _equality(self, left: Node, right: Node) -> Formula:
        sides = [self.value(left), self.value(right)]
        if not variables_of(sides):
            return Condition(compose("({} = {})", *sides))
        as_written = equality(*sides)
        if not isinstance(as_written, Equal):
            return as_written
        return equality(self._uncast(left) or sides[0], self._uncast(right) or sides[1])

    def _uncast(self, node: Node) -> Sql | None:
        if not isinstance(node, ast.TypeCast) or not isinstance(node.arg, ast.ColumnRef):
            return None
        target: Node = node.typeName
        family = _WIDENING_CASTS.get(syntax.names(target.names)[-1])
        column = self.value(node.arg)
        lossless = family and column.type.family == family and not target.typmods and not target.arrayBounds
        return column if lossless else None

    def _connective(self, truth: bool, node: Node) -> Formula:
        if node.boolop == BoolExprType.NOT_EXPR:
            return self._is(not truth, node.args[0])
        parts = tuple(self._is(truth, argument) for argument in node.args)
        return all_of(parts) if (node.boolop == BoolExprType.AND_EXPR) == truth else Or(parts)

    def _boolean_test(self, truth: bool, node: Node) -> Formula:
        test = node.booltesttype
        if test in (BoolTestType.IS_UNKNOWN, BoolTestType.IS_NOT_UNKNOWN):
            holds = negation(Or((self._is(True, node.arg), self._is(False, node.arg))))
        else:
            holds = self._is(test in (BoolTestType.IS_TRUE, BoolTestType.IS_NOT_TRUE), node.arg)
        affirmed = test in (BoolTestType.IS_TRUE, BoolTestType.IS_FALSE, BoolTestType.IS_UNKNOWN)
        return holds if affirmed == truth else negation(holds)

    def _choose_value(self, node: Node) -> Var | None:
        if not isinstance(node, ast.SubLink) or not self._context.tracer.is_uncertain(node.subselect):
            return None
        if node.subLinkType == SubLinkType.EXPR_SUBLINK:
            return self._scalar(node)
        value = self._context.names.var(lambda: BOOLEAN)
        true = self._subquery(True, node)
        if node.subLinkType == SubLinkType.EXISTS_SUBLINK:
            events = {"true": true, "false": negation(true)}
        else:
            false = self._subquery(False, node)
            events = {"true": true, "false": false, "NULL": And((negation(true), negation(false)))}
        self._block.items.append(Opaque(Sql(f"(VALUES {', '.join(f'({name})' for name in events)})"), [value]))
        cases = [all_of((Condition(compose(f"({{}} IS {name})", value)), event)) for name, event in events.items()]
        self._block.conditions.append(Or(tuple(cases)))
        return value

    def _scalar(self, node: Node) -> Var:
        """A subquery that never has two rows is an outer join."""
        query = self._translate(node.subselect)
        if len(query.outputs) > 1 or not has_one_row_at_most(query.block):
            raise Unsupported(
                "a scalar subquery that may return several uncertain rows is not supported",
                hint="Select its row by a key, or write it as a join or with EXISTS.",
            )
        value = self._context.names.var_like(query.outputs[0])
        self._block.items.append(LeftJoin(query.block + Block([Let(value, query.outputs[0])]), [value]))
        return value

    def _subquery(self, truth: bool, node: Node) -> Formula:
        kind = node.subLinkType
        if kind == SubLinkType.ARRAY_SUBLINK:
            raise Unsupported("an ARRAY subquery over uncertain rows is not supported", hint="Write it as a join.")
        query = self._translate(node.subselect)
        if kind == SubLinkType.EXISTS_SUBLINK:
            return Exists(query.block) if truth else negation(Exists(query.block))
        tested = node.testexpr
        fields = (tested.args or ()) if isinstance(tested, ast.RowExpr) else (tested,)
        left = [self.value(value) for field in fields for value in self._fields(field, tested)]
        right = [_typed(value) for value in query.outputs]
        operator, is_any = _operator(node.operName), kind == SubLinkType.ANY_SUBLINK
        if (operator, is_any) in (("=", True), ("<>", False)):
            return _in(query, left, right) if truth == is_any else _not_in(query, left, right)
        comparison = _compare(left, operator, right)
        # One row decides ANY by comparing true and ALL by comparing false; the other value needs all rows.
        if truth == is_any:
            return _exists(query, Condition(comparison if is_any else compose("(NOT {})", comparison)))
        return negation(_exists(query, Condition(compose(f"({{}} IS NOT {str(truth).upper()})", comparison))))

    def _fields(self, field: Node, tested: Node) -> list[Node]:
        return [field] if field is tested else self._context.resolver.expand(field)


def _operator(name: Node) -> str:
    *schema, symbol = syntax.names(name) if name else ["="]
    return f"OPERATOR({syntax.show(syntax.column_ref(schema[-1]))}.{symbol})" if schema else symbol


def _compare(left: list[Sql], operator: str, right: list[Sql]) -> Sql:
    sides = [side[0].text if len(side) == 1 else f"ROW({', '.join(map(str, side))})" for side in (left, right)]
    return Sql(f"({sides[0]} {operator} {sides[1]})", variables_of(left + right))


def _exists(query: Query, *conditions: Formula) -> Exists:
    return Exists(query.block + Block([], list(conditions)))


def _in(query: Query, left: list[Sql], right: list[Sql]) -> Formula:
    return _exists(query, *map(equality, left, right))


def _not_in(query: Query, left: list[Sql], right: list[Sql]) -> Formula:
    """No row is equal, or might be. With one column each way to fail is a test of its own, which can be hashed."""
    nullable = [side for side in left + right if not (isinstance(side, Var) and side.not_null)]
    if not nullable and all(isinstance(part, Equal) for part in map(equality, left, right)):
        return negation(_in(query, left, right))
    if len(left) > 1 or query.block.reads > _MAX_REPEATED_READS or not isinstance(equality(left[0], right[0]), Equal):
        return negation(_exists(query, Condition(compose("({} IS NOT FALSE)", _compare(left, "=", right)))))
    tests = [negation(_in(query, left, right))]
    if right[0] in nullable:
        tests.append(negation(_exists(query, Condition(compose("(pg_catalog.num_nulls({}) = 1)", right[0])))))
    if left[0] in nullable:
        known = compose("(pg_catalog.num_nulls({}) = 0)", _typed(left[0]))
        tests.append(Or((Condition(known), negation(Exists(query.block)))))
    return all_of(tests)


def _typed(value: Sql) -> Sql:
    """A quoted constant that a subquery returns is text."""
    return Sql(f"CAST({value} AS pg_catalog.text)", (), lambda: TEXT) if value.type is UNKNOWN else value
