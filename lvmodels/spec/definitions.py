"""Defined parameters (`:=`), as functions of the table's rows."""

from collections.abc import Sequence

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.spec.expressions import evaluate
from lvmodels.spec.labels import Labels
from lvmodels.spec.parameter import Parameter
from lvmodels.spec.structure import Structure


class Definitions:
    """The `statements` that define parameters, and the `places` of the rows that they use."""

    def __init__(self, structure: Structure, table: Sequence[Parameter]) -> None:
        self.statements = list(structure.definitions.values())
        labels = Labels(structure, table)
        self._used = {name: i for s in self.statements for name, i in labels.used_by(s).items()}
        self.places = list(self._used.values())

    def __call__(self, inputs: Floats) -> Floats:
        """Definitions x cases, from the rows at `places` x cases."""
        known = dict(zip(self._used, inputs, strict=True))
        values = np.empty((len(self.statements), inputs.shape[1]))
        for statement, value in zip(self.statements, values, strict=True):
            value[:] = evaluate(statement.expression, known)
            known[statement.lhs] = value
        return values

    def with_errors(self, inputs: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Estimates, and standard errors by the delta method."""
        errors = np.sqrt(np.abs(covariance.diagonal()))
        steps = 1e-5 * errors + 1e-8 * np.abs(inputs) * (errors > 0)
        up, down = (self(inputs[:, None] + np.diag(step)) for step in (steps, -steps))
        slopes = np.divide(up - down, 2 * steps, out=np.zeros_like(up), where=steps != 0)
        variances = np.vecdot(slopes @ covariance, slopes)
        # What constraints hold constant has no error, however its terms round.
        variances[np.abs(variances) < 1e-12 * (np.abs(slopes) @ errors) ** 2] = 0.0
        return self(inputs[:, None])[:, 0], np.sqrt(variances)
