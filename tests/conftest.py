import collections
import functools
import gc

import matplotlib as mpl
import pymc as pm
import pytensor
import pytest
from helpers import LEARNERS, regression, step_data
from hypothesis import settings
from invariants import check_chain

import pymc_gibbsprior as pgp
from pymc_gibbsprior._mcmc.sampler import Sampler

mpl.use("Agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

# Compiling a graph takes longer than a short fit, so most tests run theirs in Python.
_DEFAULT_MODE, pytensor.config.mode = pytensor.config.mode, "FAST_COMPILE"
pytensor.config.traceback__limit = 0

# Compilers keep millions of objects alive, and looking through them for garbage is slow.
gc.set_threshold(50_000)


def pytest_collection_modifyitems(items):
    """The longest tests are in this folder itself, and a worker would end alone with them."""
    items.sort(key=lambda item: item.path.parent.name != "tests")


def pytest_collection_finish():
    gc.freeze()


def pytest_itemcollected(item):
    quick = item.get_closest_marker("slow_but")
    if quick and item.callspec.id not in quick.args:
        item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def share_the_compiling(worker_id):
    """Let each of two workers compile one learner's kernels, and find the other's on disk."""
    if worker_id in ("gw0", "gw1"):
        model = regression(*step_data(), LEARNERS[worker_id == "gw1"])
        for path in ("auto", "general"):
            pgp.PGBARTGibbs(model=model, path=path)


@pytest.fixture(autouse=True)
def backend(request):
    compiled = request.node.get_closest_marker("compiled")
    with pytensor.config.change_flags(mode=_DEFAULT_MODE if compiled else "FAST_COMPILE"):
        yield


@pytest.fixture
def shallow_nuts(monkeypatch):
    """Give NUTS at most three steps, for tests whose draws need not mix well."""
    shallow = functools.partialmethod(pm.NUTS.__init__, max_treedepth=2, early_max_treedepth=2)
    monkeypatch.setattr(pm.NUTS, "__init__", shallow)


@pytest.fixture
def cheap_draws(monkeypatch, shallow_nuts):
    """Have a draw visit only a fifth of the learners too."""
    hasty = functools.partialmethod(pgp.PGBARTGibbs.__init__, sweeps=1, batch=0.2)
    monkeypatch.setattr(pgp.PGBARTGibbs, "__init__", hasty)


@pytest.fixture(autouse=True)
def check_the_chains(monkeypatch):
    """Check the state of the latest chains that a test has run in this process."""
    chains = collections.deque(maxlen=2)
    resume = Sampler.resume

    def remembering(*arguments):
        chain = resume(*arguments)
        if chain not in chains:
            chains.append(chain)
        return chain

    monkeypatch.setattr(Sampler, "resume", remembering)
    yield
    for chain in chains:
        check_chain(chain)
