"""Importance sampling from the hierarchical form of the prior. It shares no code with the package.

D, the active set and the Dirichlet weights are drawn outright, where the sampler integrates them
out, and learners are grown on sets of rows, where the sampler routes bins.
"""

# ruff: noqa: NPY002

import itertools
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from scipy import stats


def variable_probabilities(
    rng, size, n, *, zeta=1.0, a=1.0, pmf=None, dart=None, uniform=False, weights=None, include=()
):
    """Draw the split probabilities of n variables. Returns them and D."""
    if uniform:
        weights = np.ones(n) if weights is None else np.asarray(weights, float)
        return np.tile(weights / weights.sum(), (size, 1)), np.full(size, n)
    if dart is not None:
        share = rng.beta(0.5, 1, (size, 1))
        a = share / (1 - share) if dart == "learned" else dart / n
        pmf = np.eye(n)[-1]
    pmf = np.arange(1.0, n + 1) ** -zeta if pmf is None else np.asarray(pmf, float)
    d = 1 + rng.choice(len(pmf), size, p=pmf / pmf.sum())
    active = rng.random((size, n)).argsort(1) < d[:, None]
    if len(include) and dart is None:  # the pmf is then that of 0, 1, ... other variables
        others = np.setdiff1d(np.arange(n), include)
        pmf = pmf[: len(others) + 1]
        d = rng.choice(len(pmf), size, p=pmf / pmf.sum())
        active[:] = True
        active[:, others] = rng.random((size, len(others))).argsort(1) < d[:, None]
        d += len(include)
    if np.all(np.isinf(a)):
        logs = np.zeros((size, n))
    else:  # log-gamma variables, in a form that survives a tiny shape
        logs = np.log(rng.gamma(a + 1, size=(size, n))) + np.log(rng.random((size, n))) / a
    logs = np.where(active, logs, -np.inf)
    p = np.exp(logs - logs.max(1, keepdims=True))
    return p / p.sum(1, keepdims=True), d


def set_reweighting(used, weights):
    """Turn uniformly chosen sets into ones chosen by their product of weights, size for size."""
    weights = np.asarray(weights, float)
    means = [
        np.mean([np.prod(s) for s in itertools.combinations(weights, q)])
        for q in range(len(weights) + 1)
    ]
    return np.where(used, weights, 1).prod(1) / np.array(means)[used.sum(1)]


@numba.njit(cache=True)
def _indicator(x, categorical, p_missing, gate):
    """Make the gate a random indicator, or return False if the rule is to be a cut or a hinge."""
    if categorical:
        sides = np.random.random(int(np.nanmax(x)) + 2) < 0.5
        for i, v in enumerate(x):
            gate[i] = sides[-1] if np.isnan(v) else sides[int(v)]
        return True
    if np.random.random() < p_missing:
        gate[:] = np.isnan(x) == (np.random.random() < 0.5)
        return True
    return False


def ramp_guides(X):
    """Return for each column its cuts' places on the rank scale, their values, its unit, and
    the number and values of all its cuts.

    Wild cuts are left out, and far ends are added, along which a rank is worth one unit.
    """
    guides = numba.typed.List()
    for x in X.T:
        seen = x[~np.isnan(x)]
        distinct, away = np.unique(seen), np.abs(seen - np.median(seen))
        fence = 5 * np.sort(away[away > 0])[int(0.9 * ((away > 0).sum() - 1))]
        unit = np.sqrt(12) * seen[away <= fence].std()
        cuts = (distinct[1:] + distinct[:-1]) / 2
        tame = np.abs(cuts - np.median(seen)) <= fence
        places, cuts = ((np.arange(len(cuts)) + 0.5) / len(cuts))[tame], cuts[tame]
        places = np.r_[places[0] - 9, places, places[-1] + 9]
        values = np.r_[cuts[0] - 9 * unit, cuts, cuts[-1] + 9 * unit]
        guides.append((places, values, unit, len(distinct) - 1, (distinct[1:] + distinct[:-1]) / 2))
    return guides


def hinge_guides(X):
    """Return for each column its values between two fences, those in order, and its unit."""
    guides = numba.typed.List()
    for x in X.T:
        seen = np.sort(x[~np.isnan(x)])
        median = np.median(seen)
        away = np.sort(np.abs(seen - median)[seen != median])
        fence = 5 * away[int(0.9 * (len(away) - 1))]
        unit = np.sqrt(2) * seen[np.abs(seen - median) <= fence].std()
        fences = median - fence, median + fence
        guides.append(
            (np.nan_to_num(x, nan=median).clip(*fences), seen.clip(*fences), unit, median)
        )
    return guides


@numba.njit(cache=True)
def _interpolated(x, places, values):
    """Return `np.interp` of one number, which Numba takes far longer over."""
    if x <= places[0]:
        return values[0]
    for i in range(1, len(places)):
        if x < places[i]:
            share = (x - places[i - 1]) / (places[i] - places[i - 1])
            return values[i - 1] + share * (values[i] - values[i - 1])
    return values[-1]


@numba.njit(cache=True)
def _ramp(x, cut, in_ranks, guide, narrowest, gate):
    """Make the gate a ramp of random width about a cut. The caller sees to missing values."""
    places, values, unit, n_cuts, _ = guide
    width = narrowest * (1.5 / narrowest) ** np.random.random()
    middle = (np.floor(cut * n_cuts) + 0.5) / n_cuts
    points = [_interpolated(middle + width * (i - 2) / 4, places, values) for i in range(5)]
    for i, v in enumerate(x):
        if in_ranks:
            gate[i] = _interpolated(v, points, (1.0, 0.75, 0.5, 0.25, 0.0))
        else:
            gate[i] = min(max(0.5 - (v - points[2]) / (width * unit), 0), 1)


@numba.njit(cache=True)
def _hinge(guide, sign, gate):
    """Make the gate a hinge at a random quantile."""
    x, in_order, unit, _ = guide
    place = np.random.random() * (len(in_order) - 1)
    low, high = in_order[int(place)], in_order[int(place) + 1]
    for i, v in enumerate(x):
        gate[i] = max(0, sign * (v - low - place % 1 * (high - low)) / unit)


@numba.njit(cache=True)
def _trees(seed, cumulative, shares, X, ranks, guides, categorical, p_missing, m, k, alpha, betas):
    """X and its ranks have a row for each column. Nodes to be grown are on a stack."""
    np.random.seed(seed)
    uniform = np.random.random
    size, (p, n) = len(cumulative), X.shape
    f, counts, gate = np.zeros((size, k, n)), np.zeros((size, p)), np.zeros(n)
    depth, only_ramps = np.zeros(99, np.int64), np.zeros(99, np.bool_)
    weight, low, high = np.zeros((99, n)), np.zeros((99, p)), np.zeros((99, p))
    for s in range(size):
        for _ in range(m):
            top, depth[0], weight[0], low[0], high[0], only_ramps[0] = 0, 0, 1, 0, 1, True
            while top >= 0:
                if uniform() >= alpha * (1.0 + depth[top]) ** -betas[s]:
                    sd = 3.0 if only_ramps[top] and depth[top] else 1.0
                    for o in range(k):
                        value = sd * np.random.normal() / np.sqrt(m)
                        for i in range(n):
                            f[s, o, i] += weight[top, i] * value
                    top -= 1
                    continue
                j = min(np.searchsorted(cumulative[s], uniform()), p - 1)
                counts[s, j] += 1
                left, right, x, is_ramp = top, top + 1, X[j], False
                for c in range(p):
                    low[right, c], high[right, c] = low[left, c], high[left, c]
                if not _indicator(x, categorical[j], p_missing[j], gate):
                    cut = low[top, j] + uniform() * (high[top, j] - low[top, j])
                    high[left, j] = low[right, j] = cut
                    kind = uniform()
                    is_ramp = kind > shares[s, 0] and guides[j][3] > 1
                    if is_ramp:
                        _ramp(x, cut, kind < shares[s, 0] + shares[s, 1], guides[j], 0.4, gate)
                    side = 1.0 * (uniform() < 0.5)
                    for i in range(n):
                        if np.isnan(x[i]):
                            gate[i] = side
                        elif not is_ramp:
                            gate[i] = ranks[j, i] <= cut
                for i in range(n):
                    weight[right, i] = weight[left, i] * (1 - gate[i])
                    weight[left, i] *= gate[i]
                only_ramps[left] = only_ramps[right] = only_ramps[top] and is_ramp
                depth[left] = depth[right] = depth[top] + 1
                top = right
    return f, counts


@numba.njit(cache=True)
def _factor(x, ranks, guide, hinge_guide, shares, sign, gate):
    """Make the gate a step, ramp or hinge that rises or falls. Two values are never a ramp."""
    kind, cut = np.random.random(), np.random.random()
    if shares[2] == 1 or (kind < shares[2] and guide[3] > 1):
        _hinge(hinge_guide, sign, gate)
        return
    is_ramp = kind < shares[2] + shares[1] and guide[3] > 1
    if is_ramp:
        _ramp(x, cut, np.random.random() < shares[3], guide, 0.1, gate)
    median_is_low = hinge_guide[3] <= guide[4][int(cut * guide[3])]
    for i, v in enumerate(x):
        falling = 1.0 * median_is_low if np.isnan(v) else gate[i] if is_ramp else ranks[i] <= cut
        gate[i] = falling if sign < 0 else 1 - falling


@numba.njit(cache=True)
def _products(
    seed,
    cumulative,
    shares,
    X,
    ranks,
    guides,
    categorical,
    p_missing,
    m,
    k,
    alpha,
    betas,
    hinges,
    p_rise,
    monotone,
):
    np.random.seed(seed)
    uniform = np.random.random
    size, (p, n) = len(cumulative), X.shape
    f, counts, gate = np.zeros((size, k, n)), np.zeros((size, p)), np.zeros(n)
    for s in range(size):
        first_alpha = alpha * uniform() if monotone.any() else alpha
        for _ in range(m):
            product, depth, own_sign, is_tied = np.ones(n), 0, np.sign(uniform() - 0.5), False
            while uniform() < (alpha * (1.0 + depth) ** -betas[s] if depth else first_alpha):
                j = min(np.searchsorted(cumulative[s], uniform()), p - 1)
                counts[s, j] += 1
                depth += 1
                if not _indicator(X[j], categorical[j], p_missing[j], gate):
                    sign = own_sign * monotone[j] if monotone[j] else np.sign(p_rise - uniform())
                    is_tied |= monotone[j] != 0
                    _factor(X[j], ranks[j], guides[j], hinges[j], shares[s], sign, gate)
                product *= gate
            for o in range(k):
                value = np.random.normal()
                value = (own_sign * abs(value) if is_tied else value) / np.sqrt(m)
                for i in range(n):
                    f[s, o, i] += product[i] * value
    return f, counts


@dataclass
class Draws:
    f: np.ndarray  # (draws, rows) or (draws, outputs, rows)
    counts: np.ndarray  # (draws, features)
    scale: np.ndarray
    active: np.ndarray  # D
    log_weight: np.ndarray
    shares: np.ndarray  # of the kinds of cut
    beta: np.ndarray

    @cached_property
    def statistics(self):
        return statistics(self.f, self.counts, self.scale)


def prior_draws(
    rng,
    X,
    *,
    size=300_000,
    m=2,
    alpha=0.9,
    beta=1.5,
    center=0.0,
    scale=1.0,
    learn_scale=False,
    cap=None,
    outputs=None,
    basis="trees",
    categorical=(),
    groups=None,
    weights=None,
    p_empty=0.0,
    gates=("step", "ramp", "hinge"),
    monotone=None,
    **prior,
):
    groups = np.arange(X.shape[1]) if groups is None else np.asarray(groups)
    members = groups[:, None] == np.arange(groups.max() + 1)
    p, d = variable_probabilities(rng, size, members.shape[1], weights=weights, **prior)
    ranks = np.empty_like(X)
    for j, x in enumerate(X.T):
        distinct = np.unique(x[~np.isnan(x)])
        ranks[:, j] = np.searchsorted(distinct, x) / max(len(distinct) - 1, 1)
    shares = rng.dirichlet(np.ones(3), size) if basis == "soft" else np.tile([1.0, 0, 0], (size, 1))
    seed, cumulative = rng.integers(2**31), np.cumsum(p @ (members / members.sum(0)).T, axis=1)
    is_categorical = np.isin(np.arange(X.shape[1]), categorical)
    table = X.T.copy(), ranks.T.copy(), ramp_guides(X), is_categorical, 0.2 * np.isnan(X).any(0)
    values = np.arange(10, 31) / 10 if beta is None else np.array([beta], float)
    chances = stats.norm.pdf(values, 2, 0.2 * min(50 / m, 1) ** 0.5) if beta is None else np.ones(1)
    chances /= chances.sum()
    betas = np.random.default_rng(seed).choice(values, size, p=chances)
    shape = m, outputs or 1, alpha, betas
    if basis in ("trees", "soft"):
        f, counts = _trees(seed, cumulative, shares, *table, *shape)
    else:
        allowed = np.isin(["step", "ramp", "hinge"], gates if basis == "mixed" else ["hinge"])
        shares = rng.exponential(size=(size, 3)) * allowed
        shares /= shares.sum(1, keepdims=True)
        with_ranks = np.c_[shares, rng.beta(0.5, 0.5, size)]  # the ramps' share that is in ranks
        signs = np.array([(monotone or {}).get(j, 0.0) for j in range(X.shape[1])], float)
        p_rise = 1.0 if basis == "hinges" else 0.5
        factors = hinge_guides(X), p_rise, signs
        f, counts = _products(seed, cumulative, with_ranks, *table, *shape, *factors)
        # As if each factor halved a product's square.
        more = alpha * (1.0 + np.arange(200)) ** -values[:, None]
        squares = [(1 - each) @ np.cumprod(np.r_[1, each[:-1] / 2]) for each in more]
        f *= (2 if monotone else 1) / np.sqrt(chances @ squares)
        shares = shares[:, allowed]
    s = scale * (np.abs(rng.standard_t(4, f.shape[:2])) if learn_scale else np.ones(f.shape[:2]))
    center = np.reshape(center, (-1, 1))
    if cap is not None:  # in units of `scale`; f then has a level too
        highest = stats.t.cdf(cap, 4)
        s = scale * stats.t.ppf(rng.uniform(0.5, highest, s.shape), 4)
    if cap is not None or p_empty:
        center = center + (2 * np.asarray(scale) * rng.standard_t(4, s.shape))[..., None]
    if p_empty:
        is_on = rng.random(size) >= p_empty
        f, counts, d = f * is_on[:, None, None], counts * is_on[:, None], d * is_on
    f, counts = center + s[..., None] * f, counts @ members
    log_weight = np.zeros(size)
    if weights is not None and not prior.get("uniform"):
        others = np.setdiff1d(np.arange(len(weights)), prior.get("include", ()))
        log_weight = np.log(set_reweighting(counts[:, others] > 0, np.take(weights, others)))
    return Draws(f if outputs else f[:, 0], counts, s, d, log_weight, shares, betas)


def transformation_draws(rng, knots, shares, design, size=None, scores=None):
    """Return scores from the prior, unless they are given, and the heights of their g."""
    scores = rng.standard_normal((size, design.shape[1])) if scores is None else scores
    coefficients = np.sign(scores) * np.maximum(np.abs(scores) - 1.2, 0)
    heights = np.insert(np.cumsum(np.exp(coefficients @ design.T) * np.diff(knots), 1), 0, 0, 1)
    heights -= (heights @ shares)[:, None]
    spread = np.sqrt(np.cov(knots, aweights=shares, ddof=0) / (heights**2 @ shares))
    return scores, shares @ knots + spread[:, None] * heights


def transformed_loglik(y, mu, sigma, knots, heaps, heights):
    """Return each draw's term for each y, from the normal's distribution function at g(y)."""
    terms = np.empty(mu.shape)
    for i, sd in enumerate(np.broadcast_to(sigma, len(y))):
        k = int(np.sum(knots[1:-1] < y[i]))
        low, high = heights[:, k], heights[:, k + 1]
        normal = stats.norm(mu[:, i], sd)
        if np.isnan(heaps[k]):
            slope = (high - low) / (knots[k + 1] - knots[k])
            terms[:, i] = normal.logpdf(low + slope * (y[i] - knots[k])) + np.log(slope)
        else:
            below = 0.0 if k == 0 else normal.cdf(low)
            chance = normal.sf(low) if k == len(heaps) - 1 else normal.cdf(high) - below
            terms[:, i] = np.log(np.maximum(chance, 1e-300))
    return terms


def censored_loglik(lower, upper, entry, mu, sigma, knots, heights):
    """Return each draw's term for each time, from the survival function of the time itself."""

    def score(time, i):
        if time in (0, np.inf):
            return np.full(len(mu), time or -np.inf)
        hats = [np.interp(np.log(time), np.log(knots), unit) for unit in np.eye(len(knots))]
        return (heights @ hats - mu[:, i]) / np.broadcast_to(sigma, len(lower))[i]

    terms = np.empty(mu.shape)
    for i, (low, high, start) in enumerate(zip(lower, upper, entry, strict=True)):
        width = 1e-7 * high if low == high else 1.0
        low = low - width if low == high else max(low, start)
        a, b, norm = score(low, i), score(high, i), stats.norm
        chance = np.where(a > 0, norm.sf(a) - norm.sf(b), norm.cdf(b) - norm.cdf(a)) / width
        with np.errstate(divide="ignore"):
            terms[:, i] = np.log(chance) - norm.logsf(score(start, i))
    return terms


def statistics(f, counts, scale=None, **extra):
    """Return, by name, the quantities whose means are compared, each as (draws, columns)."""
    bounded = np.tanh(f.reshape(len(f), -1))
    quantities = {
        "inclusion": counts > 0,
        "counts": counts,
        "splits": counts.sum(1),
        "size": (counts > 0).sum(1),
        "f": np.clip(f, -6, 6),
        "roughness": np.abs(np.diff(bounded, axis=1)),
        "ties": np.abs(np.diff(f, axis=-1)) < 1e-9,
        **({} if scale is None else {"scale": np.tanh(scale)}),
        **extra,
    }
    return {name: np.asarray(x, float).reshape(len(f), -1) for name, x in quantities.items()}


def weighted_mean(x, log_weight):
    """Return the self-normalised estimate and its standard error."""
    w = np.nan_to_num(np.exp(log_weight - np.nanmax(log_weight)))
    w /= w.sum()
    assert 1 / (w @ w) > 1500, "the oracle has too few effective draws to be trusted"
    mean = w @ x
    deviations = x - mean
    return mean, np.sqrt(w**2 @ np.square(deviations, out=deviations))


def chain_mean(x, batches=60):
    """Return the mean of a chain and its batch-means standard error."""
    means = x[: len(x) // batches * batches].reshape(batches, -1, x.shape[1]).mean(1)
    return means.mean(0), means.std(0, ddof=1) / np.sqrt(batches)


def assert_agree(sampled, expected, log_weight):
    """Require every mean to be within 5 standard errors, and those errors to be small."""
    for name, x in sampled.items():
        (ours, our_se), (theirs, their_se) = (
            chain_mean(x),
            weighted_mean(expected[name], log_weight),
        )
        se = np.hypot(our_se, their_se)
        assert (se <= 0.06 * x.std(0) + 2e-3).all(), f"{name}: the chain is too short to test"
        z = (ours - theirs) / np.maximum(se, 1 / len(x))
        assert np.abs(z).max() < 5, f"{name}: z = {z.round(1)}, {ours.round(3)} v {theirs.round(3)}"
