"""Newton's method with quasi-Newton steps in between, for objectives of any estimator."""

from collections.abc import Callable

import numpy as np

from lvmodels.arrays import Floats, kernel
from lvmodels.estimation.base import Point
from lvmodels.linalg import generalised_inverse, standardised

_RIDGE = 1e-9  # holds a parameter still when nothing in the sample informs it
_MOST_HALVINGS = 12


def maximise(
    evaluate: Callable[[Floats], Point], point: Point, tolerance: float, most_steps: int
) -> tuple[Point, bool]:
    """The best point found, and whether a further step would gain less than `tolerance`."""
    inverse, ridge, last_gain, renewed_at = None, _RIDGE, np.inf, 0
    for turn in range(most_steps):
        is_fresh = inverse is None
        if inverse is None:
            information = point.renewed_information() if turn else point.search_information()
            inverse, renewed_at = _positive_inverse(information, ridge), turn
        step = inverse @ point.gradient
        gain = float(step @ point.gradient) / 2
        if gain < tolerance:
            return point, True
        if point.runaway:
            break
        # Information costs more than a gradient: renew it only when far off and slow.
        if not is_fresh and gain > max(1.0, last_gain / 10) and turn - renewed_at >= point.patience:
            inverse = None
        elif moved := _line_search(evaluate, point, step, gain):
            _update_bfgs(inverse, moved.theta - point.theta, point.gradient - moved.gradient)
            point, ridge, last_gain = moved, max(ridge / 100, _RIDGE), gain
        elif is_fresh and (gain < 1e-4 or ridge > 1):
            return point, gain < 1e-4  # the objective's own rounding hides so small a gain
        else:  # a nearly singular information misleads even when fresh, so lean on the gradient
            inverse, ridge = None, max(100 * ridge, 1e-3) if is_fresh else ridge
    return point, False


def _line_search(
    evaluate: Callable[[Floats], Point], point: Point, step: Floats, gain: float
) -> Point | None:
    rounding = 1e-13 * abs(point.value)
    length = 1.0
    for _ in range(_MOST_HALVINGS):
        moved = evaluate(point.theta + length * step)
        if moved.value >= point.value + 0.02 * length * gain - rounding:
            return moved
        length /= 2
    return None


def _positive_inverse(information: Floats, ridge: float) -> Floats:
    """The inverse, with any negative curvature turned positive so that steps lead uphill."""
    ridged = information.copy()
    ridged.flat[:: len(ridged) + 1] *= 1 + ridge
    inverse, rank = generalised_inverse(ridged)
    if rank >= np.count_nonzero(ridged.diagonal()):
        return inverse
    scaled, scale = standardised(ridged)
    values, vectors = np.linalg.eigh(scaled)
    root = scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-4))
    return root @ root.T


@kernel
def _update_bfgs(inverse: Floats, step: Floats, drop: Floats) -> None:
    """Correct the inverse, in place, by how much the gradient dropped over a step."""
    bent, curvature, reach = np.zeros(len(step)), 0.0, 0.0
    for a in range(len(step)):
        for b in range(len(step)):
            bent[a] += inverse[a, b] * drop[b]
        curvature, reach = curvature + step[a] * drop[a], reach + bent[a] * drop[a]
    if curvature > 0:
        for a in range(len(step)):
            for b in range(len(step)):
                along = step[a] * step[b] * (1 + reach / curvature)
                inverse[a, b] += (along - step[a] * bent[b] - bent[a] * step[b]) / curvature
