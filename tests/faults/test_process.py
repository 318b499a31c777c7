"""What happens to the command's process: signals, a full disk, a closed pipe and a read-only install."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import bellfit

RUN = "from bellfit.cli.main import app, run\n{}\nrun()"
WRITE = "from pathlib import Path\nfrom bellfit.base.files import write_whole\n"


def start(body, *arguments, **options):
    """Run bellfit with one more command, `trial`, whose body is given."""
    command = "@app.command()\ndef trial():\n" + "".join(f"    {line}\n" for line in body.splitlines())
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([sys.executable, "-c", RUN.format(command), *(arguments or ["trial"])], **options)


@pytest.mark.parametrize(
    "body",
    [
        "import hashlib\nprint(flush=True)\nhashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)",
        "import time\nwhile True:\n  try: print(flush=True); time.sleep(600)\n  except KeyboardInterrupt: pass",
        "import time\ntry: print(flush=True); time.sleep(600)\nexcept KeyboardInterrupt: raise ImportError('cut')",
    ],
    ids=["in compiled code", "swallowed", "turned into another error"],
)
def test_ctrl_c_ends_the_process_quietly(body):
    with start(body, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
        finally:
            process.kill()


def test_a_full_disk_leaves_all_earlier_outputs_and_no_draft(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("earlier")
    process = start(
        WRITE + "write_whole({Path('a'): b'short', Path('b'): bytes(2**21)})",
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)),
    )
    assert process.communicate()[1].startswith(b"bellfit: Cannot write b: File too large.")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "earlier", "b": "earlier"}


def test_a_kill_while_writing_leaves_the_earlier_output(tmp_path):
    (tmp_path / "a").write_text("earlier")
    body = WRITE + "import os\nos.fsync = lambda _: os.kill(os.getpid(), 9)\nwrite_whole({Path('a'): b'new'})"
    process = start(body, cwd=tmp_path)
    process.communicate()
    assert (process.returncode, (tmp_path / "a").read_text()) == (-9, "earlier")


@pytest.mark.parametrize("size", [1, 10**6])
def test_a_closed_pipe_is_no_error(size):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(f"print('x' * {size})", stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == (b"", 1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
def test_standard_output_on_a_full_disk_gets_one_line():
    with Path("/dev/full").open("wb") as full:
        process = start("print('x')", stdout=full)
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 2 and b"No space left" in line


def test_a_terminal_without_a_labels_letters_gets_them_spelt_out():
    process = start("print('\\u4e2d')", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert process.communicate() == (b"\\u4e2d\n", b"")


def test_an_install_with_nowhere_to_cache_works(tmp_path):
    # A file in each folder's place stops even the superuser, as permissions would not.
    copy = shutil.copytree(Path(bellfit.__file__).parent, tmp_path / "bellfit", ignore=lambda *_: ["__pycache__"])
    for package in copy.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    body = "import numpy\nfrom bellfit.mdp import rows\n"
    body += "print(rows.__file__, rows._compressed(numpy.eye(3), 3).sum())"
    process = start(body, cwd=tmp_path, env={"HOME": str(tmp_path / "home")})
    assert process.communicate() == (f"{copy / 'mdp' / 'rows.py'} 3.0\n".encode(), b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_copy_of_the_log_and_no_draft(tmp_path, number):
    body = WRITE + "import hashlib\nfrom bellfit.base.cluster import Workers\nkept = Workers().keep(str, ['secret'])\n"
    body += "busy = lambda file: (print(flush=True), hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1))\n"
    body += "write_whole({Path('a'): busy})"
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with start(body, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL), **options) as process:
        try:
            process.stdout.readline()
            assert list(tmp_path.glob(".*.partial"))
            process.send_signal(number)
            assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 128 + number)
        finally:
            process.kill()
    assert list(tmp_path.iterdir()) == []


def test_the_version_is_printed(cli):
    assert cli("--version").out == f"bellfit {bellfit.__version__}\n"


def test_a_glob_is_left_to_the_reader_on_windows(cli, monkeypatch):
    from bellfit.cli import main

    options = {}
    monkeypatch.setattr(main, "app", lambda **given: options.update(given))
    cli("learn", "*.csv")
    assert options == {"windows_expand_args": False}
