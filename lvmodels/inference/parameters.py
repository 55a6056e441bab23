"""The table of estimates, with their tests and intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.sparse import csr_array

from lvmodels.arrays import Floats, Mask
from lvmodels.inference.standardised import standardised
from lvmodels.problem import Problem
from lvmodels.spec.definitions import Definitions
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.structure import Structure

_DENSE_ROWS = 300
_Z_95 = special.ndtri(0.975)
_ROUNDING = 1e-10  # a standardised error this small is that of a constant, such as a variance of 1


class _Estimates(NamedTuple):
    """Each row's value and error, and for rows that definitions use, their free-vector slopes."""

    values: Floats
    errors: Floats
    slopes: Floats


def parameter_estimates(
    structure: Structure, problem: Problem, groups: Sequence[Matrices], covariance: Floats
) -> pd.DataFrame:
    """A row per parameter and group, and then per definition. A constant's standard error is 0."""
    definitions = Definitions(structure, problem.layout.table)
    columns = row_labels(problem, definitions)
    undetermined, covariance = np.isnan(covariance.diagonal()), np.nan_to_num(covariance)
    with np.errstate(all="ignore"):  # a negative variance has no root
        both = _estimates(problem.layout, groups, covariance, undetermined, definitions.places)
        for name, prefix, (values, errors, slopes) in zip(
            ("est", "std"), ("", "std_"), both, strict=True
        ):
            if definitions.statements:
                inputs = values[definitions.places]
                slopes[slopes[:, undetermined].any(axis=1)] = np.nan
                defined = definitions.with_errors(inputs, slopes @ covariance @ slopes.T)
                values, errors = np.hstack([(values, errors), defined])
            z = np.where(errors > 0, values / errors, np.nan)
            columns |= {
                name: values,
                f"{prefix}se": errors,
                f"{prefix}z": z,
                f"{prefix}pvalue": 2 * special.ndtr(-np.abs(z)),
                f"{prefix}lower": values - _Z_95 * errors,
                f"{prefix}upper": values + _Z_95 * errors,
            }
    return pd.DataFrame(columns)


def row_labels(problem: Problem, definitions: Definitions) -> dict[str, object]:
    """The columns that say what each row is. Whatever is estimated counts as `free`."""
    table, labels = problem.layout.table, problem.codebook.group_labels or [None]
    rows = [(*row.key, labels[row.group], row.label, row.value is None) for row in table]
    rows += [(s.lhs, s.op, s.rhs, None, s.lhs, True) for s in definitions.statements]
    names = ("lhs", "op", "rhs", "group", "label", "free")
    columns: dict[str, object] = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    if definitions.statements:  # or their lack of a group would turn the labels 1 and 2 into floats
        columns["group"] = pd.Series(columns["group"], dtype=object)
    return columns


def _estimates(
    layout: Layout,
    groups: Sequence[Matrices],
    covariance: Floats,
    undetermined: Mask,
    used: list[int],
) -> tuple[_Estimates, _Estimates]:
    """The estimates as they are, and standardised."""
    n_rows = len(layout.table)
    raw, standard = (
        _Estimates(np.zeros(n_rows), np.zeros(n_rows), np.zeros((len(used), layout.n_free)))
        for _ in range(2)
    )
    raw.values[:] = layout.read(groups)
    group_of = np.array([row.group for row in layout.table])
    for g, matrices in enumerate(groups):
        at, columns = np.flatnonzero(group_of == g), layout.placements[g].columns
        rows, block = [layout.table[i] for i in at], covariance[np.ix_(columns, columns)]
        by_free = layout.slopes(rows, columns)
        standard.values[at], in_sds = standardised(layout, rows, matrices, raw.values[at], by_free)
        wanted = np.flatnonzero(group_of[used] == g)
        among_rows = at.searchsorted(np.take(used, wanted))
        for estimates, slopes in ((raw, by_free), (standard, in_sds)):
            variances = np.vecdot(_product(slopes, block), slopes)
            estimates.errors[at] = np.sqrt(np.where(slopes.any(axis=1), variances, 0.0))
            estimates.errors[at[slopes[:, undetermined[columns]].any(axis=1)]] = np.nan
            estimates.slopes[wanted[:, None], columns] = slopes[among_rows]
    standard.errors[standard.errors < _ROUNDING] = 0.0
    return raw, standard


def _product(mostly_zero: Floats, other: Floats) -> Floats:
    """A sparse matrix repays its making only if it is large."""
    return (csr_array(mostly_zero) if len(mostly_zero) > _DENSE_ROWS else mostly_zero) @ other
