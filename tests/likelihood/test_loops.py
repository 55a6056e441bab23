import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp, softmax

from lvmodels.data.items import Items
from lvmodels.likelihood import mixture, products
from lvmodels.likelihood.bundles import BundledTable, Bundler


def survey(seed, n_items, n_nodes, steepness=1.0, n=400):
    """Items of two to four categories, half of them with gaps; their answers, and any table."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(2, 5, n_items)
    items = Items(tuple(map(str, range(n_items))), tuple(counts.tolist()), ("grm",) * n_items)
    values = rng.integers(counts, size=(n, n_items)).astype(float)
    values[rng.random(values.shape) < 0.2 * (np.arange(n_items) % 2)] = np.nan
    logp = np.vstack([log_softmax(rng.normal(0, steepness, (k, n_nodes)), axis=0) for k in counts])
    selected = values[:, items.row_item] == items.row_level
    return items, values, 1.0 * selected, logp, log_softmax(rng.normal(size=n_nodes))


@pytest.mark.parametrize("n_nodes", [1, 5, 16, 37])
def test_the_loops_over_people_are_matrix_products_with_any_number_of_nodes(n_nodes):
    items, values, selected, logp, log_weights = survey(n_nodes, 7, n_nodes)
    design, joint = mixture.Design.of(items, values), selected @ logp + log_weights
    loglik, shares = mixture.posterior(design, logp, log_weights)
    np.testing.assert_allclose(loglik, logsumexp(joint, axis=1))
    np.testing.assert_allclose(shares, softmax(joint, axis=1), atol=1e-12)
    weights, counts = np.linspace(0.5, 2, len(values)), np.zeros(logp.shape)
    mixture.add_expected_counts(*design, np.zeros(7, np.uint32), shares[None], weights, counts)
    np.testing.assert_allclose(counts, selected.T * weights @ shares)


@pytest.mark.parametrize(("n_items", "steepness"), [(1, 1), (9, 1), (300, 3), (12, 200)])
def test_bundled_items_give_the_same_posteriors_even_where_chances_underflow(n_items, steepness):
    items, values, selected, logp, log_weights = survey(n_items, n_items, 32, steepness)
    table = BundledTable(Bundler(items, values), logp, log_weights)
    loglik, shares = table.posterior(slice(50, None))
    joint, weights = selected[50:] @ logp + log_weights, np.linspace(0.5, 2, 350)
    np.testing.assert_allclose(loglik, logsumexp(joint, axis=1))
    np.testing.assert_allclose(shares, softmax(joint, axis=1), atol=1e-10)
    counts = table.bundles.part(slice(50, None)).expected_counts(shares, weights, len(logp))
    np.testing.assert_allclose(counts, selected[50:].T * weights @ shares, atol=1e-12)


@pytest.mark.parametrize("bundled", [False, True])
def test_the_expected_outer_product_is_that_of_each_persons_gradient_at_each_node(bundled):
    items, values, selected, logp, log_weights = survey(0, 6, 32)
    shares = softmax(selected @ logp + log_weights, axis=1)
    slopes = np.random.default_rng(1).normal(size=(len(logp), 2, 32))
    weights = np.linspace(0.5, 2, len(values))
    design, bundles = mixture.Design.of(items, values), None
    if bundled:
        bundles = Bundler(items, values).bundles(products.CACHED_ROWS)
        assert bundles.rows.shape[1] < 6
    gradients = (selected[:, :, None, None] * slopes).reshape(len(values), -1, 32)
    expected = np.einsum("iq,iaq,ibq->ab", shares * weights[:, None], gradients, gradients)
    outer = products.expected_outer_product(design, shares, weights, slopes, bundles)
    np.testing.assert_allclose(outer, expected, atol=1e-9)
