"""The highest of several maxima, which a likelihood can have if its items allow for guessing."""

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.scoring.evidence import Evidence

_SPACING = 0.25
_PLACES = _SPACING * np.arange(-24, 25)
_FAR = 12.0  # stands for the level that a likelihood approaches beyond the last place
_LEAST_GAIN = 1e-6
_MOST_ROUNDS = 10


def move_to_highest(evidence: Evidence, method: str, root: Floats, x: Floats, cov: Floats) -> None:
    """Replace modes and their covariances by higher ones, until no line through one shows any.

    Along each line, the best other peak is climbed and then compared.
    """
    lines, people = _lines(root), np.arange(len(x))
    heights = evidence.height(method, people, x)
    for _ in range(_MOST_ROUNDS if len(lines) > 1 else 1):
        before = heights.copy()
        for line in lines:
            rivalled, starts = _rival_peaks(evidence, method, people, x[people], line)
            if len(rivalled):
                rivals, rival_cov = evidence.climb(method, rivalled, starts)
                rival_heights = evidence.height(method, rivalled, rivals)
                wins = rival_heights > heights[rivalled] + _LEAST_GAIN
                for kept, rival in ((x, rivals), (cov, rival_cov), (heights, rival_heights)):
                    kept[rivalled[wins]] = rival[wins]
        people = np.flatnonzero(heights > before)
        if not len(people):
            break


def _lines(root: Floats) -> Floats:
    """Unit directions in x: each factor alone, and each with the others following it."""
    informed = root[: root.shape[1]]
    lines = np.vstack([np.linalg.inv(informed).T, informed])
    lines /= np.linalg.norm(lines, axis=1, keepdims=True)
    is_repeat = np.tril(np.abs(lines @ lines.T) > 0.99, -1).any(axis=1)
    return lines[~is_repeat]


def _rival_peaks(
    evidence: Evidence, method: str, people: Ints, x: Floats, line: Floats
) -> tuple[Ints, Floats]:
    """The people who have another peak on the line through their mode, and the highest of those."""
    places, here = np.r_[-_FAR, _PLACES, _FAR], x @ line
    origin = x - here[:, None] * line
    profile = np.array([evidence.rough_height(method, people, origin + t * line) for t in places])
    rises = np.diff(profile, axis=0, prepend=-np.inf, append=-np.inf) > 0
    is_elsewhere = np.abs(places[:, None] - here.clip(-_FAR, _FAR)) > _SPACING
    peaks = np.where(rises[:-1] & ~rises[1:] & is_elsewhere, profile, -np.inf)
    has_rival = np.isfinite(peaks).any(axis=0)
    return people[has_rival], (origin + places[peaks.argmax(axis=0), None] * line)[has_rival]
