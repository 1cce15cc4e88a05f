"""The UAI 2014 instances against their published marginals."""

import csv
from collections.abc import Iterator
from statistics import fmean
from time import perf_counter
from typing import Any

import psycopg

from benchmarks.checks import Answers, as_answers
from benchmarks.datasets.networks import half_unit, marginals_query, published_marginals, stored_once
from benchmarks.harness import Bench
from benchmarks.report import MISSED, NOTHING, WRONG, Table, duration, failure, verdict
from benchmarks.servers import Connection, configure, connect
from prdb.model.files import read_evidence, read_network

EXACT_UP_TO_WIDTH = 26
EXACT_BUDGET, APPROXIMATE_BUDGET = "30s", "5s"


def run(bench: Bench) -> Iterator[Table]:
    exact = Table("Exact marginals", ["Instance", "Variables", "Width", "Query", "Greatest difference", "Result"])
    columns = ["Instance", "Method", "Query", "Mean error or gap", "Greatest", "Result"]
    approximate = Table(f"Instances that are too wide, with a work budget of {APPROXIMATE_BUDGET}", columns)
    if not bench.data or not (folder := bench.data / "uai2014").is_dir():
        exact.add("skipped: no uai2014/ under --data")
        yield exact
        return
    with connect(bench.conninfo) as db:
        for instance in csv.DictReader((folder / "INDEX.tsv").read_text().splitlines(), delimiter="\t"):
            if not bench.wants(name := instance["instance"]):
                continue
            network = read_network(folder / f"{name}.uai.gz")
            table = stored_once(bench.db, "uai", name, network, read_evidence(folder / f"{name}.uai.evid", network))
            published = published_marginals(folder / f"{name}.uai.MAR")
            width = int(instance["minfill_width"])
            is_solved, cells = _exact(db, table, published, has_target=width <= EXACT_UP_TO_WIDTH)
            exact.add(name, f"{len(network.variables):,}", str(width), *cells)
            if not is_solved or width > EXACT_UP_TO_WIDTH:
                configure(db, {"prdb.work_budget": APPROXIMATE_BUDGET})
                for method in "prob_bounds", "bp", "gibbs":
                    approximate.add(name, method, *_approximate(db, table, method, published))
    yield exact
    yield approximate


def _timed_rows(db: Connection, query: str) -> tuple[str, list[tuple[Any, ...]]]:
    start = perf_counter()
    cursor = db.execute(query)
    return duration(perf_counter() - start), cursor.fetchall()


def _errors(answers: Answers, published: Answers) -> dict[tuple[Any, ...], float]:
    return {answer: abs(answers.get(answer, 0) - published.get(answer, 0)) for answer in answers | published}


def _exact(db: Connection, table: str, published: Answers, has_target: bool) -> tuple[bool, list[str]]:
    configure(db, {"prdb.work_budget": EXACT_BUDGET if has_target else APPROXIMATE_BUDGET})
    try:
        time, rows = _timed_rows(db, marginals_query(table))
    except psycopg.errors.ProgramLimitExceeded:
        return False, [NOTHING, NOTHING, f"refused (exact: {MISSED})" if has_target else "refused"]
    except psycopg.Error as error:
        return False, [NOTHING, NOTHING, failure(error)]
    errors = _errors(as_answers(rows), published)
    wrong = sum(not error <= half_unit(published.get(answer, 0)) for answer, error in errors.items())
    result = f"{WRONG} in {wrong} answers" if wrong else verdict("every digit", True) if has_target else "every digit"
    return True, [time, f"{max(errors.values()):.1e}", result]


def _approximate(db: Connection, table: str, method: str, published: Answers) -> list[str]:
    warnings = []

    def listen(notice: psycopg.errors.Diagnostic) -> None:
        warnings.append(notice.message_primary or "")

    db.add_notice_handler(listen)
    try:
        if method == "prob_bounds":
            return _bounds(db, table, published)
        time, rows = _timed_rows(db, marginals_query(table, f"prob(method => '{method}')"))
    except psycopg.errors.ProgramLimitExceeded as error:
        return [NOTHING, NOTHING, NOTHING, f"refused: {error.diag.message_primary}"]
    except psycopg.Error as error:
        return [NOTHING, NOTHING, NOTHING, failure(error)]
    finally:
        db.remove_notice_handler(listen)
    result = "warns: not converged" if any("not converged" in warning for warning in warnings) else "no warning"
    return [time, *_mean_and_greatest(list(_errors(as_answers(rows), published).values())), result]


def _bounds(db: Connection, table: str, published: Answers) -> list[str]:
    time, rows = _timed_rows(db, marginals_query(table, "prob_lower(), prdb.prob_upper()"))
    bounds = dict.fromkeys(published, (0.0, 0.0)) | {row[:2]: row[2:] for row in rows}
    outside = sum(
        not lower - half_unit(p := published.get(answer, 0)) <= p <= upper + half_unit(p)
        for answer, (lower, upper) in bounds.items()
    )
    result = f"{WRONG} in {outside} answers" if outside else "hold every published value"
    return [time, *_mean_and_greatest([upper - lower for lower, upper in bounds.values()]), result]


def _mean_and_greatest(numbers: list[float]) -> list[str]:
    return [f"{fmean(numbers):.2g}", f"{max(numbers):.2g}"]
