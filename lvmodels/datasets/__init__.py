"""Public data that come with the package. `CREDITS.md`, beside the files, has their licences."""

from importlib.resources import files

import pandas as pd

#: The bfi's five scales. Each starts with a positively keyed item, which sets its direction.
BFI_SCALES = {
    "agree": ["A2", "A3", "A4", "A5", "A1"],
    "conscientious": ["C1", "C2", "C3", "C4", "C5"],
    "extravert": ["E3", "E4", "E5", "E1", "E2"],
    "neurotic": ["N1", "N2", "N3", "N4", "N5"],
    "open": ["O1", "O2", "O3", "O4", "O5"],
}


def bfi() -> pd.DataFrame:
    """2,800 people's answers to 25 six-point personality items, with gender, education and age.

    From the SAPA project (Revelle, Wilt and Rosenthal, 2010). No item is reverse-scored.
    """
    return _load("bfi")


def holzinger_swineford() -> pd.DataFrame:
    """301 pupils' nine ability tests, school and age (Holzinger and Swineford, 1939)."""
    return _load("HolzingerSwineford1939")


def lsat7() -> pd.DataFrame:
    """1,000 people's results on five binary items (Bock and Lieberman, 1970)."""
    return _load("LSAT7")


def verbal_aggression() -> pd.DataFrame:
    """316 people's 24 binary answers, with gender and anger (De Boeck and Wilson, 2004)."""
    return _load("VerbalAggression")


def _load(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
