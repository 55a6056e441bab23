"""Whether a person's answers are as likely as those of others with their trait."""

import numpy as np
import pandas as pd
import scipy

from lvmodels.arrays import Floats
from lvmodels.inference.estimates import Estimates
from lvmodels.likelihood.cells import answer_rows
from lvmodels.likelihood.mixture import blocks
from lvmodels.scoring.scales import Scale, scales


def person_fit(fit: Estimates, data: pd.DataFrame) -> pd.DataFrame:
    """See `Fit.person_fit`."""
    fit.model.refuse_regressions("person_fit")
    values, group = fit.calibration.encode(data, own_priors=True)
    sums = np.zeros((6, len(values)))
    for scale in scales(fit.calibration):
        members, moments = np.flatnonzero(group == scale.group), _moments(scale)
        for block in blocks(len(members), len(scale.prior)):
            rows = members[block]
            sums[:, rows] += _sums(scale, *moments, values[rows][:, scale.columns])
    n, plain, plain_variance, net, variance, third = sums
    variance[variance < 1e-6] = np.nan  # as of one binary answer, which any trait explains
    with np.errstate(invalid="ignore"):
        lz, lz_star = plain / np.sqrt(plain_variance), net / np.sqrt(variance)
    pvalue, known = np.full(len(n), np.nan), ~np.isnan(variance)
    pvalue[known] = scipy.stats.pearson3.cdf(lz_star[known], (third / variance**1.5)[known])
    columns = {"n_answers": n.astype(int), "lz": lz, "lz_star": lz_star, "pvalue": pvalue}
    return pd.DataFrame(columns, data.index)


def _moments(scale: Scale) -> tuple[Floats, Floats]:
    """At the fine nodes, each table row's centred log-probability and slope; and by item, the
    second and third moments of that pair.
    """
    table = scale.fine_table
    centred, slope = table.logp - scale.expectation(table.logp)[scale.items.row_item], table.slope
    slope = slope * scale.form.slopes[scale.items.row_item]
    second = [centred * centred, centred * slope, slope * slope]
    products = [*second, *(centred * product for product in second), slope * second[2]]
    by_item = np.stack([scale.expectation(product) for product in products], axis=2)
    return np.stack([centred, slope], axis=2), np.ascontiguousarray(by_item.swapaxes(0, 1))


def _sums(scale: Scale, by_row: Floats, by_item: Floats, values: Floats) -> Floats:
    """At each person's EAP score: their answers' number; the centred log-likelihood and its
    variance; and the same net of its slope in the trait (Snijders, 2001), with its third moment.
    """
    given, rows = 1.0 * ~np.isnan(values), answer_rows(scale.items, values)
    below, share = scale.fine_places(scale.posterior(values))
    at_nodes = [
        np.hstack([np.vecmat(given, by_row[rows, node[:, None]]), np.vecmat(given, by_item[node])])
        for node in (below, below + 1)
    ]
    # u is the centred log-likelihood, r its slope, and each run of letters a product's mean.
    u, r, uu, ur, rr, uuu, uur, urr, rrr = (1 - share) * at_nodes[0].T + share * at_nodes[1].T
    c = ur / np.maximum(rr, 1e-300)
    third = uuu - c * (3 * uur - c * (3 * urr - c * rrr))
    n = given.sum(axis=1)
    return np.array([n, u, uu, *((n > 1) * np.array([u - c * r, uu - c * ur, third]))])
