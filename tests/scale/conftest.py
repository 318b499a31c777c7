import pytest

from bellfit.tables import chunks


@pytest.fixture
def small_parts(monkeypatch):
    """Make a log of a few thousand rows large."""
    monkeypatch.setattr(chunks, "PART_ROWS", 1000)
