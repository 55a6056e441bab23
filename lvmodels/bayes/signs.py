"""Keeping every chain on the same one of a factor's two mirror-image solutions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from scipy.cluster.hierarchy import DisjointSet

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.spec.layout import Layout


class Anchored(Transform):
    """Holds each anchor loading to the sign of its start, and rescales all by `step`.

    PyMC would start the loadings around 0, between the mirror images, and a chain that chose the
    wrong side would stay there with its anchor pressed against 0. Such starts are replaced.
    """

    name = "anchored"
    ndim_supp = 0

    def __init__(self, start: Any, anchors: Any, step: Any) -> None:
        self.start, self.anchors = start, anchors
        self.step = step * pt.switch(anchors & (start < 0), -1, 1)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.step * pt.switch(self.anchors, pt.softplus(value), value)

    def forward(self, value: Any, *inputs: Any) -> Any:
        unusable = pt.eq(value, 0) | (self.anchors & (value / self.step < 0))
        steps = pt.switch(unusable, self.start, value) / self.step
        return pt.switch(self.anchors, steps + pt.log1mexp(-abs(steps)), steps)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(abs(self.step)) - pt.switch(self.anchors, pt.softplus(-value), 0.0)


def choose_signs(
    layout: Layout, start: Floats, unit: Floats, leaning: Floats
) -> tuple[Floats, Mask]:
    """Turn each reflectable factor the way its prior leans, and anchor its strongest loading.

    `unit` is each free parameter's natural size, and `leaning` its prior mean in prior SDs.
    """
    anchors = np.zeros(layout.n_free, bool)
    for loadings, flip in _reflections(layout):
        if leaning[loadings] @ (start / unit)[loadings] < 0:
            start = start * flip
        anchors[loadings[np.abs(start / unit)[loadings].argmax()]] = True
    return start, anchors


def _reflections(layout: Layout) -> Iterator[tuple[Ints, Floats]]:
    """The ways to turn a factor over without changing the fit: its loadings, and all signs."""
    probe = np.linspace(1, 2, layout.n_free)
    groups, origin = layout.all_matrices(probe), np.zeros(len(layout.factors))
    for f, factor in enumerate(layout.factors):
        rows = [r for r in layout.table if r.op == "=~" and r.lhs == factor and r.free >= 0]
        # Groups that share a loading can only turn together.
        tied = DisjointSet([*range(layout.n_groups), *(("loading", row.free) for row in rows)])
        for row in rows:
            tied.merge(row.group, ("loading", row.free))
        scale = np.where(np.arange(len(origin)) == f, -1.0, 1.0)
        for together in tied.subsets():
            turned = [
                m.rescaled(origin, scale, layout.items.ordinal) if g in together else m
                for g, m in enumerate(groups)
            ]
            theta = layout.project(turned)
            loadings = np.unique([row.free for row in rows if row.group in together])
            possible = np.allclose(layout.read(layout.all_matrices(theta)), layout.read(turned))
            if possible and len(loadings):
                yield loadings, np.sign(theta)
