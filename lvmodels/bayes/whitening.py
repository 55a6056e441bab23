"""Sampling in coordinates in which the posterior is close to a standard normal.

NUTS then takes few steps from its first draw on, where it would spend most of its time in learning
the correlations. The map is linear, so a poor one costs steps and never changes the posterior.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import join_nonshared_inputs
from pytensor.graph import graph_replace
from scipy.optimize import minimize

from lvmodels.arrays import Floats

#: From a point, the log density and its gradient.
type Density = Callable[[Floats], Sequence[Any]]

WHITE = "lvmodels_white"
MOST_DIMENSIONS = 1500  # the map's cost grows with their square
_MOST_ITERATIONS, _STEP, _N_TRIALS = 400, 0.003, 4
_CLOSE = 0.1  # the mean squared error of a standard normal's gradient
_START_SDS = 2.0  # samplers start within 1 of the origin, and chains should start well apart


class Whitening(NamedTuple):
    """The model's unconstrained values are ``centre + root @ white``.

    It `is_close` if the posterior is then all but standard normal.
    """

    centre: Floats
    root: Floats
    is_close: bool = False


class Whitened:
    """The same posterior as a `model` of the one variable `WHITE`, from which the named follow."""

    def __init__(self, original: pm.Model, var_names: Sequence[str]) -> None:
        point, named = initial_point(original), [original[name] for name in var_names]
        outputs = [original.logp(), *original.replace_rvs_by_values(named)]
        outputs, joined = join_nonshared_inputs(point, outputs, original.value_vars)
        size = len(flat(point))
        self.centre = pytensor.shared(np.zeros(size), f"{WHITE}_centre", shape=(size,))
        self.root = pytensor.shared(np.eye(size), f"{WHITE}_root", shape=(size, size))
        with pm.Model(model=None, check_bounds=original.check_bounds) as self.model:
            for dim, labels in original.coords.items():
                self.model.add_coord(dim, labels, length=original.dim_lengths[dim])
            values = self.centre + self.root @ pm.Flat(WHITE, shape=size)
            replacements = {joined: joined.type.filter_variable(values)}
            logp, *variables = graph_replace(outputs, replacements, strict=False)
            pm.Potential(f"{WHITE}_logp", logp)
            for name, variable in zip(var_names, variables, strict=True):
                tensor = pt.as_tensor(variable, allow_xtensor_conversion=True)
                pm.Deterministic(name, tensor, dims=original.named_vars_to_dims.get(name))

    def adapt(self, density: Callable[[], Density], start: Floats) -> Whitening | None:
        """Whiten by the curvature at the mode, if that describes the posterior.

        `density` gives that of `model` as it then is. `start` has unconstrained values.
        """
        self._set(Whitening(0 * start, np.eye(len(start))))
        with np.errstate(all="ignore"):
            normal = laplace(density(), start)
        if normal is None:
            self.centre.set_value(start)
        else:
            self._set(normal._replace(root=_START_SDS * normal.root))
        return normal

    def _set(self, whitening: Whitening) -> None:
        self.centre.set_value(whitening.centre)
        self.root.set_value(np.ascontiguousarray(whitening.root))


def initial_point(model: pm.Model) -> dict[str, Floats]:
    """The model's own, which is quicker to evaluate than to compile."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"), np.errstate(all="ignore"):
        point = model.initial_point(0)
    return {value.name: point[value.name] for value in model.value_vars}


def flat(point: dict[str, Floats]) -> Floats:
    """A point as one vector."""
    return np.concatenate([np.ravel(part) for part in point.values()], dtype=float)


def laplace(density: Density, start: Floats) -> Whitening | None:
    """The normal approximation at the mode; None without one, or if it is far too wide.

    That is so where the mode lies in a funnel's neck or on a curved ridge, as in many hierarchies.
    """

    def cost(values: Floats) -> tuple[float, Floats]:
        logp, gradient = density(values)
        is_finite = np.isfinite(logp + gradient.sum())
        return (-float(logp), -gradient) if is_finite else (wall, 0 * values)

    wall = 2 * abs(float(density(start)[0])) + 1e3  # a line search backs off from it, unlike inf
    if not np.isfinite(wall):
        return None
    options = {"maxiter": _MOST_ITERATIONS, "ftol": 1e-8}
    mode = minimize(cost, start, jac=True, method="L-BFGS-B", options=options).x
    lowest, gradient = cost(mode)
    hessian = np.array([cost(mode + step)[1] - gradient for step in _STEP * np.eye(len(mode))])
    hessian = (hessian + hessian.T) / (2 * _STEP)
    if not (hessian.diagonal() > 0).all():
        return None
    scale = hessian.diagonal() ** -0.5
    values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
    if values[0] <= 0:
        return None
    # Of all roots this one turns the axes least, so that tuning can still rescale each parameter.
    root = scale[:, None] * (vectors / np.sqrt(values)) @ vectors.T
    trials = np.random.default_rng(0).normal(size=(_N_TRIALS, len(mode)))
    costs, gradients = zip(*(cost(mode + root @ trial) for trial in trials), strict=True)
    rise, remaining = np.mean(costs) - lowest, gradient @ root
    if not (rise < len(mode) + 2 and remaining @ remaining < len(mode)):  # a normal's rise is half
        return None
    error = np.mean((np.array(gradients) @ root - remaining - trials) ** 2)
    return Whitening(mode - root @ remaining, root, bool(error < _CLOSE))
