"""Written graphs give what PyTensor's own evaluation gives."""

from functools import partial

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special

from lvmodels.families import FAMILIES
from lvmodels.graphs import compiled, structure, tape
from lvmodels.graphs.functions import ScalarFunction
from lvmodels.likelihood import cells
from lvmodels.spec.matrices import Matrices

P, M, SITES = 4, 3, 5
GRAPHS = {
    "moments": (structure.implied_moments, []),
    "standardised": (structure.standardised_moments, [(P,)]),
    "one factor": (partial(structure.own_standard_form, n_dimensions=1), []),
    "three factors": (partial(structure.own_standard_form, n_dimensions=3), []),
    "sites": (structure.site_form, [(SITES, M), (SITES, P), (SITES, SITES), (P,)]),
}


def interpreted(inputs, outputs):
    mode = pytensor.compile.Mode(linker="py", optimizer=None)
    return pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")


def drawn(rng, n_directions, n_residuals=P):
    """Matrices, and directions that are mostly zero."""
    shapes = (P, M), (M, M), (M, M), (M,), (n_residuals,) * 2, (P,), (P,), (P, 2), (P, 0)
    m = Matrices(*(0.2 * rng.random(shape) for shape in shapes))
    m = m._replace(factor_cov=m.factor_cov + np.eye(M), residual_var=m.residual_var + 1)
    moves = (rng.normal(size=(n_directions, *shape)) for shape in shapes)
    return m, Matrices(*(move * (rng.random(move.shape) < 0.1) for move in moves))


@pytest.fixture(params=["tape", "numpy"])
def evaluator(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(tape, "_MOST_TERMS", 0)
    else:
        monkeypatch.setattr(compiled.DirectionalFunction, "_by_numpy", None)


@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_derivatives_are_pytensors_for_any_number_of_directions(name, evaluator):
    (graph, shapes), rng = GRAPHS[name], np.random.default_rng(1)
    constants, ranks = [0.2 * rng.random(shape) for shape in shapes], list(map(len, shapes))
    reference = interpreted(*compiled._linearised(graph, ranks))
    function = compiled.Structural(graph, ranks)
    for n in (0, 1, 35):
        m, directions = drawn(rng, n, SITES if name == "sites" else P)
        outputs = function.linearised(m, directions, *constants)
        values, derivatives = outputs[: len(outputs) // 2], outputs[len(outputs) // 2 :]
        assert [d.shape for d in derivatives] == [(n, *value.shape) for value in values]
        for i in range(n):
            expected = reference(*m, *(d[i] for d in directions), *constants)
            for ours, theirs in zip(values + [d[i] for d in derivatives], expected, strict=True):
                assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("name", ["moments", "one factor", "three factors"])
def test_curvature_is_the_slope_of_the_derivatives(name, evaluator):
    function, rng = compiled.Structural(GRAPHS[name][0]), np.random.default_rng(2)
    m, directions = drawn(rng, 6)
    weights = [rng.normal(size=value.shape) for value in function.linearised(m, directions)[:2]]

    def gradient(i, step):
        moved = Matrices(*(a + step * d[i] for a, d in zip(m, directions, strict=True)))
        derivatives = function.linearised(moved, directions)[2:]
        return sum(d.reshape(6, -1) @ w.ravel() for d, w in zip(derivatives, weights, strict=True))

    slopes = [(gradient(i, 1e-5) - gradient(i, -1e-5)) / 2e-5 for i in range(6)]
    assert_allclose(function.curvature(m, directions, weights), slopes, atol=1e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_familys_loop_gives_its_graph_far_into_the_tails(name, monkeypatch):
    monkeypatch.setattr(ScalarFunction, "_compile_by_pytensor", None)
    varying, fixed, outputs = cells._graph(FAMILIES[name].logp, 2, True)
    reference, direction = interpreted(varying + fixed, outputs), np.array([1.0, -0.5, 0.3])
    cases = np.array([[y, x, -0.4, 0.7] for y in (0, 1, 2) for x in (-40, -19, -2, 0, 3, 19, 40)])
    ours = ScalarFunction(cells._graph, FAMILIES[name].logp, 2, True)(cases.T.copy(), direction)
    assert_allclose(ours.T, [reference(*case, *direction) for case in cases], atol=1e-8)


def test_a_graph_with_an_operation_that_has_no_formula_is_left_to_pytensor():
    def build():
        x, by = pt.dscalar(), pt.dscalar()
        return [x], [by], [by * pt.gammaln(x), pt.constant(2.0)]

    x = np.array([0.5, 3.0, 7.0])
    outputs = ScalarFunction(build)(x[None], np.array([3.0]))
    assert_allclose(outputs, [3 * special.gammaln(x), [2, 2, 2]])
