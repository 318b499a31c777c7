import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_the_whole_package_and_no_caches(tmp_path):
    pytest.importorskip("hatchling")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
        (scripts,) = (wheel.read(name).decode() for name in wheel.namelist() if name.endswith("/entry_points.txt"))

    # The build follows .gitignore, so a careless pattern there would drop a module or a template in silence.
    files = (path.relative_to(ROOT / "src") for path in (ROOT / "src" / "bellfit").rglob("*.*") if path.is_file())
    assert held == {path.as_posix() for path in files if "__pycache__" not in path.parts}
    assert held >= {"bellfit/py.typed", "bellfit/__init__.pyi", "bellfit/report/templates/result.html"}
    assert "bellfit = bellfit.cli.main:run" in scripts
