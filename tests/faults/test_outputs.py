"""What a command may replace, and how it writes."""

import json
import os
import stat
from pathlib import Path

import pytest

import bellfit
from bellfit.base.files import write_whole
from bellfit.tables.table import table_bytes
from bellfit.workflows.demo import demo_log

LOG = "x,plan,action,reward\n" + "".join(f"{n % 3},a,{'ab'[n % 2]},{n % 7}\n" for n in range(60))
COMMANDS = {
    "learn": "learn log.csv --horizon 1 --ignore plan --method table",
    "evaluate": "evaluate log.csv --horizon 1 --target-action plan",
    "explore": "explore FrozenLake-v1 --episodes 3",
    "solve": "solve FrozenLake-v1 --gamma 0.5",
    "bandit": "bandit 0.2,0.8 --pulls 10 --runs 2",
    "plan": "plan grid",
    "reproduce": "reproduce two-states",
    "diagnose": "diagnose log.csv --horizon 1 --ignore plan",
}


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(LOG)
    Path("out").mkdir()
    return Path("out")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_replaces_its_own_output_and_nothing_else(cli, out, command):
    words = [*COMMANDS[command].split(), "--out", out]
    assert cli(*words).status == 0
    own = contents(out)
    (record,) = out.glob("*.json")
    record.write_text(json.dumps(json.loads(record.read_text())))
    assert cli(*words).status == 0
    assert record.read_bytes() != json.dumps(json.loads(record.read_text())).encode()

    before = contents(out)
    for other in COMMANDS.keys() - {command, "diagnose", "reproduce"} if "result.json" in own else ():
        printed = cli(*COMMANDS[other].split(), "--out", out)
        assert printed.status == 2 and f"output of `{command}`" in printed.err
    assert contents(out) == before

    for name in own:
        for path in out.iterdir():
            path.unlink()
        (out / name).write_text('{"mine": 1}')
        printed = cli(*words)
        assert printed.status == 2 and name in printed.err
        assert contents(out) == {name: b'{"mine": 1}'}


def test_saving_from_python_has_the_same_guard(out):
    log = bellfit.read_log("log.csv", horizon=1, ignore="plan")
    result = bellfit.learn(log, method="table")
    result.policy.save(out / "policy.bellfit")
    result.save(out)
    with pytest.raises(bellfit.BellfitError, match="output of `learn`"):
        bellfit.evaluate(log, target_action="plan").save(out)
    (out / "report.html").write_text("<p>My notes on bellfit</p>")
    with pytest.raises(bellfit.BellfitError, match=r"report\.html is not an earlier output"):
        result.save(out)


def test_the_demo_replaces_only_its_own_log_and_result(cli, out, monkeypatch):
    def started(*_):
        raise bellfit.BellfitError("started")

    monkeypatch.setattr("bellfit.workflows.demo.run_demo", started)
    assert cli(*COMMANDS["learn"].split(), "--out", out).status == 0
    assert "result.json is not an earlier output" in cli("demo", "--out", out).err
    (out / "machines.csv").write_text(LOG)
    assert "machines.csv is not an earlier output" in cli("demo", "--out", out).err
    (out / "machines.csv").write_bytes(table_bytes(demo_log(0)))
    assert "started" in cli("demo", "--out", out, "--seed", 1).err


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_writing_follows_a_link_and_keeps_the_permissions(out, mode):
    (out / "real").write_text("earlier")
    (out / "real").chmod(mode)
    Path("link").symlink_to(out / "real")
    write_whole({Path("link"): b"new"})
    assert Path("link").is_symlink()
    assert contents(out) == {"real": b"new"}
    assert stat.S_IMODE((out / "real").stat().st_mode) == mode


def test_writing_goes_into_a_pipe_and_an_open_file(out):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_whole({Path("pipe"): b"new"})
        assert pipe.read() == b"new"
    assert Path("pipe").is_fifo()
    with Path("log.csv").open("ab") as file:
        write_whole({Path(f"/dev/fd/{file.fileno()}"): b"more"})
    assert Path("log.csv").read_text() == LOG + "more"


def test_a_url_is_no_place_to_write(cli, out):
    printed = cli(*COMMANDS["learn"].split(), "--out", "s3://bucket/out")
    assert printed.status == 2 and "s3://bucket/out" in printed.err
    assert sorted(path.name for path in Path().iterdir()) == ["log.csv", "out"]
