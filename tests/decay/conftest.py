import pytest

from prdb.inference import cores
from tests.inference.conftest import both_modes, compiled  # noqa: F401


@pytest.fixture
def use_cores(monkeypatch, compiled):  # noqa: F811
    """Any work at all is then shared, even on a machine with one core."""
    monkeypatch.setattr(cores, "STEPS_PER_CORE", 1)
    return lambda count: monkeypatch.setattr(cores, "_cores", count)
