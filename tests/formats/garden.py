"""One small network in both formats, and the folder of public models."""

import os
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent / "samples"
BIF = (SAMPLES / "garden.bif").read_text()
UAI = (SAMPLES / "garden.uai").read_text()

DATA = Path(os.environ.get("PRDB_DATA", ""))
needs_data = pytest.mark.skipif(not os.environ.get("PRDB_DATA"), reason="PRDB_DATA does not name the public data")


def changed(text, old, new):
    assert old in text
    return text.replace(old, new)
