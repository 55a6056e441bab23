"""Item types. Each is one file, and one entry here."""

from lvmodels.families.base import Family
from lvmodels.families.graded import Graded
from lvmodels.families.guessing import Guessing
from lvmodels.families.normal import Normal
from lvmodels.families.partial_credit import PartialCredit

FAMILIES: dict[str, Family] = {
    "normal": Normal(),
    "probit": Graded("probit"),
    "grm": Graded("logit"),
    "twopl": Graded("logit", most_categories=2),
    "gpcm": PartialCredit(),
    "threepl": Guessing(),
}
#: The graded family that each link stands for.
GRADED = {"probit": "probit", "logit": "grm"}
#: The names that stand beside t1, t2 and so on in a formula such as `x | -1.4*logit_guess`.
EXTRAS = {name for family in FAMILIES.values() for name in family.extras}
