"""No public name, argument, statistic or column of a release is lost."""

import json
from pathlib import Path

import pytest
import xarray as xr
from fixtures.make_api import describe
from helpers import fit, step_data

import pymc_gibbsprior as pgp

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = json.loads((FIXTURES / "api_2cf6e8d.json").read_text())
NO_DEFAULT = "type"  # that of `inspect.Parameter.empty`


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_every_released_call_still_binds_in_the_same_way(name):
    old, new = (
        [
            (parameter, kind, default == NO_DEFAULT)
            for parameter, kind, default in api["signatures"][name]
        ]
        for api in (RELEASED, describe())
    )
    positional = [parameter for parameter in old if parameter[1].startswith("POSITIONAL")]
    assert new[: len(positional)] == positional
    assert all(parameter in new for parameter in old)
    added = [parameter for parameter in new if parameter not in old]
    assert all(not is_required or kind.startswith("VAR") for _, kind, is_required in added)


def test_the_released_statistics_variables_and_columns_remain():
    assert set(RELEASED["statistics"]) <= set(describe()["statistics"])
    idata = fit(*step_data())
    assert {"mu", "mu_forest", "mu_size", "mu_scale"} <= set(idata.posterior.data_vars)
    assert {"mu_X", "mu_key", "mu_schema"} <= set(idata.constant_data.data_vars)
    assert list(pgp.inclusion(idata))[:4] == ["prob", "mcse", "chain_range", "splits"]
    assert list(pgp.top_models(idata))[:3] == ["features", "size", "prob"]
    assert list(pgp.size_posterior(idata))[:2] == ["used", "active"]
    assert list(pgp.interactions(idata))[:2] == ["prob", "count"]


def test_a_released_trace_gets_no_made_up_prior():
    idata = xr.open_datatree(FIXTURES / "format_1.nc")
    for name in [n.removesuffix("_forest") for n in idata.posterior if n.endswith("_forest")]:
        assert pgp.inclusion(idata, name)[["prior", "bayes_factor"]].isna().all(axis=None)
        pgp.plot_inclusion(idata, name, backend="none")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_trace_without_relevance_says_how_to_select(version):
    idata = xr.open_datatree(FIXTURES / f"format_{version}.nc")
    table = pgp.inclusion(idata, "trees")
    assert table[["relevance", "relevance_mcse"]].isna().all(axis=None)
    with pytest.raises(ValueError, match='Pass by="prob"'):
        pgp.select(idata, "trees")
    assert pgp.select(idata, "trees", by="prob") == list(table.index[table["prob"] >= 0.5])
