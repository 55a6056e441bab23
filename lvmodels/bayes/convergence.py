"""Whether the chains can be trusted, by the rules of Vehtari and others (2021)."""

from collections.abc import Collection, Sequence
from itertools import compress, product

import numpy as np
import pandas as pd
import xarray as xr

from lvmodels.arrays import Floats

_R_HAT = 1.01
_ESS_PER_CHAIN = 100


def table(theta: Floats, names: Sequence[str]) -> pd.DataFrame:
    """R-hat and effective sample sizes of chains x draws x parameters."""
    import arviz as az

    if not names:
        return pd.DataFrame(columns=["r_hat", "ess_bulk", "ess_tail"], dtype=float)
    draws = xr.Dataset({"theta": (("chain", "draw", "parameter"), theta)})
    columns = {
        "r_hat": az.rhat(draws),
        "ess_bulk": az.ess(draws, method="bulk"),
        "ess_tail": az.ess(draws, method="tail", prob=(0.05, 0.95)),
    }
    return pd.DataFrame({name: part["theta"].to_numpy() for name, part in columns.items()}, names)


def other_variables(posterior: xr.Dataset, left_out: Collection[str]) -> pd.DataFrame:
    """`table` for each entry of the other variables, unless it is the same in every draw."""
    columns, names = [np.empty((posterior.sizes["chain"], posterior.sizes["draw"], 0))], []
    for name, draws in posterior.data_vars.items():
        if name not in left_out and draws.dtype.kind in "biuf":
            labels = product(*(draws[dim].to_numpy() for dim in draws.dims[2:]))
            names += [f"{name}[{', '.join(map(str, at))}]" if at else str(name) for at in labels]
            columns.append(draws.to_numpy().reshape(*draws.shape[:2], -1))
    entries = np.concatenate(columns, axis=2)
    moves = np.ptp(entries, axis=(0, 1)) != 0
    return table(entries[..., moves], list(compress(names, moves)))


def faults(table: pd.DataFrame, divergences: int, n_chains: int) -> list[str]:
    """A sentence for each sign of trouble."""
    sentences = []
    r_hat, ess = table["r_hat"], table[["ess_bulk", "ess_tail"]].min(axis=1).fillna(0)
    if r_hat.isna().any():
        sentences.append("R-hat is unknown: it needs two or more chains that move.")
    elif r_hat.max() >= _R_HAT:
        sentences.append(
            f"The chains disagree on {(r_hat >= _R_HAT).sum()} parameter(s), most on "
            f"{r_hat.idxmax()} (R-hat {r_hat.max():.3f}): raise draws, and check identification."
        )
    if ess.min() < _ESS_PER_CHAIN * n_chains:
        sentences.append(f"{ess.idxmin()} has only {ess.min():.0f} effective draws: raise draws.")
    if divergences:
        sentences.append(
            f"{divergences} transition(s) diverged: try target_accept=0.95 or narrower priors."
        )
    return sentences


def status(table: pd.DataFrame, divergences: int, n_chains: int) -> str:
    """The faults, or else the figures that show there are none."""
    if sentences := faults(table, divergences, n_chains):
        return " ".join(["Do not rely on these draws yet.", *sentences])
    return (
        f"The chains converged: R-hat at most {table['r_hat'].max():.3f}, at least "
        f"{table[['ess_bulk', 'ess_tail']].min(axis=None):,.0f} effective draws, no divergences."
    )
