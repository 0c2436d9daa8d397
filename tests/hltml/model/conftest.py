from pathlib import Path

import pytest

from hltml.model import check


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parents[2] / "nn_core/formats/data"


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr(check, "_TIMED_CALLS", 5)
    monkeypatch.setattr(check, "_TIMED_OBJECTS", 5)
