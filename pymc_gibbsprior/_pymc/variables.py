"""`GibbsBART` and `GibbsMARS`."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._ensemble.learners import GATE_NAMES, SOFT, TREES, products
from .._prior import GibbsPrior
from .._validation import check_flags
from .arguments import Arguments
from .register import add_ensemble

_DEFAULT_PRIOR = GibbsPrior()


class GibbsBART:
    """A sum of regression trees, with a Gibbs prior on the variables that they split on.

    Calling it inside a model returns f, a deterministic with one value for each row of X. It
    also adds ``{name}_forest`` (the trees), ``{name}_size`` (how many variables they use) and,
    if it is learned, ``{name}_scale``. `pm.sample` assigns `PGBARTGibbs` to it.

    Parameters
    ----------
    name : str
    X : table, array or pm.Data
        The covariates: numbers, text, categories, booleans, dates or durations, with or
        without missing values. A 1-D X is one column. If X is from `pymc.dims`, f has dims too.
    Y : array-like, optional
        The response. The defaults of `center` and `scale` come from the likelihood, if f is its
        location, or is on a log, logit, probit or softmax scale. In any other model they are the
        mean and sd of Y, so give it there, in the units of f. A Y of numbers also sets m.
    m : int, optional
        The number of trees. By default it is 50, or 100 or 200 if a short pilot fit to Y finds a
        strong signal. Without Y, a fit that needs more trees says how many.
    alpha, beta : float
        A node at depth d splits with probability ``alpha * (1 + d) ** -beta``. By default beta is
        learned, from 1 to 3, and `sample_stats` has its draws. A number fixes it.
    prior : GibbsPrior
        The prior on the variables of the splits.
    center, scale : float or one for each output, optional
        f is `center` plus the trees, whose leaves are Normal(0, s² / m). By default they
        are settled from the finished model, and `pm.sample` logs them. With a `scale` of your
        own, s has no cap.
    learn_scale : bool
        If True, s is half Student-t with 4 degrees of freedom and this `scale`. If not, it is
        `scale`.
    split_rules : sequence or mapping of str, optional
        "OneHotSplit" or "SubsetSplit" marks a numeric column as categorical, and
        "ContinuousSplit" as ordered. Both categorical rules split on subsets of the levels.
    split_prior : sequence or mapping of float, optional
        Prior weights of the columns, by position or name. Zero excludes a column. A mapping
        leaves the others at 1. A group has the mean weight of its usable columns.
    groups : mapping or sequence, optional
        Columns that are selected together: ``{"name": [columns]}``, or a label for each column.
    shape, dims : optional
        ``shape=(k, n)``, or two `dims`, gives k outputs. They share the trees' splits.
    size : int, optional
        The number of outputs, as pymc-bart takes it.
    max_splits : int, optional
        Room in the trace for the splits of all the trees together. The default grows with m and
        the rows, and the sampler warns if it is reached.
    response : {"constant"}
        For models written for pymc-bart. Use `GibbsMARS` in place of linear leaves.
    separate_trees : {False}
        For models written for pymc-bart. For separate trees, create an ensemble for each output.
    soft : bool
        If True, a split on an ordered column may be a ramp as well as a step, so f can be smooth.
        Leaves that ramps alone lead to have three times the prior sd of the others.
        ``{name}_kinds`` has the learned shares of steps, ramps in ranks and ramps in values.
    include : list of names or positions, optional
        Features that are always active, such as confounders. They pay no price for entering,
        though a draw may still have no split on one. A column brings its whole group.
    monotone : None
        For monotone effects, use `GibbsMARS`.

    Examples
    --------
    >>> with pm.Model():
    ...     mu = pgp.GibbsBART("mu", X, include=["age"])
    ...     _ = pm.Normal("y", mu, pm.HalfNormal("sigma", y.std()), observed=y)
    ...     trees = pm.sample(quiet=True)
    >>> "dose" in pgp.select(trees)
    True
    """

    def __new__(
        cls,
        name: str,
        X: Any,
        Y: Any = None,
        m: int | None = None,
        alpha: float = 0.95,
        beta: float | None = None,
        *,
        prior: GibbsPrior = _DEFAULT_PRIOR,
        center: Any = None,
        scale: Any = None,
        learn_scale: bool = True,
        split_rules: Sequence[str | None] | Mapping[Any, str] | None = None,
        split_prior: Any = None,
        groups: Any = None,
        shape: Any = None,
        size: Any = None,
        dims: str | Sequence[str] | None = None,
        max_splits: int | None = None,
        response: str = "constant",
        separate_trees: bool = False,
        soft: bool = True,
        include: Any = None,
        monotone: None = None,
    ) -> Any:
        check_flags(soft=soft, separate_trees=separate_trees)
        if monotone is not None:
            raise ValueError(
                "Trees cannot keep an effect monotone. Use `GibbsMARS(name, X, monotone=...)`, "
                "which takes the same arguments and also fits steps."
            )
        if separate_trees:
            raise ValueError(
                "`separate_trees=True` is not supported: the outputs of an ensemble share its "
                "splits. Create one GibbsBART for each output, and join them with pm.math.stack."
            )
        if response != "constant":
            raise ValueError(
                f"`response={response!r}` is not supported: the leaves are constant. "
                "Leave it out: the default soft trees can follow a smooth f, as can GibbsMARS."
            )
        return add_ensemble(SOFT if soft else TREES, Arguments.among(locals()))


class GibbsMARS:
    """A sum of products of steps, ramps and hinges, with a Gibbs prior on their variables.

    It learns whether f is smooth or has jumps, and can keep an effect monotone. It takes the
    arguments of `GibbsBART`: there are `m` products, by default 50, and one with k factors has
    another with probability ``alpha * (1 + k) ** -beta``.

    Parameters
    ----------
    gates : sequence of {"step", "ramp", "hinge"}
        What a factor on an ordered column may be. With several, ``{name}_kinds`` has their
        learned shares. ``("hinge",)`` is Linero and Du's MARS, which cannot follow a jump.
    monotone : mapping, optional
        ``{"debt": 1, "income": -1}`` makes every draw of f rise with debt and fall with income, or
        stay flat, whatever the other columns are. A group's name stands for each of its columns,
        and the constraint holds for each output.
    reflect : bool
        If True, a factor may rise or fall, as max(0, x - c) and max(0, c - x) do. If not, it rises.

    Examples
    --------
    >>> with pm.Model():
    ...     mu = pgp.GibbsMARS("mu", X, monotone={"dose": 1})
    ...     _ = pm.Bernoulli("y", logit_p=mu, observed=y > 1)
    ...     products = pm.sample(quiet=True)
    >>> "dose" in pgp.select(products)
    True
    """

    def __new__(
        cls,
        name: str,
        X: Any,
        Y: Any = None,
        m: int | None = None,
        alpha: float = 0.95,
        beta: float | None = None,
        *,
        prior: GibbsPrior = _DEFAULT_PRIOR,
        center: Any = None,
        scale: Any = None,
        learn_scale: bool = True,
        split_rules: Sequence[str | None] | Mapping[Any, str] | None = None,
        split_prior: Any = None,
        groups: Any = None,
        shape: Any = None,
        size: Any = None,
        dims: str | Sequence[str] | None = None,
        max_splits: int | None = None,
        reflect: bool = True,
        include: Any = None,
        gates: Sequence[str] = GATE_NAMES,
        monotone: Mapping[Any, int] | None = None,
    ) -> Any:
        check_flags(reflect=reflect)
        return add_ensemble(products(gates, reflect), Arguments.among(locals()))
