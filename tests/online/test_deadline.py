import itertools
import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

import bellfit
from bellfit.instances.online.deep_sea import DeepSea
from bellfit.online import deadline

ENDLESS = {"horizon": 6, "episodes": 10**6}
SEA = """
import signal
from bellfit.instances.online.deep_sea import DeepSea

class Sea(DeepSea):
    resets = 0

    def reset(self, **settings):
        self.resets += 1
        if self.resets == 100:
            signal.raise_signal(signal.SIGINT)
        return super().reset(**settings)
"""


@pytest.fixture
def ctrl_c():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, earlier)


def test_the_time_budget_leaves_a_tenth_for_the_test(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    run = bellfit.explore(DeepSea(6), seconds=1000, **ENDLESS)
    assert run.stopped_by == "seconds" and next(ticks) < 1010
    assert run.test_episodes == pytest.approx(len(run.returns) / 10, abs=1)
    assert run.final_return == pytest.approx(0.99)
    assert len(run.decisions) == 6 * len(run.returns)


def raise_interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("is_signal", [True, False])
def test_ctrl_c_returns_the_policy_so_far(is_signal, ctrl_c):
    calls = itertools.count()

    def progress(*_):
        if next(calls) == 100:
            (ctrl_c if is_signal else raise_interrupt)()

    run = bellfit.explore(DeepSea(6), progress=progress, **ENDLESS)
    assert (run.stopped_by, len(run.returns) - run.test_episodes) == ("interrupt", 100)
    assert run.final_return == pytest.approx(0.99)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_is_not_swallowed(ctrl_c):
    with pytest.raises(KeyboardInterrupt):
        bellfit.explore(DeepSea(6), progress=lambda *_: ctrl_c(), **ENDLESS)


def test_the_command_saves_its_work_after_ctrl_c(tmp_path):
    (tmp_path / "sea.py").write_text(SEA)
    arguments = ["explore", "sea:Sea", "--option", "size=6", "--horizon", "6", "--out", "run", "--json"]
    done = subprocess.run(
        [sys.executable, "-c", "from bellfit.cli.main import run; run()", *arguments],
        cwd=tmp_path,
        capture_output=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (done.returncode, json.loads(done.stdout)["stopped_by"]) == (130, "interrupt")
    assert bellfit.load_policy(tmp_path / "run/policy.bellfit").actions == [0, 1]
