import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture
def shared():
    """The folder of real data and failing cases beside the checkout. Tests that read it skip without it."""
    if not SHARED.is_dir():
        pytest.skip("no shared folder beside the checkout")
    return SHARED


@dataclass
class Printed:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the bellfit command in this process."""
    from bellfit.cli.main import run

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["bellfit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            run()
        return Printed(stop.value.code, *capsys.readouterr())

    return call
