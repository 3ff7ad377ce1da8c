"""The code in the README and the manual runs, and the manual builds."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from short_fits import shorten_every_fit

import pymc_gibbsprior as pgp
from pymc_gibbsprior import estimators

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: "".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
PUBLIC = {name: getattr(pgp, name) for name in pgp.__all__} | {
    f"estimators.{name}": getattr(estimators, name) for name in estimators.__all__
}

pytestmark = pytest.mark.filterwarnings(
    "ignore:The chains disagree", "ignore:The largest `mcse`", "ignore:Folds? .* did not converge"
)


@pytest.fixture
def traces(monkeypatch, tmp_path, cheap_draws):
    """Make every fit short, and keep what it returns."""
    monkeypatch.chdir(tmp_path)
    yield shorten_every_fit(monkeypatch, draws=15, tune=5, chains=2)
    plt.close("all")


@pytest.mark.parametrize("name", [name for name, code in PAGES.items() if code])
@pytest.mark.slow_but("README.md")
def test_the_code_of_a_page_runs(name, traces):
    names = {}
    exec(PAGES[name], names)
    if name == "diagnostics.md":
        assert np.isfinite([names["loo"].elpd, names["efficiency"].mean()]).all()
    assert any(name.endswith("_forest") for name in traces[-1].posterior.data_vars)


@pytest.mark.slow
def test_each_public_name_has_an_example_that_works(traces):
    names = {}
    exec(PAGES["api.md"], names)
    runner = doctest.DocTestRunner()
    for name, value in PUBLIC.items():
        test = doctest.DocTestParser().get_doctest(value.__doc__, names, name, None, 0)
        assert test.examples, name
        runner.run(test)
    assert not runner.failures


def test_the_page_of_models_quotes_its_scripts():
    page = (ROOT / "docs" / "models.md").read_text()
    quotations = re.findall(r"`(examples/\w+\.py)`.*?```py\n(.*?)```", page, re.S)
    assert len(quotations) == page.count("```py\n") > 0
    for path, code in quotations:
        lines = {line.strip() for line in (ROOT / path).read_text().splitlines()}
        assert {line.strip() for line in code.splitlines()} <= lines


def test_the_reference_lists_the_public_names():
    listed = re.findall(r"::: pymc_gibbsprior\.([\w.]+)", (ROOT / "docs" / "api.md").read_text())
    assert sorted(listed) == sorted(PUBLIC)


def test_the_manual_builds_without_warnings(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "--strict", "-d", tmp_path], cwd=ROOT, check=True
    )
    assert "chain_range" in (tmp_path / "api" / "index.html").read_text()
    outside = (ROOT / "README.md").read_text() + (ROOT / "CHANGELOG.md").read_text()
    for path, anchor in re.findall(r"\]\(docs/([^#)]+)#?(.*?)\)", outside):
        built = tmp_path / re.sub(r"(index)?\.md$", "/index.html", path).lstrip("/")
        assert built.exists(), path
        assert not anchor or f'id="{anchor}"' in built.read_text(), (path, anchor)
