"""Each example, at a small size, gives a sensible answer."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
PLAUSIBLE = {
    "counts": (1.7, 2.8),  # with a prolific mentor, over one who has not published
    "classes": (0.97, 1.0),  # accuracy
    # The raw difference is 2.5 kg, and 3.5 by least squares. Then the chance that it is constant.
    "treatment": ([2.9, 0.3], [3.9, 1.0]),
    "weights": ([0.24, 0.52], [0.35, 0.65]),  # the raw shares are 0.28 and 0.58
    "exposure": (0.5, 0.75),  # a Poisson regression gives 0.58
    "ordinal": ([0.15, 0.3], [0.35, 0.55]),  # at the ages of 25 and 75
    "outliers": ([4.8, 12], [7, 45]),  # sigma before the impact, near its floor, and after it
    "quantile": (0.87, 0.93),  # of the rows are below it
    # A linear mixed model gives f 22% of the variance and the schools 5%, and sigma is 6.
    "schools": ([0.18, 0.03, 18], [0.28, 0.08, 22]),
    "mortgages": ([0.2, 0.5], [0.32, 0.9]),  # the base rate has a log loss of 0.37
}
# The width of the schools' interval has a standard error of 1 with 100 draws, and 0.35 with these.
# With less tuning, NUTS takes ten times the steps there.
OPTIONS = {"schools": {"draws": 800, "tune": 250}}


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore:The chains disagree")
@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
@pytest.mark.slow
def test_example(name):
    main = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]
    result = main(**{"draws": 100, "tune": 100, "chains": 1} | OPTIONS.get(name, {}))
    low, high = PLAUSIBLE[name]
    assert np.all(np.less_equal(low, result) & np.less_equal(result, high)), result
