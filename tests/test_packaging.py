"""The wheel, and the search for a Python."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
        assert {"py.typed", "LICENSE"} <= {Path(name).name for name in archive.namelist()}
    code = "import pymc_gibbsprior as p; print(p.__file__, p.GibbsPrior().size_distribution(1, 3))"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    assert result.stdout.strip() == f"{tmp_path / 'pymc_gibbsprior' / '__init__.py'} [0. 1.]"


def test_python_is_found_under_pyenv_or_its_absence_takes_one_line(tmp_path):
    shutil.copytree(ROOT / ".ci", tmp_path / ".ci")
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)

    def plan_demo():
        command = [shutil.which("make"), "--dry-run", "demo"]
        env = {"PATH": os.devnull, "PYENV_ROOT": str(tmp_path)}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    [message] = plan_demo().stderr.splitlines()
    assert "Python 3.12" in message
    python = tmp_path / "versions" / "3.12.0" / "bin" / "python3"
    python.parent.mkdir(parents=True)
    python.symlink_to(Path(sys.executable).resolve())
    assert f'"{python}" -m venv' in plan_demo().stdout
