from tests.inference.conftest import both_modes, compiled  # noqa: F401
