"""Each analysis of the gallery gives a sensible answer at a small size, and has a current page."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from short_fits import shorten_every_fit

import pymc_gibbsprior as pgp

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted((ROOT / "examples" / "gallery").glob("*.py"))
PLAUSIBLE = {  # what the script has left, and the least and the most that it may be
    "salaries": ("shares.loc['career', 'total']", 0.6, 1.1),
    # The slopes' sd. Then, in a new district, urban less rural and the width of an interval.
    "districts": (
        "checks.loc['slope_sd', 'mean'], median[1] - median[0], (high - low)[0]",
        [0.4, 0.1, 0.3],
        [1.2, 0.25, 0.7],
    ),
    "colon": ("summary['survival'].loc['nodes', 'mean']", -0.35, -0.1),
    "voices": ("auc", 0.75, 1),
    # The raw difference is -635, and the experiment found 1794.
    "training": (
        "summary['average']['mean']['treated'], summary['average']['unmatched']['untreated']",
        [500, 0.2],
        [2500, 0.7],
    ),
    "cars": ("ranking.loc['line', 'rank']", 2, 2),
}


@pytest.mark.slow
@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_an_analysis_gives_a_sensible_answer(script, monkeypatch):
    size, kfold = {"draws": 100, "tune": 100, "chains": 1}, pgp.kfold
    shorten_every_fit(monkeypatch, **size)
    monkeypatch.setattr(pgp, "kfold", lambda *fit, **given: kfold(*fit, **given | size | {"k": 2}))
    expression, low, high = PLAUSIBLE[script.stem]
    result = np.array(eval(expression, runpy.run_path(str(script))), float)
    assert plt.get_fignums()
    plt.close("all")
    assert np.all((low <= result) & (result <= high)), result


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_page_has_the_text_and_the_code_of_its_script(script):
    """If this fails, run `make gallery`."""
    page = (ROOT / "docs" / "gallery" / f"{script.stem}.md").read_text()
    written = re.sub(
        r"(?s)```text.*?```|```(python)?|!\[.*?\.png\)|\*This page is made.*", "", page
    )
    assert written.split() == re.sub(r"(?m)^# %%.*|^#", "", script.read_text()).split()
