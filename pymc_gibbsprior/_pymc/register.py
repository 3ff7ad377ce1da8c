"""Adding an ensemble's variables and data to the model."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.xtensor.type import XTensorVariable, as_xtensor

from .._data.encoding import Matrix
from .._data.tables import has_names, is_labelled, read_table
from .._ensemble.learners import WeakLearner
from .._ensemble.prior import Ensemble
from .._ensemble.prior_inclusion import prior_inclusion
from .._kernels.stored import vector as stored
from .arguments import Arguments, build_ensemble
from .data import add_data, covariates_of, data_key
from .forest_rv import ForestRV, WithCachedFit
from .likelihood.new_rows import remember_data
from .ops import EnsembleView, Predict, ReadHeader, strip_views
from .private_api import compare_exactly


def add_ensemble(learner: WeakLearner, given: Arguments) -> Variable:
    """Check every argument, and only then add the variables to the model. Return f."""
    model = pm.modelcontext(None)
    values = covariates_of(given.X, model)
    table = read_table(values)
    ensemble, matrix = build_ensemble(learner, given, table, model)
    return _register(model, given, ensemble, matrix, is_labelled(values) or has_names(table))


def _register(
    model: pm.Model, given: Arguments, ensemble: Ensemble, matrix: Matrix, labelled: bool
) -> Variable:
    name = given.name
    X = given.X
    dims = given.dims
    schema = ensemble.schema
    k = len(ensemble.center)
    for dim, length in zip((dims or ())[::-1], (len(matrix), k), strict=False):
        if dim not in model.dim_lengths:
            model.add_coord(dim, length=length)
    if not isinstance(X, Variable):
        if dims:
            model.add_coord(f"{ensemble.name}_column", length=matrix.shape[1])
        X = add_data(model, f"{name}_X", matrix, dims and (dims[-1], f"{ensemble.name}_column"))
    compare_exactly(X)
    has_dims = isinstance(X, XTensorVariable)
    X = pt.as_tensor(X, allow_xtensor_conversion=True)
    data_name = strip_views(X).name
    X = X[:, None] if X.ndim == 1 else X
    key = add_data(model, f"{name}_key", data_key(schema.encoding, matrix))
    schema_bytes = add_data(model, f"{name}_schema", schema.to_bytes())
    prior = add_data(model, f"{name}_prior_inclusion", prior_inclusion(ensemble))
    quantiles = add_data(model, f"{name}_quantiles", ensemble.candidates.quantiles)
    weights = add_data(model, f"{name}_weights", ensemble.feature_weights)
    remember_data(model)
    slot = f"{ensemble.name}_forest_dim_0"  # Bambi drops what has a dimension that is not listed
    model.add_coord(slot, length=ensemble.capacity)
    forest = model.register_rv(
        ForestRV.rv_op(ensemble),
        f"{name}_forest",
        dims=(slot,),
        default_transform=WithCachedFit(k, X),
    )
    codebook = pt.as_tensor(schema.encoding.codebook)
    kept = (schema_bytes, prior, weights)
    fit = Predict(k, data_name, labelled)(forest, X, codebook, key, quantiles, *kept)
    fit = fit[0] if schema.outputs is None else fit
    f = pm.Deterministic(name, as_xtensor(fit, dims) if has_dims else fit, dims=dims)
    f.owner.op = EnsembleView()
    header = ReadHeader(stored.N_LEADING + 2 * k)(forest)
    pm.Deterministic(f"{name}_size", header[stored.N_USED].astype("int64"))
    if ensemble.learn_scale:
        first = stored.N_LEADING + k
        if schema.outputs is None:
            pm.Deterministic(f"{name}_scale", header[first])
        else:
            pm.Deterministic(f"{name}_scale", header[first : first + k], dims=dims and dims[:1])
    if kinds := ensemble.learner.kinds:
        place = stored.cut_shares_at(k)
        listed = ReadHeader(place.stop)(forest)[place]
        shares = pt.concatenate([listed, 1 - listed.sum(keepdims=True)])
        dim = f"{ensemble.name}_kind" if ensemble.learner.right_side_void else "split_kind"
        model.add_coord(dim, list(kinds))
        by_kind = pt.stack([shares[cut_types].sum() for cut_types in kinds.values()])
        pm.Deterministic(f"{name}_kinds", by_kind, dims=dim)
    return f
