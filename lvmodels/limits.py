"""The largest inputs accepted. Each is well above real use, and is refused before any work."""

from lvmodels.errors import LVError

SYNTAX_CHARACTERS = 100_000
ITEMS = 300
WLS_ITEMS = 120
MODERATED_ITEMS = 100
FACTORS = 30
CATEGORIES = 30
GROUPS = 200
TERMS = 100  # of a regression's covariates, with a dummy for each level
NOMINAL_LEVELS = 500


def enforce(count: int, limit: int, what: str, error: type[LVError], advice: str = "") -> None:
    """Refuse a count above its limit."""
    if count > limit:
        raise error(f"There are {count:,} {what}; the limit is {limit:,}. {advice}".strip())
