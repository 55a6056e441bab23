"""Item response models with one trait, by their usual names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from lvmodels.errors import ModelError
from lvmodels.model import Model
from lvmodels.spec.tokens import quote


def grm(items: Sequence[str], **options: Any) -> Model:
    """Samejima's graded response model: one factor "theta" ~ N(0, 1) and a logit link.

    With ``group=``, items are invariant. ``equal_slopes=True`` gives all items one slope. Other
    options are those of `Model`.
    """
    if isinstance(items, str):
        raise ModelError("items must be a list of column names.")
    if repeated := [item for item, count in Counter(items).items() if count > 1]:
        raise ModelError(f"items lists {repeated[0]!r} more than once.")
    label = "slope*" if options.pop("equal_slopes", False) else ""
    syntax = "theta =~ " + " + ".join(label + quote(str(item)) for item in items)
    defaults: dict[str, Any] = {"ordered": True, "link": "logit", "std_lv": True}
    return Model(syntax, **defaults | options)


def twopl(items: Sequence[str], **options: Any) -> Model:
    """The two-parameter logistic model, which is `grm` on binary items."""
    return grm(items, binary=True, **options)


def gpcm(items: Sequence[str], **options: Any) -> Model:
    """Muraki's generalized partial credit model, with the options of `grm`.

    ``equal_slopes=True`` gives Masters's partial credit model.
    """
    return _logistic("gpcm", items, **options)


def threepl(items: Sequence[str], **options: Any) -> Model:
    """The three-parameter logistic model for right or wrong answers, with the options of `grm`.

    Each item's guessing has the prior N(-1.4, 1) on the logit scale, which
    ``fit(data, priors={"logit_guess": (mean, sd)})`` replaces.
    """
    return _logistic("threepl", items, **options)


def _logistic(name: str, items: Sequence[str], family: Any = None, **options: Any) -> Model:
    """`grm` with items of the named family, but for those that `family` gives another."""
    if options.get("link", "logit") != "logit":
        raise ModelError(f"lv.{name} has a logit link, not {options['link']!r}.")
    if not isinstance(family, Mapping | None):
        raise ModelError(f"lv.{name} takes family= only for exceptions, as {{item: type}}.")
    families = dict.fromkeys(map(str, items), name) | dict(family) if family else name
    return grm(items, family=families, **options)
