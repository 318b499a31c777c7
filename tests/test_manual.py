"""Run every example in the README and the manual, a page at a time, in an empty folder."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "manual"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("bellfit "):
                printed = cli(*shlex.split(line, comments=True)[1:])
                assert printed.status == 0, f"{line}\n{printed.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(r'(?:\]\(|src=")([\w./-]+\.\w+)[#)"]', page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("command", ["learn", "evaluate", "compare", "diagnose", "plan"])
def test_a_long_help_has_every_option_under_a_heading(command, cli):
    printed = cli(command, "--help").out
    assert "Output and running:" in printed
    assert "\nOptions:" not in printed
