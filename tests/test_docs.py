"""The code in the README and the manual runs, and the manual builds."""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest

import pymc_gibbsprior as pgp

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: "".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:The largest `mcse`")
@pytest.mark.parametrize("name", [name for name, code in PAGES.items() if code])
def test_the_code_of_a_page_runs(name, monkeypatch, tmp_path):
    sample, traces = pm.sample, []

    def briefly(**options):
        brief = {"draws": 20, "tune": 20, "chains": 2, "cores": 1, "quiet": True, "random_seed": 0}
        traces.append(sample(**options | brief))
        return traces[-1]

    monkeypatch.setattr(pm, "sample", briefly)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(PAGES[name], names)
    if name == "diagnostics.md":
        assert np.isfinite([names["loo"].elpd, names["efficiency"].mean()]).all()
    plt.close("all")
    assert any(name.endswith("_forest") for name in traces[-1].posterior.data_vars)


def test_the_reference_lists_the_public_names():
    listed = re.findall(r"::: pymc_gibbsprior\.(\w+)", (ROOT / "docs" / "api.md").read_text())
    assert sorted(listed) == sorted(pgp.__all__)


def test_the_manual_builds_without_warnings(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "--strict", "-d", tmp_path], cwd=ROOT, check=True
    )
    assert "chain_range" in (tmp_path / "api" / "index.html").read_text()
