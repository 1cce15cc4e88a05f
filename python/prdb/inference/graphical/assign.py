"""Finds one assignment of a network: the most likely, or one drawn at random.

After a pass up, each variable is given a state in turn from the last step back, knowing those of its separator.
"""

from math import inf, isnan, log

import numpy as np

from prdb.inference.budget import Budget
from prdb.inference.graphical.calibrate import PENDING, SOLVED, UNSATISFIABLE, Agenda, solve_components, start_component
from prdb.inference.graphical.cliques import LOG_MAX, LOG_SUM, SUM, Tables
from prdb.inference.graphical.junction_tree import plan_tree, scope_of_input
from prdb.inference.graphical.labels import uniform
from prdb.inference.graphical.network import Network, state_count
from prdb.inference.graphical.passes import Scratch, next_case, pass_up
from prdb.inference.kernels import Ints, Longs, Meter, entry, inline, kernel, spend
from prdb.inference.tables import NONE
from prdb.inference.workspace import Workspace


def assign(network: Network, labels: Longs, is_drawn: bool, budget: Budget) -> Ints:
    """A state for each variable, counted within it. A component's draw depends on its variables' `labels` alone."""
    # The cutset shapes the draw, so it must not depend on what else the query holds in memory.
    plan = plan_tree(network, budget, memory_bytes=budget.memory_bytes // 2)
    chosen = np.zeros(len(labels), np.int32)
    solve_components(_assign_pending, network, plan, budget, SUM if is_drawn else LOG_MAX, labels, chosen)
    return chosen


@inline
def _score(tables: Tables, log_weight: float, label: int, index: int) -> float:
    """The option of greatest score is the likeliest, or with Gumbel's noise one drawn by weight."""
    return log_weight if tables.algebra == LOG_MAX else log_weight - log(-log(uniform(label, index)))


@inline
def _log_weight(meter: Meter, tables: Tables, origin: int, step: int) -> float:
    """Of the step's prior and inputs, at the values in hand."""
    network, tree = tables.network, tables.tree
    weight: float = network.prior[network.state_start[tree.order[step]] + tables.value[tree.order[step]]]
    table = tree.first_input[step]
    while table != NONE:
        child, cell = table - len(network.table_start), 0
        for variable in scope_of_input(network, tree, table):
            if child < 0 or tree.extent[variable] > 1:
                cell = cell * state_count(network, variable) + tables.value[variable]
        if child < 0:
            factor = network.weights[network.table_start[table] + cell]
        else:
            factor = tables.cells[tree.message_start[child] - origin + cell]
        weight = weight + factor if tables.algebra >= LOG_SUM else weight * (factor * tables.scale[table])
        table = tree.next_input[table]
        spend(meter, 2)
    return weight if tables.algebra >= LOG_SUM else log(weight) if weight > 0 else -inf


@kernel
def _choose_states(meter: Meter, tables: Tables, first: int, end: int, label: int, chosen: Ints) -> None:
    tree, draws = tables.tree, 0
    for step in range(end - 1, first - 1, -1):
        variable, best_score = tree.order[step], -inf
        chosen[variable] = tables.value[variable]
        for state in range(tree.extent[variable] if tree.extent[variable] > 1 else 0):
            tables.value[variable], draws = state, draws + 2
            score = _score(tables, _log_weight(meter, tables, tree.message_start[first], step), label, draws)
            if score > best_score:
                chosen[variable], best_score = state, score
        tables.value[variable] = chosen[variable]


@entry
def _assign_pending(
    meter: Meter, work: Workspace, tables: Tables, scratch: Scratch, agenda: Agenda, labels: Longs, chosen: Ints
) -> None:
    for component in range(len(agenda.status)):
        if agenda.status[component] != PENDING:
            continue
        first, end = start_component(meter, work, tables, agenda, component)
        label, case, best_score = 0, 0, -inf
        for variable in tables.tree.order[first:end]:
            label ^= labels[variable]
        while True:
            log_weight = pass_up(meter, work, tables, scratch, first, end)
            if isnan(log_weight):
                break
            score, case = _score(tables, log_weight, label, 2 * case + 1), case + 1
            if score > best_score:
                best_score = score
                _choose_states(meter, tables, first, end, label, chosen)
            if not next_case(tables, first, end):
                agenda.status[component] = SOLVED if best_score > -inf else UNSATISFIABLE
                break
