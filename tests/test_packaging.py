"""The wheel, and the search for a Python."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions, version
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


FIRST_FIT = """
import numpy as np, pandas as pd, pymc as pm, pymc_gibbsprior as pgp
pgp._kernels.compiler.cache.Cache.save_overload = None  # so that compiling a kernel fails
X = pd.DataFrame({"a": np.arange(30.0), "b": list("xyz") * 10})
y = X["a"] + np.cos(X["a"])
with pm.Model():
    pm.Normal("y", pgp.GibbsBART("mu", X), pm.HalfNormal("sigma", 9), observed=y)
    idata = pm.sample(20, tune=20, chains=1, quiet=True, random_seed=0)
print(pgp.__file__, pgp.predict(idata, X).shape, pgp.select(idata))
"""


def with_nowhere_to_write(package):
    """Return an environment. A file where each cache folder would go stops root too."""
    for source in list(package.rglob("__init__.py")):
        (source.parent / "__pycache__").touch()
    (home := package.parent / "home").touch()
    return {"HOME": str(home), "PATH": os.environ["PATH"]}


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.slow
def test_the_wheel_is_built_without_writing_and_runs_from_a_read_only_install(tmp_path):
    """It is built as pip builds it, where only its dependencies are installed."""
    source, pins = tmp_path / "source", tmp_path / "pins.txt"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "build"))
    pins.write_text(f"numba=={version('numba')}\nllvmlite=={version('llvmlite')}")
    before, env = contents(source), {"UV_CONSTRAINT": str(pins), "PYTHONDONTWRITEBYTECODE": "1"}
    build = ["build", "--wheel", "--installer", "uv", "--outdir", tmp_path, source]
    subprocess.run([sys.executable, "-m", *build], env=os.environ | env, check=True)
    assert contents(source) == before
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
        assert {"py.typed", "LICENSE"} <= {Path(name).name for name in archive.namelist()}
    env = with_nowhere_to_write(tmp_path / "pymc_gibbsprior")
    env["PYTENSOR_FLAGS"] = f"mode=FAST_COMPILE,base_compiledir={tmp_path / 'graphs'}"
    command = [sys.executable, "-c", FIRST_FIT]
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    expected = f"{tmp_path / 'pymc_gibbsprior' / '__init__.py'} (1, 20, 30) ['a']"
    assert result.stdout.strip() == expected, result.stderr


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["estimators"]
    names = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in declared}
    imported = set()
    for path in (ROOT / "pymc_gibbsprior").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    imported.discard("pymc_gibbsprior")
    providers = packages_distributions()
    assert {providers[n][0].replace("-", "_") for n in imported - sys.stdlib_module_names} <= names


WITH_NOWHERE_TO_WRITE = """
import warnings
import bartrs, pymc, pymc_bart
before = list(warnings.filters)
import pymc_gibbsprior as p
assert warnings.filters == before
print(p.__file__, p.GibbsPrior().size_distribution(1, 3))
"""


@pytest.mark.slow
def test_the_import_needs_no_folder_to_write_to_and_leaves_no_filter(tmp_path):
    package = tmp_path / "pymc_gibbsprior"
    shutil.copytree(ROOT / package.name, package, ignore=shutil.ignore_patterns("__pycache__"))
    env = with_nowhere_to_write(package)
    command = [sys.executable, "-c", WITH_NOWHERE_TO_WRITE]
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.stdout.strip() == f"{package / '__init__.py'} [0. 1.]", result.stderr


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


def test_each_package_that_users_install_has_a_floor_for_the_oldest_suite():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = re.findall(r"--extra (\w+)", (ROOT / "Makefile").read_text())
    for_developers = {"benchmarks", "peers", "gallery", "dev"}
    assert set(project["optional-dependencies"]) - set(extras) == for_developers
    listed = project["dependencies"] + [
        x for e in extras for x in project["optional-dependencies"][e]
    ]
    assert {line for line in listed if ">=" not in line} == {
        "llvmlite",
        "pymc_gibbsprior[estimators]",
    }
