"""Putting the leaves' factors on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from forest import alignment
from forest.records import Leaf
from forest.settings import Settings
from lvmodels.arrays import Floats
from lvmodels.errors import ModelError
from lvmodels.estimation.quadrature import cell_table
from lvmodels.fit import Fit
from lvmodels.graphs.structure import factor_moments, implied_moments, standard_form
from lvmodels.scoring.evidence import information_and_skew
from lvmodels.scoring.priors import Normal, pooled
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices

_SUPPORTING = 0.8  # the share of leaves that must agree on an indicator for a link to rest on it
_TOLERATED = 0.03  # differences this small, in residual SDs, never count as disagreement


@dataclass(frozen=True)
class Link:
    """Leaf i's factors are (eta - shifts[i]) / scales[i] on the forest's scale.

    `table` has a row per factor and indicator: `method`, `agreement` and `supports`.
    """

    shifts: Floats
    scales: Floats
    table: pd.DataFrame

    def describe(self) -> list[str]:
        """By factor, what the link rests on and whether that is enough."""
        lines = []
        for (factor, method), rows in self.table.groupby(["factor", "method"], sort=False):
            names = ", ".join(rows.loc[rows["supports"], "indicator"]) or "no item"
            line = f"{factor}: {method}, resting on {names}."
            if not self.is_trusted(str(factor)):
                line += " Too few items agree between subgroups to trust comparisons across them."
            lines.append(line)
        return lines

    def is_trusted(self, factor: str) -> bool:
        """A robust link needs most indicators to agree, and chosen anchors must all agree."""
        rows = self.table[self.table["factor"] == factor]
        if (rows["method"] == "aligned").all():
            return bool(rows["supports"].mean() > 0.5)
        anchors = rows.loc[rows["supports"], "agreement"]
        return len(anchors) < 2 or bool((anchors >= _SUPPORTING).all())


def link(settings: Settings, root: Fit, leaves: Sequence[Leaf], sizes: Floats) -> Link:
    """Link every leaf that has estimates; `sizes` are the leaves' numbers of people."""
    layout, m = root.problem.layout, len(root.model.factors)
    shifts, scales = np.zeros((len(leaves), m)), np.ones((len(leaves), m))
    fitted = [i for i, leaf in enumerate(leaves) if leaf.fit.theta is not None]
    found = _Estimates(root, [leaves[i] for i in fitted], sizes[fitted])
    rows = []
    for f, factor in enumerate(layout.factors):
        names = found.indicators(f)
        method, steering = _method(settings, layout, f, names)
        agreement = np.ones(len(names))
        if fitted:
            own, reference = found.summaries(f, names)
            if method in ("aligned", "anchored"):
                shift, scale, agreement = alignment.align(
                    own, reference, found.weights, steering, method == "aligned"
                )
                found.move(f, shift, scale)
            else:
                units = [
                    marker_unit(layout, g[0])[f] if method == "marker" else 1.0
                    for g in found.groups
                ]
                agreement = alignment.agreement(
                    own,
                    -found.means[:, f] / found.sds[:, f],
                    np.array(units) / found.sds[:, f],
                    found.weights,
                )
                found.shifts[:, f], found.scales[:, f] = 0.0, units
        supports = agreement >= _SUPPORTING if method == "aligned" else steering
        rows += [(factor, *row, method) for row in zip(names, agreement, supports, strict=True)]
    shifts[fitted], scales[fitted] = found.shifts, found.scales
    return Link(
        shifts,
        scales,
        pd.DataFrame(rows, columns=["factor", "indicator", "agreement", "supports", "method"]),
    )


def marker_unit(layout: Layout, m: Matrices) -> Floats:
    """By factor, the SD of an ordinal marker's latent response: lavaan's delta unit."""
    variances, units = implied_moments(m)[1].diagonal(), np.ones(len(layout.factors))
    for (g, f), row in layout.unit_anchors.items():
        j = layout.position[row.rhs]
        if g == 0 and row.rhs in layout.items.names and layout.items.ordinal[j]:
            units[f] = np.sqrt(
                variances[j] + m.residual_var[j] * (layout.items.link_sd[j] ** 2 - 1)
            )
    return units


def marker_delta_scores(fit: Fit, data: pd.DataFrame | None = None) -> pd.DataFrame:
    """One model's scores as in the first paper: posterior modes on the marker's delta scale."""
    units = marker_unit(fit.problem.layout, fit.calibration.groups[0])
    return fit.scores(data, "map", "group") / np.repeat(units, 2)


def check_anchors(settings: Settings, layout: Layout) -> None:
    """Refuse anchors that could not link a factor, before any tree is grown."""
    for f, factor in enumerate(layout.factors[: layout.n_first_order]):
        if settings.anchors and not set(settings.anchors) & set(layout.indicators[f]):
            raise ModelError(f"anchors has no item of the factor {factor!r}; name one for each.")


def _method(settings: Settings, layout: Layout, f: int, names: list[str]) -> tuple[str, np.ndarray]:
    """How a factor is linked, and which of its indicators steer."""
    unit, origin = layout.unit_anchors.get((0, f)), layout.origin_anchors.get((0, f))
    if settings.scale == "marker":
        return "marker", np.isin(names, [unit.rhs if unit else ""])
    if (chosen := np.isin(names, settings.anchors)).any():
        return "anchored", chosen
    if origin and unit and layout.is_location(origin):
        return "the model's own anchor", np.isin(names, [origin.lhs, unit.rhs])
    return "aligned", np.ones(len(names), bool)


class _Estimates:
    """The leaves' matrices, and the linear summaries of them that alignment compares."""

    def __init__(self, root: Fit, leaves: Sequence[Leaf], sizes: Floats) -> None:
        self.layout = layout = root.problem.layout
        self.root, self.items = root.calibration.groups[0], layout.items
        self.whole = pooled(root.calibration.distributions, root.group_sizes)
        self.groups = [layout.all_matrices(np.asarray(leaf.fit.theta)) for leaf in leaves]
        self.sizes, self.weights = sizes, np.array([len(leaf.trees) for leaf in leaves], float)
        answers = [np.asarray(leaf.fit.answers) for leaf in leaves]
        self.answers = np.array([counts.sum(axis=0) for counts in answers])
        own = [
            pooled([Normal(*factor_moments(m)) for m in groups], counts.max(axis=1))
            for groups, counts in zip(self.groups, answers, strict=True)
        ]
        shape = len(leaves), len(layout.factors)
        self.means = np.reshape([normal.mean for normal in own], shape)
        self.sds = np.sqrt(np.reshape([normal.cov.diagonal() for normal in own], shape).clip(1e-12))
        self.shifts, self.scales = np.zeros(shape), np.ones(shape)

    def indicators(self, f: int) -> list[str]:
        """A factor's indicators that load on no other; failing that, all."""
        every = self.layout.indicators
        pure = [name for name in every[f] if sum(name in names for names in every) == 1]
        return pure or every[f]

    def summaries(self, f: int, names: list[str]) -> tuple[alignment.Indicators, Floats]:
        """The leaves' and root's loadings and locations, each on its own standardised factor."""
        at = [
            self.layout.position[name] + len(self.items.names) * (name in self.layout.factors)
            for name in names
        ]
        shares, noise = self._noise()
        values = [
            self._summary(
                groups[0],
                f,
                shares,
                self.means[i, f],
                self.sds[i, f],
                self.shifts[i],
                self.scales[i],
            )
            for i, groups in enumerate(self.groups)
        ]
        mean, sd = self.whole.mean[f], np.sqrt(self.whole.cov[f, f])
        reference = self._summary(
            self.root, f, shares, mean, sd, 0 * self.whole.mean, 1 + 0 * self.whole.mean
        )[:, at]
        own = np.stack(values, axis=1)[:, :, at]
        counts = np.hstack([self.answers, np.tile(self.sizes[:, None], len(self.whole.mean))])[
            :, at
        ]
        # An estimate's noise is its item's own, plus what it inherits from the factor's estimate.
        inherited = reference[0] ** 2 * np.array([[1.0], [0.25]])
        with np.errstate(divide="ignore"):
            variances = (1.5 * noise[at] + inherited)[:, None] / (counts * (own[0] != 0))
        return alignment.Indicators(own, variances + _TOLERATED**2 * noise[at]), reference

    def move(self, f: int, shift: Floats, scale: Floats) -> None:
        """Adopt an alignment of standardised factors, spread in all as the root's factor is."""
        means, sds = -shift / scale, 1 / np.abs(scale)
        people = self.weights * self.sizes
        centre = np.average(means, weights=people)
        spread = np.sqrt(np.average(sds**2 + (means - centre) ** 2, weights=people))
        stretch = np.sqrt(self.whole.cov[f, f]) / spread
        self.scales[:, f] = self.sds[:, f] * scale / stretch
        wanted = self.whole.mean[f] + (means - centre) * stretch
        self.shifts[:, f] = self.means[:, f] - wanted * self.scales[:, f]

    def _summary(
        self,
        m: Matrices,
        f: int,
        shares: Floats,
        mean: float,
        sd: float,
        shifts: Floats,
        scales: Floats,
    ) -> Floats:
        """2 x (items, then factors). Factors that are indicators have been linked already."""
        unit = np.where(self.items.ordinal, np.sqrt(np.abs(m.residual_var)), 1.0)
        loadings = np.concatenate([m.loadings[:, f] / unit, m.paths[:, f] / scales])
        locations = np.concatenate(
            [
                ((m.thresholds * shares).sum(axis=1) - m.intercepts) / unit,
                (shifts - m.factor_means) / scales,
            ]
        )
        return np.array([loadings * sd, locations - loadings * mean])

    def _noise(self) -> tuple[Floats, Floats]:
        """Each threshold's share in its item's location, and one answer's variance about it."""
        items, m = self.items, self.root
        spread = np.sqrt((m.loadings @ self.whole.cov * m.loadings).sum(axis=1).clip(0))
        as_one_factor = m._replace(
            loadings=spread[:, None], intercepts=m.intercepts + m.loadings @ self.whole.mean,
            residual_var=np.abs(m.residual_var).clip(1e-9),
        )  # fmt: skip
        slopes, cuts = standard_form(as_one_factor, np.zeros(1), np.eye(1))
        density = (
            np.exp(-0.5 * (cuts**2 / (items.link_sd[:, None] ** 2 + slopes**2)).clip(max=50))
            * items.has_cut
        )
        noise = np.abs(m.residual_var) + 0.05 * spread**2
        if items.ordinal.any():
            nodes = ndtri(np.linspace(0.025, 0.975, 20))[None]
            information = information_and_skew(items, cell_table(items, slopes, cuts, nodes))[0]
            noise = np.where(items.ordinal, 1 / information.mean(axis=1), noise)
        shares = density / np.maximum(density.sum(axis=1, keepdims=True), 1e-300)
        return shares, np.concatenate([noise, self.whole.cov.diagonal()])
