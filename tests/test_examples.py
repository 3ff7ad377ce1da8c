"""Each example, at a small size, gives a sensible answer."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
PLAUSIBLE = {
    "hitters": (0.0, 0.7),  # held-out error over the response's sd
    "hierarchical": (0.05, 0.3),  # urban less rural; the raw difference is 0.17
    "comparison": (2, 2),  # the straight line comes last
    "counts": (1.1, 4.0),  # with a prolific mentor, over one who has not published
    "classes": (0.9, 1.0),  # accuracy
    "treatment": (2.0, 5.0),  # kg; the raw difference is 2.5
}


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore:The chains disagree")
@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_example(name):
    options = {"k": 2} if name == "comparison" else {}
    main = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]
    low, high = PLAUSIBLE[name]
    assert low <= main(draws=30, tune=60, chains=1, progressbar=False, **options) <= high
