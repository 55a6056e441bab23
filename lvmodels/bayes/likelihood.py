"""Each person's log-likelihood as a PyTensor graph, from the parts that maximum likelihood uses."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import vectorize_graph

from lvmodels.bayes import ops
from lvmodels.bayes.effects import Effects, Readings, Sites, of_group
from lvmodels.bayes.regressions import plain, plain_pattern
from lvmodels.bayes.sites import column_items, design, integrate
from lvmodels.data.items import FAR, Items
from lvmodels.families import FAMILIES
from lvmodels.graphs import structure
from lvmodels.likelihood.choice import covarying_items
from lvmodels.likelihood.grid import grid
from lvmodels.likelihood.propagation import Propagation
from lvmodels.scoring.residuals import as_factors
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices


class Likelihood:
    """The methods take people x items `values`, with NaN for no answer, and return a vector."""

    def __init__(self, layout: Layout, theta: Any, effects: Effects, group: Any) -> None:
        self.layout, self.items, self.effects, self.group = layout, layout.items, effects, group
        self.matrices = effects.on_group(
            plain(layout, stacked_matrices(layout, theta), pt), slice(None)
        )
        self.pattern = plain_pattern(layout)

    def closed_form(self, values: Any) -> Any:
        """For numeric items."""
        effects, group, n_factors = self.effects, self.group, len(self.pattern.paths)
        readings = Readings(
            *self._by_group(lambda m: Readings.of(m, m.loadings, m.residual_cov, n_factors))
        )
        means = of_group(self.matrices.intercepts + readings.centre, group)
        means += readings.shifts(effects, group, effects.person_item_slope)
        if effects.person_item_shift is not None:
            means += effects.person_item_shift
        covs, classes = readings.covs(effects, group, pt, effects.person_item_slope)
        patterns = ops.MissingPatterns()(values, classes)
        return ops.Normal()(values - means, covs, classes, *patterns)[0]

    def on_grid(self, values: Any, counts: tuple[int, ...]) -> Any:
        """For few factors, and people who share their group's parameters."""
        items, r = self.items, self.layout.n_first_order
        slopes, cuts = self._by_group(partial(structure.own_standard_form, n_dimensions=r))
        if counts:
            nodes, log_weights = grid(counts).nodes, grid(counts).log_weights
        else:
            precisions = 1 + (items.most_information[:, None] * slopes**2).sum(axis=1)
            nodes, log_weights = ops.NodesInBall()(precisions.max(axis=0))
        table = self._tables(sum(slopes[..., d, None] * nodes[d] for d in range(r)), cuts)
        first, places = ops.DistinctRows()(values, self.group)
        selected = design(items, values[first], self.group[first], pt)
        return ops.OnGrid()(table, *selected, log_weights)[0][places]

    def by_sites(self, values: Any, n_nodes: int) -> Any:
        """By expectation propagation, which is exact where there is one site."""
        effects, group, sites = self.effects, self.group, propagation(self.layout)
        # It only splits the residuals, on which the integral does not depend.
        least_spread = disconnected_grad(pt.as_tensor(effects.least_spread(pt)))

        def graph(m: Matrices) -> list[Any]:
            *parts, readings = Sites.of(m, sites, least_spread, pt)
            return [*parts, *readings]

        parts = self._by_group(graph)
        form = Sites._make([*parts[:-4], Readings(*parts[-4:])])
        places: Any = slice(None)
        if not effects.is_personal:
            first, places = ops.DistinctRows()(values, group)
            values, group = values[first], group[first]
        tables = partial(self._tables, cuts=form.cuts)
        on_sites = integrate(sites, form, effects, values, group, tables, pt, n_nodes)
        return on_sites.integral.loglik[places]

    def trait(self, latent: Any) -> Any:
        """People x factors, from the standard normal values of `latent_names`."""
        effects, k = self.effects, len(self.layout.factors)

        def graph(m: Matrices) -> list[Any]:
            root = pt.stack(structure.cholesky_columns(m.factor_cov, k), axis=1)
            return [root, *Readings.of(m, np.eye(k), m.factor_cov, k)[:2]]

        root, centre, levers = self._by_group(graph)
        disturbances = self._times(root, latent[:, :k])
        if effects.person_trait_sd is not None:
            disturbances *= effects.person_trait_sd
        if effects.person_trait_mean is not None:
            disturbances += effects.person_trait_mean
        return of_group(centre, self.group) + self._times(levers, disturbances)

    def given_trait(self, values: Any, trait: Any, latent: Any) -> Any:
        """With the factors sampled, as well as the shared part of any covarying residuals."""
        items, k = self.items, len(self.layout.factors)
        covarying, shape = covarying_items(self.layout.pattern), self.layout.pattern.loadings.shape

        def graph(m: Matrices) -> list[Any]:
            wide = as_factors(m, covarying, shape, pt)
            columns = structure.cholesky_columns(wide.factor_cov[k:, k:], len(covarying))
            root = [wide.loadings[:, k:] @ pt.stack(columns, axis=1)] if columns else []
            unit = wide.residual_var**0.5
            return [unit, (m.thresholds - m.intercepts[:, None]) / unit[:, None], *root]

        unit, cuts, *root = self._by_group(graph)
        explained = self.effects.on_items(self._times(self.matrices.loadings, trait))
        if root:
            explained += self._times(root[0], latent[:, k:])
        predictor = (explained / of_group(unit, self.group))[:, column_items(items)]
        rows, amounts = design(items, values, self.group, pt)
        table = self._table(rows.ravel().astype("int64"), predictor.ravel()[:, None], cuts)
        return (table.reshape(amounts.shape) * amounts).sum(axis=1)

    def _tables(self, predictors: Any, cuts: Any) -> Any:
        """The groups' tables one below the other, at groups x items x points of the predictors."""
        n_rows = self.layout.n_groups * len(self.items.row_item)
        return self._table(
            np.arange(n_rows), predictors[:, self.items.row_item].reshape((n_rows, -1)), cuts
        )

    def _table(self, cells: Any, predictor: Any, cuts: Any) -> Any:
        """The log-probabilities of some rows of the groups' tables, at rows x nodes predictors."""
        items, n_groups = self.items, self.layout.n_groups
        outer_cuts = np.tile([-FAR, FAR], (n_groups, 1))
        parts = cuts, *[self.matrices.extras] * bool(items.n_extras), outer_cuts
        pool = pt.concatenate([part.reshape((n_groups, -1)) for part in parts], axis=1)
        parameters = pool[:, items.row_parameters].reshape((-1, items.row_parameters.shape[1]))
        levels = pt.as_tensor(np.tile(items.row_level, n_groups).astype(float))
        cells, table = pt.as_tensor(cells), pt.zeros_like(predictor)
        for name, is_member in items.members.items():
            if len(items.members) == 1:
                return _logp(items, name, predictor, levels[cells], parameters[cells])
            (at,) = pt.as_tensor(np.tile(is_member[items.row_item], n_groups))[cells].nonzero()
            table = table[at].set(
                _logp(items, name, predictor[at], levels[cells[at]], parameters[cells[at]])
            )
        return table

    def _times(self, by_group: Any, vectors: Any) -> Any:
        """Each person's vector, multiplied by their group's matrix."""
        if self.layout.n_groups == 1:
            return vectors @ by_group[0].T
        return (by_group[self.group] * vectors[:, None]).sum(axis=-1)

    def _by_group(self, graph: Callable[[Matrices], Sequence[Any]]) -> list[Any]:
        """A graph's outputs for every group, stacked on a first axis."""
        n_groups = self.layout.n_groups
        if n_groups == 1:
            outputs = graph(Matrices(*(matrix[0] for matrix in self.matrices)))
            return [pt.as_tensor(output)[None] for output in outputs]
        one = Matrices(*(pt.tensor(shape=part.shape) for part in self.pattern))
        outputs = [pt.as_tensor(output) for output in graph(one)]
        stacks = vectorize_graph(outputs, dict(zip(one, self.matrices, strict=True)))
        return [
            stack if stack.ndim > output.ndim else pt.stack([stack] * n_groups)
            for stack, output in zip(stacks, outputs, strict=True)
        ]


def propagation(layout: Layout) -> Propagation:
    """The model's sites. The nodes are chosen here, so it need see no answers."""
    return Propagation(layout.items, plain_pattern(layout), np.empty((0, len(layout.items.names))))


def latent_names(layout: Layout) -> list[str]:
    """What is sampled for each person if the factors are not integrated out."""
    residuals = (f"{layout.items.names[j]} residual" for j in covarying_items(layout.pattern))
    return [*layout.factors, *residuals]


def _logp(items: Items, family: str, predictor: Any, answers: Any, parameters: Any) -> Any:
    """A family's graph of scalars, for rows x nodes predictors and each row's parameters."""
    arguments = [predictor, answers[:, None]]
    arguments += [parameters[:, k, None] for k in range(items.n_read[family])]
    scalars = {pt.dscalar(): argument for argument in arguments}
    return vectorize_graph(FAMILIES[family].logp(*scalars), scalars)


def stacked_matrices(layout: Layout, theta: Any) -> Matrices:
    """The groups' matrices on a first axis."""
    # Every entry of every matrix is given a place in one pool: theta, then the constants.
    fixed = np.array([placement.fixed for placement in layout.placements])
    constants, sources = np.unique(fixed, return_inverse=True)
    sources = sources + layout.n_free
    for of_one_group, placement in zip(sources, layout.placements, strict=True):
        of_one_group[placement.slots] = placement.sources
    pool = pt.concatenate([theta, constants])
    # A matrix without free entries stays a constant, which PyTensor folds away.
    stacks = [np.array(parts) for parts in zip(*map(layout.unflatten, sources), strict=True)]
    return Matrices._make(
        pool[s] if (s < layout.n_free).any() else pt.as_tensor(constants[s - layout.n_free])
        for s in stacks
    )
