"""The rest of the suite `bounds`: the methods against each other, timeouts, and a second core."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.approximation import Timed, bounded, measure, sampled, setting
from benchmarks.checks import agreement
from benchmarks.datasets.bipartite import Bipartite, sparse
from benchmarks.harness import Bench
from benchmarks.query import Query
from benchmarks.report import Table, duration, times, verdict

Curves = dict[str, list[tuple[float, float]]]  # seconds and error, for each method

DEFAULT, SAMPLER = "default", "karp_luby"
METHODS = ("mb", "sd", "pgd", "cgd", "decay", DEFAULT)
DENSE = Bipartite(10_000, 200)
PLOTTED = [sparse(50), sparse(1_000), DENSE]
TIMEOUTS = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
SAMPLED_ERRORS = (0.3, 0.1, 0.03, 0.01)
LEAST_ERROR = 1e-9
PLOT = "bounds.svg"

OVERSHOT = [DENSE, Bipartite(100_000, 600), sparse(1_000_000)]
OVERSHOOT_SHARE, OVERSHOOT_SECONDS = 0.1, 0.05


def run(bench: Bench) -> Iterator[Table]:
    yield _methods(bench)
    yield _timeouts(bench)
    yield _cores(bench)


def _within(bench: Bench, query: Query, method: str, seconds: float, error: float = LEAST_ERROR) -> Timed:
    named = "" if method == DEFAULT else f", method => '{method}'"
    return measure(bench.db, bounded(query, f"rel_error => {error!r}, timeout => '{seconds} s'{named}"), most_rounds=2)


def _methods(bench: Bench) -> Table:
    table = Table("Time to the error that `mb` has after one second", ["Lineage", "Error", *METHODS, "Agrees with"])
    plotted: dict[str, Curves] = {}
    for case in (case for case in PLOTTED if bench.wants(f"methods, {case.name}")):
        bench.load(case.dataset)
        runs = {method: _ladder(bench, case.query, method) for method in METHODS}
        curves = {method: [(found.seconds, found.errors[0]) for found in runs[method]] for method in METHODS}
        curves[SAMPLER] = [(measure(bench.db, sampled(case.query, SAMPLER, e), 2).seconds, e) for e in SAMPLED_ERRORS]
        plotted[case.name] = curves
        base, error = curves["mb"][-1]
        error = min(max(error, LEAST_ERROR), 0.999)
        rivals = [_within(bench, case.query, method, TIMEOUTS[-1], error) for method in METHODS[1:]]
        cells = [
            f"{duration(found.seconds)}, {times(base / found.seconds)}" if found.errors[0] <= error else "not reached"
            for found in rivals
        ]
        lowers, uppers = zip(*(found.bounds[()] for ladder in runs.values() for found in ladder), strict=True)
        apart = None if max(lowers) <= min(uppers) else f"{max(lowers)} is above {min(uppers)}"
        table.add(case.name, f"{error:.2g}", duration(base), *cells, agreement({"each other": apart}))
    table.notes.append("Error is (upper - lower) / (upper + lower). Times are those of the whole query.")
    if bench.page and len(plotted) == len(PLOTTED):
        _plot(plotted, bench.page.with_name(PLOT))
        table.notes.append(f"![Error against time for each method]({PLOT})")
    return table


def _ladder(bench: Bench, query: Query, method: str) -> list[Timed]:
    runs: list[Timed] = []
    for seconds in TIMEOUTS:
        if not runs or runs[-1].errors[0] > LEAST_ERROR:
            runs.append(_within(bench, query, method, seconds))
    return runs


def _plot(plotted: dict[str, Curves], file: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for position, (title, curves) in enumerate(plotted.items(), 1):
        axes = figure.add_subplot(1, len(plotted), position)
        for method, points in curves.items():
            errors = [max(error, LEAST_ERROR) for _, error in points]
            label, style = (f"{method}, 95%", "o--") if method == SAMPLER else (method, "o-")
            axes.loglog([1000 * seconds for seconds, _ in points], errors, style, markersize=3, label=label)
        axes.minorticks_off()
        axes.set_title(title, fontsize=10)
        axes.set(xlabel="time of the query (ms)", ylabel="relative error" if position == 1 else "")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "prdb"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None, "Format": None, "Type": None})


def _timeouts(bench: Bench) -> Table:
    table = Table("Timeouts", ["Lineage", "Lineage alone", "Timeout", "Whole query", "Overshoot", "Error"])
    for case in (case for case in OVERSHOT if bench.wants(f"timeout, {case.name}")):
        bench.load(case.dataset)
        base = min(measure(bench.db, bounded(case.query, "abs_error => 0.5")).seconds for _ in range(2))
        for seconds in (0.01, 0.1, 1.0):
            found = _within(bench, case.query, DEFAULT, seconds, 1e-12)
            over, limit = max(found.seconds - base - seconds, 0), OVERSHOOT_SHARE * seconds + OVERSHOOT_SECONDS
            overshoot = f"{duration(over)} ({verdict(f'≤ {duration(limit)}', over <= limit)})"
            figures = duration(base), duration(seconds), duration(found.seconds)
            table.add(case.name, *figures, overshoot, f"{found.errors[0]:.2g}")
    table.notes.append('"Lineage alone" is the same query with an error so great that any bounds will do.')
    return table


def _cores(bench: Bench) -> Table:
    table = Table("One core against two", ["Lineage", "Aim", "One core", "Two cores", "Gain", "Agrees with"])
    large = sparse(1_000_000)
    for case, aim, statement in [
        (large, "`decay` to 1e-7", bounded(large.query, "rel_error => 1e-7, method => 'decay'")),
        (DENSE, "`decay` to 1e-4", bounded(DENSE.query, "rel_error => 1e-4, method => 'decay'")),
        (DENSE, "Karp-Luby, 0.5%", sampled(DENSE.query, SAMPLER, 0.005)),
    ]:
        if not bench.wants(f"cores, {case.name}"):
            continue
        bench.load(case.dataset)
        runs = []
        for cores in (1, 2):
            with setting(bench.db, "prdb.cores", cores), setting(bench.db, "prdb.work_budget", 30):
                runs.append(measure(bench.db, statement))
        one, two = runs
        differences = {"each other": None if one.rows == two.rows else f"{one.rows} is not {two.rows}"}
        figures = duration(one.seconds), duration(two.seconds), times(one.seconds / two.seconds)
        table.add(case.name, aim, *figures, agreement(differences))
    return table
