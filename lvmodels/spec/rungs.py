"""The rungs of measurement invariance as syntax, identified as by Wu and Estabrook (2016).

An ordinal item's latent response has no origin or unit of its own, so its intercept is 0 and its
residual variance 1. Equal thresholds carry both over from the reference group or first wave. That
frees them elsewhere, and later rungs test them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from lvmodels.data.codebook import Codebook
from lvmodels.errors import DataError, ModelError
from lvmodels.families import FAMILIES
from lvmodels.spec.defaults import Defaults
from lvmodels.spec.invariance import Invariance, parameter_class
from lvmodels.spec.structure import Key, Structure
from lvmodels.spec.tokens import quote

RUNGS = {
    "configural": (),
    "thresholds": ("thresholds",),
    "metric": ("thresholds", "loadings"),
    "scalar": ("thresholds", "loadings", "intercepts"),
    "strict": ("thresholds", "loadings", "intercepts", "residuals"),
}


class GroupRung(NamedTuple):
    """The lines to add to a model's syntax, its `group_equal`, and more for its `group_partial`."""

    lines: list[str]
    equal: list[str]
    partial: list[str]


def across_groups(
    rung: str, structure: Structure, codebook: Codebook, partial: Sequence[str]
) -> GroupRung:
    """What holds the rung's parameters equal in all groups."""
    held = {item: _held(rung, codebook, item) for item in structure.items}
    held |= dict.fromkeys(structure.outcomes, ())  # they measure nothing
    equal = [kind for kind in RUNGS[rung] if any(kind in kinds for kinds in held.values())]
    waiting = list(structure.outcomes)
    for item in (name for name in codebook.categories if name not in structure.outcomes):
        for key in (*_thresholds(codebook, item), *_loadings(structure, item)):
            if parameter_class(key, structure) in {*equal} - {*held[item]}:
                waiting.append(_line(key))
    invariance = Invariance.of(structure, equal, [*partial, *waiting])
    modifiers: dict[Key, str] = {}
    for item in codebook.categories:
        first = next(g for g, unasked in enumerate(codebook.unasked) if item not in unasked)
        n_equal = sum(invariance.ties(key, "thresholds") for key in _thresholds(codebook, item))
        has_slope = all(invariance.ties(key, "loadings") for key in _loadings(structure, item))
        for key, value in _released(codebook, item, n_equal, has_slope).items():
            if not invariance.ties(key, parameter_class(key, structure)):
                values = (value if g == first else "NA" for g in range(codebook.n_groups))
                modifiers[key] = f"c({', '.join(values)})"
    if "thresholds" in equal and "intercepts" not in equal:
        modifiers |= {(factor, "~1", ""): "0" for factor in structure.factors}
    lines = [_line(key, m) for key, m in modifiers.items() if key not in structure.statements]
    extras = (name for family in codebook.items.families for name in family.extras)
    return GroupRung(lines, [*equal, *dict.fromkeys(extras)], waiting)


def across_waves(
    rung: str,
    structure: Structure,
    codebook: Codebook,
    waves: Sequence[str],
    partial: Sequence[str],
) -> Iterator[str]:
    """The lines that hold the rung's parameters equal in factors that are one trait over time.

    Items correspond by their places. `partial` frees a parameter or item from the other waves'.
    """
    invariance = Invariance.of(structure, (), partial)
    for key in invariance.partial - {*Defaults(structure, codebook, invariance, False).keys()}:
        raise ModelError(f"partial has '{_line(key)}', which is not a parameter of this model.")
    unit_from, origin_from = set[str](), set[str]()  # the waves that an equal item joins to others
    for items in zip(*(structure.indicators[factor] for factor in waves), strict=True):
        yield from (_line((a, "~~", b)) for a, b in combinations(items, 2))
        labels = _labels(rung, structure, codebook, dict(zip(items, waves, strict=True)))
        labels = {key: label for key, label in labels.items() if not invariance.frees(key)}
        uses = Counter(labels.values())
        tied = {key: label for key, label in labels.items() if uses[label] > 1}
        modifiers = [(key, quote(label)) for key, label in tied.items() if _is_free(key, codebook)]
        is_first = True
        for item, factor in zip(items, waves, strict=True):
            loading = (factor, "=~", item)
            n_equal = sum(key in tied for key in _thresholds(codebook, item))
            if not is_first:
                released = _released(codebook, item, n_equal, loading in tied)
                modifiers += [(key, "NA") for key in released if key not in tied]
            is_first &= not n_equal
            if loading in tied:
                unit_from.add(factor)
            if (item, "~1", "") in tied and (n_equal or item not in codebook.categories):
                origin_from.add(factor)
        yield from (_line(_unlabelled(key, structure), m) for key, m in modifiers)
    # The first wave that shares items sets the scale for the rest.
    for factor in [wave for wave in waves if wave in unit_from][1:]:
        yield _line((factor, "=~", structure.indicators[factor][0]), "NA")
        yield _line((factor, "~~", factor), "NA")
    for factor in [wave for wave in waves if wave in origin_from][1:]:
        yield _line((factor, "~1", ""), "NA")


def _held(rung: str, codebook: Codebook, item: str) -> Sequence[str]:
    """The kinds of an item's parameters that the rung holds equal."""
    kinds, is_scalar = RUNGS[rung], "intercepts" in RUNGS[rung]
    if item not in codebook.categories:
        return [kind for kind in kinds if kind != "thresholds"]
    if not FAMILIES[codebook.family(item)].is_cumulative:  # its thresholds are its intercepts
        return RUNGS["scalar"] if is_scalar else [kind for kind in kinds if kind == "loadings"]
    # One threshold cannot carry both origin and unit, so nothing less than this restricts it.
    return kinds if is_scalar or len(codebook.categories[item]) > 2 else ()


def _released(codebook: Codebook, item: str, n_equal: int, has_equal_slope: bool) -> dict[Key, str]:
    """What so many equal thresholds identify, with its value in the reference."""
    if not (n_equal and FAMILIES[codebook.family(item)].is_cumulative):
        return {}
    unit = {(item, "~~", item): "1"} if n_equal > 1 or has_equal_slope else {}
    return {(item, "~1", ""): "0"} | unit


def _labels(
    rung: str, structure: Structure, codebook: Codebook, factor_of: dict[str, str]
) -> dict[Key, str]:
    """A label for each parameter that the rung holds, the same in all waves of one item."""
    _require_one_format(codebook, list(factor_of))
    name, labels = next(iter(factor_of)), dict[Key, str]()
    fullest = max(factor_of, key=lambda item: len(codebook.categories.get(item, ())))
    steps = list(pairwise(codebook.categories.get(fullest, ())))
    for item, factor in factor_of.items():
        words = {(factor, "=~", item): "loading", (item, "~1", ""): "intercept"}
        words[item, "~~", item] = "residual"
        # A wave that misses a category shares the thresholds between the same two answers.
        for k, step in enumerate(pairwise(codebook.categories.get(item, ())), 1):
            if step in steps:
                words[item, "|", f"t{k}"] = f"t{steps.index(step) + 1}"
        held = _held(rung, codebook, fullest)
        labels |= {
            key: f"{name}.{word}"
            for key, word in words.items()
            if parameter_class(key, structure) in held
        }
    return labels


def _require_one_format(codebook: Codebook, items: Sequence[str]) -> None:
    for a, b in combinations(items, 2):
        if codebook.family(a) != codebook.family(b):
            raise ModelError(f"{a!r} and {b!r} are one item in two waves, so they need one type.")
    answers = {item: codebook.categories.get(item, []) for item in items}
    fullest = max(items, key=lambda item: len(answers[item]))
    for item in items:
        if [answer for answer in answers[fullest] if answer in answers[item]] != answers[item]:
            raise DataError(
                f"{fullest!r} and {item!r} are one item in two waves, but have the answers "
                f"{answers[fullest]} and {answers[item]}. Code them alike, or merge rare ones."
            )


def _is_free(key: Key, codebook: Codebook) -> bool:
    """An ordinal item's intercept and residual variance are equal by staying fixed."""
    return key[1] in ("=~", "|") or key[0] not in codebook.categories


def _unlabelled(key: Key, structure: Structure) -> Key:
    statement = structure.statements.get(key)
    if statement and any(isinstance(m, str) for values in statement.modifiers for m in values):
        raise ModelError(f"Take the label off '{statement}': the ladder labels it across waves.")
    return key


def _thresholds(codebook: Codebook, item: str) -> list[Key]:
    return [(item, "|", f"t{k}") for k in range(1, len(codebook.categories.get(item, ())))]


def _loadings(structure: Structure, item: str) -> list[Key]:
    return [(f, "=~", item) for f, listed in structure.indicators.items() if item in listed]


def _line(key: Key, modifier: str = "") -> str:
    lhs, op, rhs = key
    term = f"{modifier}*" * bool(modifier) + (quote(rhs) if rhs else "1")
    return f"{quote(lhs)} {op.removesuffix('1')} {term}"
