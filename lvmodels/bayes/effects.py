"""What a user's tensors do to the model. Like `graphs`, this runs on PyTensor and NumPy alike."""

from typing import Any, NamedTuple

import numpy as np

from lvmodels.data.items import Items
from lvmodels.graphs.structure import factor_moments, implied_moments, site_form
from lvmodels.likelihood.propagation import BEYOND_OUTLIERS, Propagation
from lvmodels.spec.matrices import Matrices


class Effects(NamedTuple):
    """Means and shifts are added, SDs and slopes multiply, and None leaves the model alone."""

    person_trait_mean: Any = None  # people x factors
    person_trait_sd: Any = None
    person_item_shift: Any = None  # people x items
    person_item_slope: Any = None
    group_item_shift: Any = None  # groups x items
    group_item_slope: Any = None

    @property
    def given(self) -> dict[str, Any]:
        """Those that are not None, by name."""
        return {name: part for name, part in self._asdict().items() if part is not None}

    @property
    def is_personal(self) -> bool:
        """Whether people of one group can differ."""
        return any(name.startswith("person") for name in self.given)

    @property
    def has_personal_items(self) -> bool:
        """Whether an answer can mean something else for each person."""
        return any(name.startswith("person_item") for name in self.given)

    def of_people(self, rows: Any) -> Effects:
        """The effects on some of the people."""
        personal = {n: part[rows] for n, part in self.given.items() if n.startswith("person")}
        return self._replace(**personal)

    def on_group(self, m: Matrices, g: int | slice) -> Matrices:
        """A group's matrices, or those of several on a first axis, with its items moved."""
        if self.group_item_shift is not None:
            m = m._replace(intercepts=m.intercepts + self.group_item_shift[g])
        if self.group_item_slope is not None:
            m = m._replace(loadings=m.loadings * self.group_item_slope[g][..., None])
        return m

    def on_items(self, explained: Any) -> Any:
        """People x items: what the factors explain of each response, with the person's bias."""
        if self.person_item_slope is not None:
            explained = explained * self.person_item_slope
        return explained if self.person_item_shift is None else explained + self.person_item_shift

    def least_spread(self, xp: Any) -> Any:
        """A bound on how far the effects narrow what the factors explain."""
        least = 1.0
        for multiplier in (self.person_trait_sd, self.person_item_slope):
            if multiplier is not None:
                least = least * xp.minimum(abs(multiplier).min(), 1.0)
        return least


class Readings(NamedTuple):
    """Normal variables that read the factors. Once stacked, each part has a first axis of groups.

    They are `centre`, plus `levers` times the factors' disturbances, plus an independent rest.
    """

    centre: Any
    levers: Any
    disturbance_cov: Any
    rest_cov: Any

    @classmethod
    def of(cls, m: Matrices, reads: Any, rest_cov: Any, n_factors: int) -> Readings:
        """The variables `reads @ factors`."""
        total_effects = factor_moments(m._replace(factor_means=np.eye(n_factors)))[0]
        return cls(reads @ factor_moments(m)[0], reads @ total_effects, m.factor_cov, rest_cov)

    def shifts(self, effects: Effects, group: Any, stretch: Any = None) -> Any:
        """People x variables: how far their means lie from the centre; 0 if nobody's do.

        `stretch` multiplies, for each person and variable, the part that is due to the factors.
        """
        shifts = 0.0
        if effects.person_trait_mean is not None:
            shifts = (of_group(self.levers, group) * effects.person_trait_mean[:, None]).sum(-1)
        if stretch is None:
            return shifts
        return stretch * shifts + (stretch - 1) * of_group(self.centre, group)

    def covs(self, effects: Effects, group: Any, xp: Any, stretch: Any = None) -> tuple[Any, Any]:
        """The distinct covariance matrices, and which one each person has."""
        _, levers, inner, rest = self
        classes = group
        if effects.person_trait_sd is not None or stretch is not None:
            levers, inner, rest = (of_group(part, group) for part in (levers, inner, rest))
            classes = xp.arange(group.shape[0])
        if effects.person_trait_sd is not None:
            levers = levers * effects.person_trait_sd[:, None]
        if stretch is not None:
            levers = levers * stretch[..., None]
        half = (levers[..., None] * inner[:, None]).sum(2)  # far quicker than many small products
        return rest + (half[:, :, None] * levers[:, None]).sum(-1), classes


class Sites(NamedTuple):
    """The form for expectation propagation, and all that effects on people need beside it."""

    slopes: Any
    cuts: Any
    extras: Any
    correlations: Any
    unit: Any  # each item's predictor's, on the scale of its response
    explained_mean: Any  # of each item's response
    readings: Any  # the sites, as `Readings`

    @classmethod
    def of(cls, m: Matrices, sites: Propagation, least_spread: Any, xp: Any) -> Sites:
        """One group's. The residuals are split so as to suit its narrowest member."""
        of_factors, of_items, is_split = sites.of_factors, sites.of_items, sites.is_split
        split, noise = of_items * is_split, np.zeros(len(is_split))
        if is_split.any():
            narrowest = implied_moments(m._replace(factor_cov=m.factor_cov * least_spread**2))[1]
            noise = 0.5 * is_split / xp.linalg.inv(narrowest).diagonal()
        by_site = m._replace(residual_cov=split @ m.residual_cov @ split.T)
        identity = np.eye(sites.n_sites)
        slopes, cuts, correlations = site_form(by_site, of_factors, of_items, identity, noise)
        mean, cov = factor_moments(m)
        reads = of_factors + of_items @ m.loadings
        rest = by_site.residual_cov - identity * (split @ noise)
        sd = ((reads @ cov * reads).sum(axis=1) + rest.diagonal()) ** 0.5
        readings = Readings.of(m, reads / sd[:, None], rest / sd / sd[:, None], of_factors.shape[1])
        unit = (noise + (1.0 - is_split) * m.residual_var) ** 0.5
        return cls(slopes[:, 0], cuts, m.extras, correlations, unit, m.loadings @ mean, readings)

    def lines(self, sites: Propagation, effects: Effects, group: Any) -> tuple[Any, Any]:
        """People x items: the slope and the offset of each predictor, as a line in its site."""
        slopes, offsets = of_group(self.slopes, group), 0.0
        if effects.person_item_shift is not None:
            offsets = effects.person_item_shift
        if effects.person_item_slope is not None:
            change = (effects.person_item_slope - 1) * (1.0 - sites.is_split)
            slopes = slopes * (1 + change)
            offsets = offsets + change * of_group(self.explained_mean, group)
        offsets = offsets / of_group(self.unit, group)
        return slopes + 0 * offsets, offsets

    def information(self, sites: Propagation, effects: Effects) -> Any:
        """Groups x sites: about the most that anyone's answers say about each."""
        slopes = self.slopes
        if effects.person_item_slope is not None:
            slopes = slopes * abs(effects.person_item_slope).max(axis=0) ** (1.0 - sites.is_split)
        return (sites.items.most_information * slopes**2) @ np.eye(sites.n_sites)[sites.sites]

    def outliers(self, items: Items, values: Any, group: Any, xp: Any) -> Any:
        """Places on the sites that the nodes must reach, to cover the numeric answers."""
        if items.all_ordinal:
            return np.zeros(0)
        numeric = np.flatnonzero(~items.ordinal)
        zero, one = (of_group(self.cuts[:, numeric, k], group) for k in range(2))
        slopes = of_group(self.slopes[:, numeric], group)
        places = xp.nan_to_num((zero + (one - zero) * values[:, numeric]) / slopes)
        return xp.stack([places.min() - BEYOND_OUTLIERS, places.max() + BEYOND_OUTLIERS])


def site_stretch(sites: Propagation, effects: Effects) -> Any:
    """People x sites. A split item's site holds residual too, so its slope has to act there."""
    if effects.person_item_slope is None or not sites.is_split.any():
        return None
    return 1 + (effects.person_item_slope - 1) @ (sites.of_items * sites.is_split).T


def of_group(by_group: Any, group: Any) -> Any:
    """Each person's part; a single group's is left to broadcast."""
    shape = getattr(by_group, "type", by_group).shape
    return by_group if shape[0] == 1 else by_group[group]
