"""`lvmodels benchmark`."""

import os
import platform
from pathlib import Path
from typing import Literal


def benchmark(
    suite: Literal[
        "peers", "sampling", "scale", "limits", "features", "tables", "startup"
    ] = "peers",
    *,
    only: str = "",
    published_trees: int = 10_000,
    seed: int = 1,
    seeds: int = 1,
    slow_peers: Literal["once", "always", "never"] = "once",
    out: Path | None = None,
) -> None:
    """Time lvmodels through its public interface, with a warm cache.

    Parameters
    ----------
    suite
        `peers`: each estimator, scorer and forest beside the peers that are installed. `sampling`:
        against a hand-written PyMC model. `scale`: more cores, people, trees and covariates.
        `features`: everything else, on a small and a large input. `startup`: cold and warm waits.
        `tables`: MLR, modification indices, omega and plausible values beside R's. `limits`: each
        limit in full and at a tenth, under a cap on memory.
    only
        Run only the jobs whose title contains this; for `peers` and `limits`, any of several,
        with commas.
    published_trees
        The size of the larger published forest; the default is the paper's.
    seed
        Seeds the data.
    seeds
        For `peers`: take medians over this many seeds, from `seed` on.
    slow_peers
        Whether the peers that take minutes in R run for the first seed, for each, or not at all.
    out
        A CSV file for the table.
    """
    # Every package gets one core; peers in Rust and R read these when they start.
    os.environ |= dict.fromkeys(
        ("RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"
    )
    from threadpoolctl import threadpool_limits

    from simulations.benchmarks import features, limits, paper_tables, scale, side_by_side, startup

    with threadpool_limits(1):
        if suite == "sampling":
            from simulations.benchmarks import sampling

            table = sampling.compare(seed, only).reset_index()
        elif suite == "peers":
            table = side_by_side.compare(
                range(seed, seed + seeds), published_trees, only, slow_peers
            )
        else:
            module = {
                "scale": scale,
                "limits": limits,
                "features": features,
                "tables": paper_tables,
                "startup": startup,
            }[suite]
            table = module.measure(seed, only)
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(table.to_string(index=False, na_rep="", float_format="{:.4g}".format))
    if out:
        table.to_csv(out, index=False)
