"""pyAgrum's LazyPropagation on one thread, in a process of its own so that its time and memory can be capped."""

import multiprocessing
import resource
from dataclasses import dataclass, field
from importlib import import_module, metadata
from multiprocessing.connection import Connection as Pipe
from pathlib import Path
from typing import Any

from benchmarks.checks import Answers
from benchmarks.servers import megabytes
from benchmarks.timing import best_times, timed
from prdb.model.network import Evidence, Network

TIMEOUT = 20
MEMORY_GB = 8
REPEATED_UNDER = 2  # seconds


@dataclass
class Outcome:
    """`seconds` is None if there is no answer, and `reason` then says why."""

    seconds: float | None = None
    reason: str = ""
    answers: Answers = field(default_factory=dict)
    peak_mb: int = 0


def version() -> str | None:
    try:
        return metadata.version("pyagrum")
    except metadata.PackageNotFoundError:
        return None


def marginals(network: Network, evidence: Evidence) -> Outcome:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(theirs, network, evidence))
    process.start()
    theirs.close()
    try:
        ours.recv()  # the network is built, and the clock starts
        if not ours.poll(TIMEOUT):
            return Outcome(reason=f"none in {TIMEOUT} s")
        outcome: Outcome = ours.recv()
        if outcome.seconds is not None and outcome.seconds < REPEATED_UNDER:
            outcome.seconds = min(outcome.seconds, ours.recv())
        return outcome
    except EOFError:
        process.join()
        return Outcome(reason=f"ended with status {process.exitcode}")
    finally:
        process.kill()
        process.join()


def _serve(pipe: Pipe, network: Network, evidence: Evidence) -> None:
    pyagrum = import_module("pyagrum")  # optional
    pyagrum.setNumberOfThreads(1)
    net = _bayes_net(pyagrum, network)
    posteriors: list[Any] = []

    def infer() -> None:
        engine = pyagrum.LazyPropagation(net)
        engine.setNumberOfThreads(1)
        engine.setEvidence(evidence)
        engine.makeInference()
        posteriors[:] = [engine.posterior(number) for number in range(len(network.variables))]

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_GB << 30, MEMORY_GB << 30))
    pipe.send(None)
    try:
        seconds = timed(infer)
    except Exception as error:  # it has no narrower class for std::bad_alloc
        is_memory = isinstance(error, MemoryError) or "bad_alloc" in str(error)
        pipe.send(Outcome(reason=f"over {MEMORY_GB} GB" if is_memory else str(error).splitlines()[0]))
        return
    answers: Answers = {
        (variable.name, value): probability
        for variable, posterior in zip(network.variables, posteriors, strict=True)
        for value, probability in zip(variable.values, posterior.tolist(), strict=True)
    }
    pipe.send(Outcome(seconds, answers=answers, peak_mb=megabytes(Path("/proc/self/status").read_text(), "VmHWM")))
    if seconds < REPEATED_UNDER:
        pipe.send(best_times(infer, least_rounds=2)[0])


def _bayes_net(pyagrum: Any, network: Network) -> Any:
    """From our reader's doubles: pyAgrum's own rounds to single precision."""
    net = pyagrum.BayesNet()
    for number, variable in enumerate(network.variables):
        net.add(pyagrum.LabelizedVariable(f"v{number}", "", len(variable.values)), number)
    for table in network.tables:
        *parents, child = table.scope
        for parent in reversed(parents):  # in its tables, the variable added first changes fastest
            net.addArc(parent, child)
        net.cpt(child).fillWith(list(table.weights))
    return net
