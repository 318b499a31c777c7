import pytest

from bellfit.logs import pieces


@pytest.fixture
def small_parts(monkeypatch):
    """Make a log of a few thousand rows large."""
    monkeypatch.setattr(pieces, "PART_ROWS", 1000)
