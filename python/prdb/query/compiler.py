"""Replaces each marker block of a statement with plain SQL."""

from collections.abc import Mapping
from dataclasses import dataclass

from pglast import ast

from prdb.errors import MisplacedMarker, Unsupported
from prdb.query import syntax
from prdb.query.algebra import Var, recursions_of
from prdb.query.boundary import Boundary
from prdb.query.catalog import Catalog
from prdb.query.functions import Functions
from prdb.query.probe import Probe
from prdb.query.render import Context, Renderer
from prdb.query.request import Request
from prdb.query.resolve import SOURCE_CTE, WRITES, Resolver, source_of
from prdb.query.routes import plan_answers, select_with_lineage
from prdb.query.scopes import Scope
from prdb.query.syntax import Node
from prdb.query.tracing import Tracer
from prdb.query.translate import Translator
from prdb.query.wire import Slot


@dataclass(frozen=True)
class Compiled:
    sql: str
    # A few lines for each marker block.
    explanation: list[str]


def compile_query(
    text: str, catalog: Catalog, parameter_types: Mapping[int, str], *, keep_source: bool, only_select: bool
) -> Compiled:
    """With `keep_source`, a SELECT carries the query as given in a CTE that it never reads."""
    statement = syntax.parse(text)
    is_select = isinstance(statement, ast.SelectStmt) and not statement.intoClause
    if not (is_select or (isinstance(statement, WRITES) and not only_select)):
        raise Unsupported("the query must be a SELECT", hint="Use its result in your statement, as a subquery.")
    statement = source_of(statement)
    compiler = _Compiler(catalog, parameter_types)
    ctes = statement.withClause.ctes if statement.withClause else ()
    only_reads = is_select and all(isinstance(cte.ctequery, ast.SelectStmt) for cte in ctes)
    if only_reads:
        catalog.validate(Probe(catalog, parameter_types).without_parameters(statement))
    elif only_select:
        raise Unsupported("the query must not write", hint="Move INSERT, UPDATE or DELETE out of its WITH clause.")
    tree = compiler.compile(statement)
    if keep_source and only_reads:
        source = syntax.replace(ast.CommonTableExpr(ctename=SOURCE_CTE, ctematerialized=0), ctequery=statement)
        clause: Node = tree.withClause or ast.WithClause(ctes=())
        tree = syntax.replace(tree, withClause=syntax.replace(clause, ctes=(source, *clause.ctes)))
    return Compiled(syntax.show(tree), compiler.explanation)


def compile_lineage(text: str, catalog: Catalog, slots: list[Slot]) -> str:
    """A marker-free SELECT's distinct possible rows, each with its named formula in the column prdb_lineage."""
    select = syntax.parse(text)
    if not isinstance(select, ast.SelectStmt) or select.intoClause:
        raise Unsupported("the query must be a SELECT")
    catalog.validate(syntax.show(select))
    return _Compiler(catalog, {}).lineage(source_of(select), slots)


class _Compiler:
    def __init__(self, catalog: Catalog, parameter_types: Mapping[int, str]) -> None:
        probe, functions = Probe(catalog, parameter_types), Functions(catalog)
        resolver = Resolver(catalog, probe)
        self._context = Context(catalog, probe, resolver, functions, Tracer(resolver, functions))
        self._renderer = Renderer(self._context, self._compile_block)
        self._translator = Translator(self._context, self._renderer)
        self._explained: dict[int, list[str]] = {}

    @property
    def explanation(self) -> list[str]:
        return [line for lines in self._explained.values() for line in lines]

    def compile(self, statement: Node) -> Node:
        context = self._context
        context.resolver.add(statement)
        for node in syntax.walk(statement):
            if isinstance(node, WRITES) and context.tracer.markers(tuple(syntax.children(node))):
                raise MisplacedMarker("a marker must be in a SELECT", hint="Put it in a subquery.")
        return self._renderer.tree(statement)[0]

    def lineage(self, select: Node, slots: list[Slot]) -> str:
        context = self._context
        context.resolver.add(select)
        if context.tracer.is_marker_block(select):
            raise MisplacedMarker("the query must not hold a marker", hint="Leave it out, or put it in a subquery.")
        context.tracer.check(select)
        query = self._translator.select(select)
        if recursions_of([query.block]):
            raise Unsupported(
                "WITH RECURSIVE over uncertain rows cannot be observed or stored", hint="Use it in a marker's given."
            )
        return select_with_lineage(query, context.resolver.output_names(select), context.names, slots)

    def _compile_block(self, select: Node) -> tuple[Node, frozenset[Var]]:
        context = self._context
        boundary = Boundary(select, context)
        context.tracer.check(boundary.in_world)
        query = self._translator.select(boundary.in_world)
        outputs = dict(zip(boundary.answer_keys, query.outputs, strict=True))
        columns = {key: context.names.var_like(value) for key, value in outputs.items()}
        request = Request(boundary.markers, dict(zip(columns.values(), outputs.values(), strict=True)))
        with self._renderer.substituting(lambda node: boundary.answer_column(node, columns)):
            self._translate_arguments(request, context.resolver.scope(select))
        request.recursions = recursions_of([query.block, *request.conditions.values()])
        if not all(recursion.inputs <= set(context.bound.values()) for recursion in request.recursions):
            raise Unsupported(
                "a recursive CTE over uncertain rows that uses columns of the query around it is not supported",
                hint="Carry those columns through the recursion, and join its result.",
            )
        for computation, name, node in boundary.cutoffs():
            request.add_argument(computation, name, self._renderer.sql(node, context.resolver.scope(select)))
        answers = plan_answers(query.block, request, context.names)
        self._explained[id(select)] = answers.explanation
        outer, used = boundary.over_answers(self._renderer, columns, answers.markers)
        source = syntax.subquery(answers.select, ast.Alias(aliasname=context.names.alias()))
        checks = [*self._guard(), *map(syntax.Verbatim, request.checks())]
        where = syntax.conjunction([*checks, *syntax.conjuncts(outer.whereClause)])
        used = used.union(query.inputs, request.inputs) - {*columns.values(), *answers.markers.values()}
        return syntax.replace(outer, fromClause=(source,), whereClause=where), used

    def _translate_arguments(self, request: Request, scope: Scope) -> None:
        for computation in request.computations:
            for name, node in computation.arguments.items():
                self._context.tracer.check(node)
                value = self._renderer.sql(node, scope)
                if self._context.tracer.is_uncertain(node) or not value.variables.isdisjoint(request.columns):
                    raise Unsupported(f'argument "{name}" must be the same for all answers', hint="Give a constant.")
                request.add_argument(computation, name, value)
            if computation.given and computation.given_key not in request.conditions:
                self._context.tracer.check(computation.given)
                request.conditions[computation.given_key] = self._translator.condition(computation.given, scope)

    def _guard(self) -> list[Node]:
        """Stops a reader for whom the tables are declared otherwise than they were here."""
        tables = list(
            dict.fromkeys([*self._context.tracer.tables, *(t.root for t in self._context.functions.tables_read)])
        )
        versions = ",".join(str(table.declaration.version if table.declaration else 0) for table in tables)
        names = ", ".join(table.regclass for table in tables)
        return [syntax.Verbatim(f"prdb.unchanged(ARRAY[{names}], '{{{versions}}}')")] if tables else []
