"""Answers' log-probabilities and their derivatives, whatever the items' families."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np

from lvmodels import symbolic as pt
from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.families import FAMILIES
from lvmodels.graphs.functions import ScalarFunction

_ALL = slice(None)


class Cells:
    """Table rows at values of their items' linear predictors.

    `rows` says which row each cell is, and `parameters` has what those rows read on its first axis.
    Both broadcast against `predictor`. Derivatives are in the predictor, then in each parameter.
    """

    def __init__(self, items: Items, rows: Ints, predictor: Floats, parameters: Floats) -> None:
        self.items, self.rows, self.shape = items, rows, predictor.shape
        arguments = np.empty((2 + len(parameters), *self.shape))
        arguments[0], arguments[1], arguments[2:] = items.row_level[rows], predictor, parameters
        self._arguments = arguments.reshape(len(arguments), -1)

    @classmethod
    def table(cls, items: Items, predictor: Floats, pool: Floats) -> Cells:
        """Every row, for an items x nodes predictor and a `parameter_pool`."""
        rows = np.arange(len(items.row_item))[:, None]
        parameters = pool.take(items.row_parameters.T[:, :, None])
        return cls(items, rows, predictor.take(items.row_item, axis=0), parameters)

    @classmethod
    def of_answers(cls, items: Items, values: Floats, predictor: Floats, pool: Floats) -> Cells:
        """People x items: the cells of `answer_rows`."""
        return cls.at_rows(items, answer_rows(items, values), predictor, pool)

    @classmethod
    def at_rows(cls, items: Items, rows: Ints, predictor: Floats, pool: Floats) -> Cells:
        """Any rows, each at its own value of the predictor."""
        return cls(items, rows, predictor, pool.take(items.row_parameters.T).take(rows, axis=1))

    @property
    def logp(self) -> Floats:
        """The log-probabilities. Unless `with_derivatives` came first, nothing else is computed."""
        return self._all[0] if "_all" in vars(self) else self._logp_only

    def with_derivatives(self) -> Cells:
        """Compute the derivatives along with the log-probabilities."""
        _ = self._all
        return self

    @property
    def gradient(self) -> Floats:
        """The first derivatives, on a new first axis."""
        return self._all[1 : len(self._arguments)]

    @property
    def slope(self) -> Floats:
        """The first derivative in the predictor."""
        return self._all[1]

    @property
    def curvature(self) -> Floats:
        """The second derivative in the predictor."""
        return self.hessian_row(0)[0]

    def hessian_row(self, argument: int) -> Floats:
        """How the gradient moves with the predictor (0) or a parameter."""
        outputs = self._derivatives(argument) if argument else self._all
        return outputs[len(self._arguments) :]

    @cached_property
    def _all(self) -> Floats:
        return self._derivatives(0)

    @cached_property
    def _logp_only(self) -> Floats:
        logp = np.empty(self._arguments.shape[1])
        for family, cells in self._by_family():
            n_read, inputs = self._inputs(family, cells)
            (logp[cells],) = _compiled(family, n_read, derivatives=False)(inputs)
        return logp.reshape(self.shape)

    def _derivatives(self, argument: int) -> Floats:
        """The log-probability, the gradient and one row of the Hessian, stacked."""
        n_varying, n_cells = len(self._arguments) - 1, self._arguments.shape[1]
        direction = np.zeros(n_varying)
        direction[argument] = 1.0
        family, *others = self.items.members
        if not others and self.items.n_read[family] == n_varying - 1:  # nothing to put in place
            outputs = _compiled(family, n_varying - 1, derivatives=True)(self._arguments, direction)
            return outputs.reshape(len(outputs), *self.shape)
        stacked = np.zeros((1 + 2 * n_varying, n_cells))
        for family, cells in self._by_family():
            n_read, inputs = self._inputs(family, cells)
            outputs = _compiled(family, n_read, derivatives=True)(inputs, direction)
            places = *range(2 + n_read), *range(1 + n_varying, 2 + n_varying + n_read)
            for place, output in zip(places, outputs, strict=True):
                stacked[place, cells] = output
        return stacked.reshape(len(stacked), *self.shape)

    def _inputs(self, family: str, cells: Any) -> tuple[int, Floats]:
        """How many parameters a family takes, and its cells' answers, predictors and those."""
        n_read = self.items.n_read[family]
        return n_read, np.ascontiguousarray(self._arguments[: 2 + n_read, cells])

    def _by_family(self) -> Iterator[tuple[str, Any]]:
        members = self.items.members
        for family, is_member in members.items():
            if len(members) == 1:
                yield family, _ALL
            else:
                belongs = np.broadcast_to(is_member[self.items.row_item[self.rows]], self.shape)
                yield family, np.flatnonzero(belongs)


def answer_rows(items: Items, values: Floats) -> Ints:
    """People x items: each ordinal answer's table row. Any other gets its item's first row."""
    return items.first_row + np.fmax(values * items.ordinal, 0.0).astype(np.intp)


def information_and_skew(table: Cells) -> tuple[Floats, Floats]:
    """Items x nodes: the sums over categories of P'^2 / P and P' P'' / P; 1 and 0 if numeric."""
    items, slope = table.items, table.slope
    chance = np.exp(np.where(items.ordinal[items.row_item, None], table.logp, -np.inf))
    information = np.add.reduceat(chance * slope**2, items.first_row)
    skew = np.add.reduceat(chance * slope * (table.curvature + slope**2), items.first_row)
    return information + ~items.ordinal[:, None], skew


@cache
def _compiled(family: str, n_read: int, derivatives: bool) -> ScalarFunction:
    return ScalarFunction(_graph, FAMILIES[family].logp, n_read, derivatives)


def _graph(logp: Callable[..., Any], n_read: int, derivatives: bool) -> tuple[list, list, list]:
    """A family's graph, with its gradient and its Hessian along a direction."""
    answer = pt.dscalar()
    predictor, *parameters = varying = [pt.dscalar() for _ in range(1 + n_read)]
    outputs, direction = [logp(predictor, answer, *parameters)], []
    if derivatives:
        gradient, direction = pt.grad(outputs[0], varying), [pt.dscalar() for _ in varying]
        moved = sum(part * step for part, step in zip(gradient, direction, strict=True))
        outputs += gradient + pt.grad(moved, varying)
    return [answer, *varying], direction, outputs
