"""The normal approximation in whose coordinates NUTS runs."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest

from lvmodels.bayes.whitening import WHITE, Whitened, flat, initial_point, laplace


def test_a_correlated_normal_is_made_standard():
    rng = np.random.default_rng(1)
    centre, root = rng.normal(size=8), rng.normal(size=(8, 8)) * np.geomspace(0.01, 1, 8)[:, None]
    precision = np.linalg.inv(root @ root.T)

    def density(x):
        gradient = precision @ (centre - x)
        return gradient @ (x - centre) / 2, gradient

    whitening = laplace(density, np.zeros(8))
    assert whitening.is_close
    np.testing.assert_allclose(whitening.centre, centre, atol=1e-6)
    np.testing.assert_allclose(whitening.root.T @ precision @ whitening.root, np.eye(8), atol=1e-5)


def test_the_search_backs_off_from_impossible_values():
    def density(x):
        return (
            (-np.inf, np.nan * x) if x[0] > 0.3 else (-5e3 * (x - 0.2) @ (x - 0.2), 2e3 - 1e4 * x)
        )

    np.testing.assert_allclose(laplace(density, np.zeros(2)).centre, 0.2)


def funnel(x):
    log_sd, z = x[0], x[1:] * np.exp(-x[0])
    logp = -(log_sd**2) / 18 - len(z) * log_sd - z @ z / 2
    return logp, np.append(z @ z - len(z) - log_sd / 9, -z * np.exp(-log_sd))


def curved_ridge(x):
    off = (x[1] - x[0] ** 2) / 0.05
    return -(x[0] ** 2 + off**2) / 2, np.array([40 * off * x[0] - x[0], -20 * off])


@pytest.mark.parametrize(("density", "size"), [(funnel, 10), (curved_ridge, 2)])
def test_a_mode_that_misrepresents_the_posterior_is_not_used(density, size):
    with np.errstate(all="ignore"):
        assert laplace(density, np.full(size, 0.5)) is None


def test_the_twin_has_the_density_and_variables_of_any_model(uncompiled):
    with pm.Model(coords={"level": list("abc")}) as original:
        shares = pm.Dirichlet("shares", [1.0, 2, 3], dims="level")
        effects = pmd.Normal("effects", 0, pmd.HalfNormal("spread"), dims="level")
        with pm.Model("inner"):
            total = pm.Deterministic("total", shares @ effects.values)
        pm.Normal("answer", total, observed=1.0)
    twin = Whitened(original, ["shares", "effects", "inner::total"]).model
    point = {name: part + 0.3 for name, part in initial_point(original).items()}
    assert twin.compile_logp()({WHITE: flat(point)}) == pytest.approx(
        original.compile_logp()(point)
    )
    assert twin.named_vars_to_dims["effects"] == ("level",)
    assert twin["inner::total"].eval({twin[WHITE]: flat(point)}) == pytest.approx(0.3)
