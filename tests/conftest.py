import matplotlib as mpl
import pytensor
import pytest
from hypothesis import settings

mpl.use("Agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

# Compiling a graph takes longer than a short fit, so most tests run theirs in Python.
_DEFAULT_MODE, pytensor.config.mode = pytensor.config.mode, "FAST_COMPILE"


@pytest.fixture(autouse=True)
def backend(request):
    compiled = request.node.get_closest_marker("compiled")
    with pytensor.config.change_flags(mode=_DEFAULT_MODE if compiled else "FAST_COMPILE"):
        yield
