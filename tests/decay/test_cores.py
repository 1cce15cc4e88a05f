import gc
import signal
import threading

import pytest

from prdb.inference import cores
from prdb.inference.kernels import SEARCHING, Meter, OutOfTime, entry, spend
from tests.inference.formulas import budget

FOREVER, FAILING = 1 << 60, -1


@entry
def count_to(meter: Meter, end: int) -> int:
    meter.counters[SEARCHING] = 1
    if end < 0:
        raise ValueError
    for _ in range(end):
        spend(meter, 1)
    return end


@pytest.fixture(autouse=True)
def two_cores(use_cores):
    use_cores(2)
    threads, mask = threading.active_count(), signal.pthread_sigmask(signal.SIG_BLOCK, [])
    yield
    assert threading.active_count() == threads
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == mask
    assert gc.isenabled()


def test_results_come_in_order_and_every_step_is_counted():
    ends, within = [3_000_000, 5, 2_000_000, 0, 7], budget()
    assert cores.run_all(count_to, within, 0, [(end,) for end in ends]) == ends
    assert within.steps_used == sum(ends)


@pytest.mark.parametrize("ends", [(FOREVER, FOREVER), (FOREVER, 0), (0, FOREVER)])
def test_only_the_main_thread_polls_and_a_cancel_stops_all(ends):
    polled = []

    def check():
        polled.append(threading.current_thread())
        if len(polled) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cores.run_all(count_to, budget(check_interrupts=check), 0, [(end,) for end in ends])
    assert set(polled) == {threading.main_thread()}


@pytest.mark.parametrize("ends", [(FOREVER, 0), (0, FOREVER)])
def test_the_work_budget_stops_all(ends):
    with pytest.raises(OutOfTime):
        cores.run_all(count_to, budget(seconds=0.02), 0, [(end,) for end in ends])


@pytest.mark.parametrize("ends", [(FAILING, 1_000_000), (1_000_000, FAILING)])
def test_a_failure_on_any_core_is_raised(ends):
    with pytest.raises(ValueError):
        cores.run_all(count_to, budget(), 0, [(end,) for end in ends])


def test_helpers_take_no_signal(monkeypatch):
    masks, work = [], cores._Team._help

    def spy(team, account):
        masks.append(signal.pthread_sigmask(signal.SIG_BLOCK, []))
        work(team, account)

    monkeypatch.setattr(cores._Team, "_help", spy)
    cores.run_all(count_to, budget(), 0, [(1,), (2,)])
    assert masks[0] >= {signal.SIGINT, signal.SIGTERM, signal.SIGALRM, signal.SIGUSR1, signal.SIGURG, signal.SIGQUIT}
