import pytest

from prdb.inference import kernels


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr(kernels, "prefers_compiled", lambda size: True)


@pytest.fixture(params=["interpreted", "compiled"])
def both_modes(request, monkeypatch):
    monkeypatch.setattr(kernels, "prefers_compiled", lambda size: request.param == "compiled")
    monkeypatch.setattr(kernels, "INTERPRETED_SECONDS_PER_CALL", float("inf"))
    return request.param
