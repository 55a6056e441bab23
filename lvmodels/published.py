"""A calibration from a table of item parameters, such as a test's manual gives."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from lvmodels import limits
from lvmodels.arrays import Floats, Mask
from lvmodels.data.codebook import Codebook
from lvmodels.data.columns import plain
from lvmodels.data.items import Items
from lvmodels.errors import DataError, ModelError, require_choice
from lvmodels.families import FAMILIES, GRADED, Family
from lvmodels.scoring.calibration import Calibration
from lvmodels.spec.matrices import Matrices

type Categories = Sequence[Any] | Mapping[str, Sequence[Any]] | None
type Families = str | Mapping[str, str] | None


def from_item_parameters(
    table: pd.DataFrame,
    categories: Categories = None,
    *,
    family: Families = None,
    link: str = "logit",
    scaling: float = 1.0,
    factor: str = "theta",
) -> Calibration:
    """Items with known parameters, on one trait that is N(0, 1).

    Parameters
    ----------
    table
        A row per item, named by the index or a column `item`. The slope is `discrimination`, `a`
        or `a1`. Locations are `location` or `b`, numbered from 1 if there are several, and blank
        beyond an item's last; mirt's intercepts `d` may stand in for them. Partial credit items
        may have one location with Muraki's steps `d1`, `d2`, ..., which are subtracted from it.
        Guessing is `guessing`, `g` or `c`.
    categories
        The answers from low to high, for all items or by item. Binary items default to 0 and 1.
    family
        The type of all items or of some, as in `Model`; a column `family` does the same. Otherwise
        items are graded, or partial credit if they have mirt's `d0`. Whichever they are, binary
        items with guessing are three-parameter.
    link
        ``"logit"`` or ``"probit"``, for graded items.
    scaling
        The constant D that multiplies every slope: 1.7 for tables in the normal metric.
    factor
        The name of the scores' column.

    Examples
    --------
    >>> table = pd.DataFrame({"a": [1.2, 0.8], "b": [-0.5, 1.0]}, index=["q1", "q2"])
    >>> from_item_parameters(table).scores(data)
    """
    require_choice("link", link, ("logit", "probit"))
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise DataError("The item parameters must be a pandas DataFrame with a row per item.")
    if not 0 < scaling < np.inf:
        raise ModelError(f"scaling must be positive, not {scaling}.")
    table = table.set_index("item") if "item" in table else table
    table = table.rename(columns=lambda name: str(name).strip().lower())
    names = _item_names(table)
    table = _with_logit_guess(table)
    families = _families(table, family, link)
    slopes, cuts = _slopes_and_cuts(table, np.array(list(families.values())) == "gpcm")
    answers = {
        name: _answers(name, FAMILIES[families[name]], row, categories)
        for name, row in zip(names, cuts, strict=True)
    }
    codebook = Codebook(names, answers, link, None, [], [[]], families=families)
    p, items = len(names), codebook.items
    thresholds = np.where(items.has_cut, scaling * cuts[:, : items.n_cuts], 0.0)
    matrices = Matrices(
        loadings=scaling * slopes,
        paths=np.zeros((1, 1)),
        factor_cov=np.eye(1),
        factor_means=np.zeros(1),
        residual_cov=np.eye(p),
        residual_var=np.ones(p),
        intercepts=np.zeros(p),
        thresholds=thresholds,
        extras=_extras(table, items),
    )
    return Calibration(codebook, (factor,), [matrices], np.ones(1))


def _item_names(table: pd.DataFrame) -> list[str]:
    names = list(table.index)
    limits.enforce(len(names), limits.ITEMS, "items", DataError)
    if not all(isinstance(name, str) for name in names) or table.index.has_duplicates:
        raise DataError("Name each item once, in the table's index or in a column 'item'.")
    if "a2" in table or ("factor" in table and table["factor"].nunique() > 1):
        raise DataError("The table has several factors; give one factor's items at a time.")
    if (_column(table, "u") < 1).any() or (expit(_column(table, r"logit\(u\)")) < 1).any():
        raise DataError("The table has upper asymptotes below 1; 4PL items are unsupported.")
    scoring = _numbers(table, "ak")
    if (np.abs(scoring - np.arange(scoring.shape[1])) > 0).any():
        raise DataError("Columns ak0, ak1, ... are not 0, 1, ...; nominal items are unsupported.")
    return names


def _with_logit_guess(table: pd.DataFrame) -> pd.DataFrame:
    """Guessing as the model holds it, and blank where there is none: mirt prints 0 for that."""
    guess = _column(table, "guessing|g|c")
    guess = np.where(np.isnan(guess), expit(_column(table, r"logit_guess|logit\(g\)")), guess)
    if (bad := (guess < 0) | (guess >= 1)).any():
        raise DataError(
            f"Item {table.index[bad][0]!r} has guessing {guess[bad][0]:g}, which must be at least "
            "0 and below 1."
        )
    return table.assign(logit_guess=logit(np.where(guess > 0, guess, np.nan)))


def _families(table: pd.DataFrame, family: Families, link: str) -> dict[str, str]:
    if not isinstance(family, str | Mapping | None):
        raise ModelError("family must be one name, or a dict of names by item.")
    named = dict.fromkeys(table.index, family) if isinstance(family, str) else family or {}
    for item in named:
        require_choice("Each item in family", item, list(table.index))
    in_table = table["family"].dropna().to_dict() if "family" in table else {}
    has_d0, guesses = ~np.isnan(_column(table, "d0")), table["logit_guess"].notna()
    ordinal = [name for name, kind in FAMILIES.items() if kind.is_ordinal]
    families = {}
    for item, is_partial_credit in zip(table.index, has_d0, strict=True):
        name = named.get(item, in_table.get(item, "gpcm" if is_partial_credit else "graded"))
        require_choice("family", name, ["graded", *ordinal])
        name = GRADED[link] if name == "graded" else name
        if guesses[item] and "logit_guess" not in FAMILIES[name].extras:
            if FAMILIES[name].link != "logit":
                raise DataError(
                    f"Item {item!r} has guessing, which needs the logit link. For a table in the "
                    "normal metric, pass scaling=1.7."
                )
            name = "threepl"
        # Among three-parameter items, one that has no guessing is a two-parameter one.
        families[item] = "twopl" if name == "threepl" and guesses.any() > guesses[item] else name
    return families


def _extras(table: pd.DataFrame, items: Items) -> Floats:
    extras = np.zeros((len(table), items.n_extras))
    for name, members in items.members.items():
        for k, extra in enumerate(FAMILIES[name].extras):
            extras[members, k] = _column(table, extra)[members]
    if (blank := np.isnan(extras)).any():
        j, k = np.argwhere(blank)[0]
        family = items.families[j]
        lacking = list(family.readable(extras[j]))[k]
        raise DataError(f"Item {items.names[j]!r} is {family.title}, but has no {lacking}.")
    return extras


def _slopes_and_cuts(table: pd.DataFrame, is_partial_credit: Mask) -> tuple[Floats, Floats]:
    slopes, locations = _numbers(table, "discrimination|a"), _numbers(table, "location|b")
    intercepts = _numbers(table.drop(columns="d0", errors="ignore"), "d")
    # A table of mixed items has `b` for the binary ones beside `b1`, `b2`, ... for the others.
    locations, intercepts = _blanks_last(locations), _blanks_last(intercepts)
    has_steps = ~np.isnan(intercepts).all(axis=1, keepdims=True)
    if locations.shape[1] == 1 and has_steps.any() and is_partial_credit[has_steps[:, 0]].all():
        no_steps = np.where(np.arange(intercepts.shape[1]), np.nan, 0.0)
        locations = locations - np.where(has_steps, intercepts, no_steps)
        intercepts = intercepts[:, :0]
    if slopes.shape[1] != 1 or bool(locations.size) == bool(intercepts.size):
        raise DataError(
            "The table needs one slope (discrimination, a or a1) and either locations (location or "
            "b, numbered if several) or intercepts (d); b with steps d1, d2 needs family='gpcm'. "
            f"Its columns are {list(table.columns.drop('logit_guess'))}."
        )
    if (blank := np.isnan(slopes[:, 0])).any():
        raise DataError(f"Item {table.index[blank][0]!r} has no slope.")
    if locations.size:
        return slopes, slopes * locations
    # mirt's partial credit intercepts are each category's against the first.
    steps = np.diff(intercepts, prepend=np.nan_to_num(_column(table, "d0"))[:, None])
    return slopes, -np.where(is_partial_credit[:, None], steps, intercepts)


def _blanks_last(numbers: Floats) -> Floats:
    return np.take_along_axis(numbers, np.isnan(numbers).argsort(axis=1, kind="stable"), axis=1)


def _column(table: pd.DataFrame, names: str) -> Floats:
    """The first column that has one of these names; blank if none has."""
    named = _numbers(table.filter(regex=f"^(?:{names})$"), names)
    return named[:, 0] if named.size else np.full(len(table), np.nan)


def _numbers(table: pd.DataFrame, stems: str) -> Floats:
    """The columns named by a stem and perhaps a number, in that number's order."""
    matches = (re.fullmatch(rf"(?:{stems})[_ ]?(\d*)", name) for name in table.columns)
    given = table[[m[0] for m in sorted(filter(None, matches), key=lambda m: int(m[1] or 0))]]
    numbers = given.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(numbers) & given.notna().to_numpy(bool)).any():
        row, column = np.argwhere(bad)[0]
        raise DataError(
            f"Item {table.index[row]!r} has {given.columns[column]} = "
            f"{plain(given.iat[row, column])!r}, which is not a finite number."
        )
    return numbers


def _answers(item: str, family: Family, cuts: Floats, categories: Categories) -> list[Any]:
    cuts = cuts[~np.isnan(cuts)]
    if not 0 < len(cuts) < family.most_categories:
        raise DataError(
            f"Item {item!r} has {len(cuts)} locations, but a {family.title} item has at least 1 "
            f"and at most {family.most_categories - 1}."
        )
    if family.is_cumulative and (np.diff(cuts) <= 0).any():
        raise DataError(
            f"Item {item!r} needs locations that increase (decrease, if its slope is negative), or "
            "intercepts that decrease. If it is a partial credit item, pass family='gpcm'."
        )
    given = categories.get(item) if isinstance(categories, Mapping) else categories
    answers = [0, 1] if given is None else [plain(answer) for answer in given]
    if not len(answers) == len(set(answers)) == len(cuts) + 1:
        raise DataError(
            f"Item {item!r} has {len(cuts) + 1} categories. List its answers from low to high in "
            "categories=, for all items or as {item: answers}."
        )
    return answers
