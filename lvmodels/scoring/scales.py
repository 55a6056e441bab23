"""A factor's ordinal items in one group, as the model with one trait that they follow."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.errors import FitError, ModelError
from lvmodels.likelihood import mixture
from lvmodels.likelihood.cells import Cells
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import Grid, grid
from lvmodels.likelihood.quadrature import Quadrature
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.priors import Normal
from lvmodels.spec.matrices import Matrices

_FINE = (256,)  # nodes so close that curves are straight between them, to about 0.001


@dataclass(frozen=True)
class Scale:
    """`columns` are the items' places in the whole model. The trait is `mean + sd * x`."""

    factor: str
    group: int
    columns: Ints
    items: Items
    form: Form
    grid: Grid
    mean: float
    sd: float

    @cached_property
    def logp(self) -> Floats:
        """Table rows x nodes."""
        return self.form.table(self.items, self.grid.nodes).with_derivatives().logp

    @cached_property
    def chances(self) -> list[Floats]:
        """By item, categories x nodes."""
        return np.split(np.exp(self.logp), self.items.first_row[1:])

    @cached_property
    def prior(self) -> Floats:
        """The nodes' weights."""
        return np.exp(self.grid.log_weights)

    @cached_property
    def fine_table(self) -> Cells:
        """The table rows at nodes close enough to interpolate between."""
        return self.form.table(self.items, grid(_FINE).nodes).with_derivatives()

    def posterior(self, values: Floats) -> Floats:
        """People x nodes, given their answers to these items."""
        design = mixture.Design.of(self.items, values)
        return mixture.posterior(design, self.logp, self.grid.log_weights)[1]

    def expectation(self, by_row: Floats) -> Floats:
        """Items x fine nodes: the mean over each item's answers of a function of the table rows."""
        return np.add.reduceat(np.exp(self.fine_table.logp) * by_row, self.items.first_row)

    def fine_places(self, posterior: Floats) -> tuple[Ints, Floats]:
        """The fine node below each posterior mean, and the mean's share of the way to the next."""
        nodes = grid(_FINE).nodes[0]
        places = np.interp(posterior @ self.grid.nodes[0], nodes, np.arange(len(nodes)))
        below = np.minimum(places.astype(np.intp), len(nodes) - 2)
        return below, places - below


def scales(calibration: Calibration, prior: Normal | None = None) -> Iterator[Scale]:
    """Each factor's scale in each group, under the group's own distribution unless one is given."""
    codebook, everything = calibration.codebook, calibration.codebook.items
    if not everything.any_ordinal:
        raise ModelError("This needs ordinal or binary items. For numeric ones, see `residuals`.")
    for g, m in enumerate(calibration.groups):
        means, cov = prior or calibration.distributions[g]
        asked = ~np.isin(everything.names, codebook.unasked[g])
        for f, factor in enumerate(calibration.factors):
            columns = np.flatnonzero(everything.ordinal & asked & (m.loadings[:, f] != 0))
            if not len(columns):
                continue
            items = _subset(everything, columns)
            _require_one_trait(items, m, columns)
            alone = Matrices(
                m.loadings[columns, f, None], np.zeros((1, 1)), cov[f, f, None, None],
                means[f, None], np.diag(m.residual_var[columns]), m.residual_var[columns],
                m.intercepts[columns], m.thresholds[columns, : items.n_cuts],
                m.extras[columns, : items.n_extras],
            )  # fmt: skip
            integrator = Quadrature(items, 1)
            with np.errstate(all="ignore"):
                form = integrator.form(alone)
            if not cov[f, f] > 0 or (nodes := integrator.grid(form)) is None:
                raise FitError("These estimates are inadmissible, so they define no likelihood.")
            yield Scale(factor, g, columns, items, form, nodes, means[f], cov[f, f] ** 0.5)


def _subset(items: Items, columns: Ints) -> Items:
    kinds = [(items.names[j], items.n_categories[j], items.family_names[j]) for j in columns]
    return Items(*zip(*kinds, strict=True))


def _require_one_trait(items: Items, m: Matrices, columns: Ints) -> None:
    for what, entries in (
        ("loads on several factors", m.loadings[columns]),
        ("has a residual covariance within its factor", m.residual_cov[np.ix_(columns, columns)]),
    ):
        if len(several := np.flatnonzero(np.count_nonzero(entries, axis=1) > 1)):
            raise ModelError(
                f"This needs items that are independent given one factor, but "
                f"{items.names[several[0]]!r} {what}."
            )
