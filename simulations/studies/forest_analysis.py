"""The quantities that the first paper reports for each simulation, and its values for them."""

from itertools import combinations, product

import pandas as pd

from simulations.studies.forests import CORRECTED, FOREST, NAIVE, OUR_FOREST, PARTIAL, TREE, TRUE

#: Table 3's methods, in its order.
TABLE_3 = (TRUE, FOREST, TREE, NAIVE)
PUBLISHED: dict[int, dict[str, float]] = {
    1: {
        f"correlation with the trait: {TRUE}": 0.830,
        f"correlation with the trait: {FOREST}": 0.816,
        f"correlation with the trait: {TREE}": 0.761,
        f"correlation with the trait: {NAIVE}": 0.728,
        f"distance to true subgroups: {FOREST}": 0.014,
        f"distance to true subgroups: {TREE}": 0.069,
        f"distance to true subgroups: {NAIVE}": 0.102,
        f"r with {TRUE}: {FOREST}": 0.986,
        f"r with {TRUE}: {TREE}": 0.922,
        f"r with {TRUE}: {NAIVE}": 0.899,
        f"r with {FOREST}: {TREE}": 0.950,
        f"r with {FOREST}: {NAIVE}": 0.936,
        f"r with {TREE}: {NAIVE}": 0.940,
        f"rmsea: {NAIVE}": 0.090,
        f"leaves: {TREE}": 16,
        f"leaves with RMSEA below .05: {TREE}": 2,
        f"relevant leaves: {FOREST}": 439,
        f"trees with a relevant leaf: {FOREST}": 425,
    },
    2: {
        f"% of data sets with no scores: {NAIVE}": 1,
        f"% of data sets with no scores: {TREE}": 4,
        f"% of data sets with over 10% unscored: {TREE}": 27,
        f"% of data sets with over 10% unscored: {PARTIAL}": 95,
        f"% of data sets with over 10% unscored: {FOREST}": 17,
        f"% of data sets with over 50% unscored: {PARTIAL}": 30,
        f"% of data sets with a correlation below .5: {TREE}": 6,
        f"% of data sets with a correlation below .5: {FOREST}": 0,
    },
    3: {
        f"trees that split: {FOREST}": 0,
        f"largest gap to naive: {FOREST}": 0,
    },
}


def unscored(table: pd.DataFrame) -> pd.Series:
    """The paper's nonconvergence rate: the share without a score, which is all if a fit fails."""
    return table["unscored"].fillna(1.0)


def quantities(table: pd.DataFrame, simulation: int) -> pd.DataFrame:
    """Data sets x quantities; the study's results are the columns' means."""
    share, accuracy = unscored(table), table["accuracy"]
    every_method = {
        "correlation with the trait": accuracy,
        "distance to true subgroups": table["distance"],
        "% of people unscored": 100 * share,
    }
    if simulation == 2:
        every_method |= {
            "% of data sets with no scores": 100 * (share == 1),
            "% of data sets with over 10% unscored": 100 * (share > 0.1),
            "% of data sets with over 50% unscored": 100 * (share > 0.5),
            "% of data sets with a correlation below .5": 100 * (accuracy < 0.5),
        }
    facts = table.reindex(columns=["fallback", "trees that split"])  # absent if all forests failed
    forests_only = {
        "% of people scored by fallback": 100 * facts["fallback"],
        "% of data sets with a split": 100 * facts["trees that split"].clip(upper=1),
    }
    wide = table.assign(**every_method, **forests_only).pivot(index="replication", columns="method")

    methods = table["method"].unique()
    wanted = [(quantity, method) for quantity in every_method for method in methods]
    wanted += [("% of people scored by fallback", OUR_FOREST), *_particular(simulation)]
    return pd.DataFrame(
        {f"{q}: {method}": wide.get((q, method)) for q, method in wanted if method in methods},
        wide.index,
        dtype=float,
    )


def _particular(simulation: int) -> list[tuple[str, str]]:
    """The quantities, each with its method, that only this simulation reports."""
    forests = (FOREST, OUR_FOREST)
    if simulation == 1:
        return [
            *((f"r with {a}", b) for a, b in combinations(TABLE_3, 2)),
            *((f"r with {other}", CORRECTED) for other in (TRUE, TREE, NAIVE)),
            ("rmsea", NAIVE),
            ("leaves", TREE),
            ("leaves with RMSEA below .05", TREE),
            *product(("relevant leaves", "trees with a relevant leaf"), (*forests, CORRECTED)),
        ]
    if simulation == 3:
        splitting = ("trees that split", "% of data sets with a split", "largest gap to naive")
        return list(product(splitting, forests))
    return []
