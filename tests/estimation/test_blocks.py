"""What is computed group by group, or a run at a time, equals the plain computation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, null_space

import lvmodels as lv
from lvmodels import linalg
from lvmodels.estimation import group_part
from lvmodels.estimation.blocks import Block, Blocks
from lvmodels.estimation.solve import revisit
from lvmodels.estimation.spread import Fitted, Shares, traces
from lvmodels.graphs import functions
from lvmodels.inference.item_tests import score_tests, untie
from lvmodels.likelihood import posterior
from lvmodels.likelihood.propagation import Propagation


def by_group(n_groups, n_rows, n_shared, n_own, rng):
    parts = [
        Block(
            slice(g * n_rows, (g + 1) * n_rows),
            np.append(np.arange(n_shared), n_shared + g + n_groups * np.arange(n_own)),
            rng.normal(size=(n_rows, n_shared + n_own)),
        )
        for g in range(n_groups)
    ]
    return Blocks((n_groups * n_rows, n_shared + n_groups * n_own), parts)


@pytest.mark.parametrize("n_shared", [0, 6])
def test_groups_information_is_inverted_by_blocks(n_shared):
    blocks = by_group(90, 20, n_shared, 5, np.random.default_rng(0))
    plain = blocks.dense().T @ blocks.dense()
    assert_allclose(blocks.gram().compact().toarray(), plain, atol=1e-10)
    assert_allclose(linalg.inverse_by_blocks(plain), np.linalg.inv(plain), atol=1e-12)
    assert not linalg.flat_variables(plain).any()


def test_a_shared_parameter_that_the_groups_own_determine_is_found():
    rows = by_group(90, 20, 6, 5, np.random.default_rng(0)).dense()
    rows[:, 0] = rows[:, 6:96].sum(axis=1)
    assert linalg.inverse_by_blocks(rows.T @ rows) is None
    assert list(np.flatnonzero(linalg.flat_variables(rows.T @ rows))) == [0, *range(6, 96)]


@pytest.mark.parametrize("labels", [np.arange(24) // 2, np.arange(24) % 5])
def test_clusters_may_lie_within_groups_or_across_them(labels):
    blocks = by_group(3, 8, 2, 2, np.random.default_rng(0))
    sums = np.eye(labels.max() + 1)[labels].T @ blocks.dense()
    assert_allclose(blocks.summed_by(labels).gram().dense(), sums.T @ sums, atol=1e-12)


@pytest.mark.parametrize("n_people", [6, 40])
def test_traces_are_those_of_the_projected_shares(n_people):
    rng = np.random.default_rng(0)
    jacobian, values = by_group(3, 9, 2, 2, rng), rng.normal(size=(3, n_people, 9))
    left = block_diag(*values) @ null_space(jacobian.dense().T)
    shares = [
        Shares(slice(None), part.rows, half)
        for part, of_group in zip(jacobian.parts, values, strict=True)
        for half in np.split(of_group, 2)
    ]
    products = left @ left.T
    plain = products.trace(), (products**2).sum(), (products.diagonal() ** 2).sum()
    assert_allclose(traces(shares, Fitted(jacobian)), plain)


def test_dif_tests_are_the_plain_score_tests():
    data = lv.datasets.bfi().dropna(subset="education").head(900)
    fit = lv.Model("n =~ N1 + N2 + N3 + N4 + N5", group="education").fit(data)
    problem, n_tied = fit.problem, len(fit.theta)
    wide, added, rows = untie(problem, problem.layout, ["N2"])
    point = revisit(wide, problem.sample, "ml", None, wide.project(fit.solution.groups)).point
    information = point.expected_information()
    tied = np.vstack([np.eye(n_tied), problem.layout.slopes(rows, np.arange(n_tied))])
    following = tied @ np.linalg.solve(tied.T @ information @ tied, tied.T @ information)
    along = point.contributions() @ (np.eye(wide.n_free) - following)[:, added["N2"]]
    statistic = along.sum(axis=0) @ np.linalg.solve(along.T @ along, along.sum(axis=0))
    test = score_tests(problem, fit.solution, list(fit.model.items))["N2"]
    assert (test.statistic, test.df) == (pytest.approx(statistic, rel=1e-8), 8)


def test_derivatives_of_the_sites_are_the_same_in_runs_and_in_reverse(monkeypatch):
    model = lv.Model(
        "a =~ A1 + A2 + A3 + N1; n =~ N1 + N2 + N3; A2 ~~ N2", ordered=["A1", "A2", "N2"]
    )
    problem, rng = model.prepare(lv.datasets.bfi().head(200)), np.random.default_rng(0)
    layout, theta = problem.layout, np.ones(problem.layout.n_free)
    theta[[row.free for row in layout.table if row.op == "~~" and row.lhs != row.rhs]] = 0.2
    m, sites = (
        layout.matrices(theta),
        Propagation(layout.items, layout.pattern, problem.sample.values),
    )
    form, moves = sites.linearised(m, layout.directions[0])
    gradient = rng.normal(size=moves.shape[1])
    pulled = layout.placements[0].pulled(sites.pulled(m, form, gradient))
    assert_allclose(pulled, moves @ gradient, atol=1e-10, equal_nan=False)
    monkeypatch.setattr(functions, "_CELLS_AT_ONCE", 200)
    monkeypatch.setattr(functions.DirectionalFunction, "__call__", in_runs)
    assert_allclose(sites.linearised(m, layout.directions[0])[1], moves, atol=1e-12)


def in_runs(function, *arguments):
    return function._in_runs([arguments[k] for k in function._written.USED])


def test_long_scales_on_three_factors_score_as_on_the_grid(monkeypatch):
    items = [f"{scale}{i}" for scale in "ACN" for i in (2, 3, 4)]
    model = lv.Model("a =~ A2 + A3 + A4; c =~ C2 + C3 + C4; n =~ N2 + N3 + N4", ordered=items)
    fit = model.fit(lv.datasets.bfi().head(1000), "wlsmv")
    on_grid, loglik = fit.scores(), fit.loglik()
    monkeypatch.setattr(posterior, "_MOST_ROWS_ON_CUBE", 10)
    monkeypatch.setattr(posterior, "_CELLS_AT_ONCE", 2**16)
    assert 0 < np.abs(fit.loglik() - loglik).max() < 1e-3
    assert_allclose(fit.scores(), on_grid, atol=2e-3)


def test_a_search_with_few_people_for_its_factors_finds_the_same_maximum(monkeypatch):
    syntax = "\n".join(f"{f} =~ {f}2 + {f}3 + {f}4 + {f}5" for f in "ACEN")
    problem = lv.Model(syntax, ordered=True).prepare(lv.datasets.bfi().head(300))
    shrunk = problem.solve()
    monkeypatch.setattr(group_part, "_CROWDED", np.inf)
    plain = problem.solve()
    assert shrunk.converged and plain.converged
    assert_allclose(shrunk.point.theta, plain.point.theta, atol=5e-3)
