"""What must hold of a chain's state after any draw."""

import math

import numpy as np

from pymc_gibbsprior._kernels.structure.gates import GATES, HINGE, LEAF, STEP, THRESHOLD, VOID


def check_chain(chain):
    forest, urn = chain.forest, chain.urn
    counts = np.zeros(len(urn.order), int)
    for t, slot in enumerate(forest.slots[:-1]):
        nodes = forest.nodes[t, : slot["size"]]
        end, log_prior = _check_subtree(chain, nodes, 0, -1, 0, {})
        assert end == len(nodes)
        assert math.isclose(log_prior, slot["log_prior"], abs_tol=1e-8)
        np.add.at(counts, nodes["variable"][nodes["column"] >= 0], 1)
        values = forest.coefficients["value"][t, : len(nodes)]
        assert np.isfinite(values[nodes["column"] == LEAF]).all()
        splits = nodes[nodes["column"] >= 0]
        signs = chain.ensemble.monotone[splits["column"]] * GATES["sign"][splits["gate"]]
        assert (np.outer(signs, values[nodes["column"] == LEAF]) >= 0).all()
    assert not forest.nodes["end"][len(forest.slots) :, 0].any()  # no backup is left over
    np.testing.assert_array_equal(urn.variables["count"], counts)
    assert urn.totals["n_splits"] == counts.sum() <= chain.ensemble.max_splits
    known = np.flatnonzero(counts + urn.variables["included"])
    assert sorted(urn.order[: urn.totals["n_used"][0]]) == list(known)
    np.testing.assert_array_equal(urn.variables["rank"][urn.order], np.arange(len(counts)))


def _check_subtree(chain, nodes, i, parent, depth, ranges):
    """Return where the subtree ends, and the log prior of its shape and cuts."""
    node, p_split = nodes[i], chain.forest.branching["p_split"][depth]
    is_learned = depth == 0 and chain.ensemble.monotone.any()
    allowed = chain.ensemble.branching.rho[:, depth]
    assert p_split in allowed or (is_learned and p_split < chain.ensemble.branching.alpha)
    assert (node["parent"], node["depth"]) == (parent, depth)
    is_right = i > 0 and parent != i - 1
    assert (node["column"] == VOID) == (is_right and chain.ensemble.learner.right_side_void)
    if node["column"] < 0:
        assert node["end"] == i + 1
        return i + 1, math.log1p(-p_split) if node["column"] == LEAF else 0.0
    column = node["column"]
    assert node["variable"] == chain.grid.columns["variable"][column] >= 0
    log_prior, sides = math.log(p_split), [ranges, ranges]
    if GATES["family"][node["gate"]] == THRESHOLD:
        (low, high), cut = ranges.get(column, (0, 1)), node["position"]
        assert low < cut < high
        log_prior -= math.log(high - low)
        sides = [ranges | {column: (low, cut)}, ranges | {column: (cut, high)}]
    elif GATES["family"][node["gate"]] != HINGE:
        assert node["cut_type"] == STEP
    kind = chain.forest.cut_types[node["cut_type"]]
    assert not kind["n_pieces"] or kind["narrowest"] <= node["width"] <= kind["widest"]
    end = i + 1
    for side in sides:
        end, below = _check_subtree(chain, nodes, end, i, depth + 1, side)
        log_prior += below
    assert node["end"] == end
    return end, log_prior
