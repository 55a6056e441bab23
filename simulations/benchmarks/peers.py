"""The same jobs in other packages, with their default settings but our prior on guessing.

None is a dependency.
"""

import json
import shutil
import subprocess
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from importlib.resources import as_file, files
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from simulations.benchmarks.jobs import Answer, Job
from simulations.benchmarks.timing import best_time

_REGRESSIONS = ("path", "mimic", "mediation")
_ITEM_FIT = ("item_fit", "local_dependence", "person_fit", "sum_score_table")
_R_PACKAGES = {
    "semtree": ("random_tree", "tree"),
    "mirt": (
        "multigroup",
        "twopl",
        "graded",
        "gpcm",
        "threepl",
        "eap",
        "five_graded",
        "latent",
        *_ITEM_FIT,
    ),
    "lavaan": ("cfa", "wlsmv", "map", *_REGRESSIONS),
    "regDIF": ("moderate",),
    "semTools": ("groups", "waves"),
}
_R_METHODS = {"five_graded": ("QMCEM", "MHRM")}  # where the default cannot do the job
_SLOW_IN_R = ("random_tree", "tree", "graded", "eap", "map", "five_graded", "moderate")


def timed(job: Job, slow: bool) -> Iterator[tuple[str, float, Answer]]:
    """Each installed peer that can do the job: its name, seconds (per tree) and answer.

    Those that take minutes are left out unless `slow`.
    """
    for package, run in {"mirt": _mirt, "girth": _girth, "semopy": _semopy}.items():
        if find_spec(package) and (prepared := run(import_module(package), job)):
            call, read = prepared
            seconds, result = best_time(call, warm_up=False)
            yield f"{package} (Python)", seconds, read(result)
    for package, tasks in _R_PACKAGES.items() if slow or not is_slow(job) else ():
        if job.task.partition(".")[0] in tasks and has_r_package(package):
            for method in _R_METHODS.get(job.task, ("",)):
                answer = _answer_in_r(job, method)
                yield f"{package} (R) {method}".strip(), answer["seconds"], answer


def is_slow(job: Job) -> bool:
    """Whether R takes minutes over it."""
    return job.task in _SLOW_IN_R or job.task.endswith(".large")


_r_answers: dict[tuple[str, str, int], Answer] = {}


def _answer_in_r(job: Job, method: str) -> Answer:
    """R does each task once on the same data, which two forests, or two seeds, can share."""
    key = job.task, method, int(pd.util.hash_pandas_object(job.data).sum())
    if key not in _r_answers:
        _r_answers[key] = run_r("peers.R", job.data, job.syntax, job.task, method)
    return _r_answers[key]


type _Run = tuple[Callable[[], Any], Callable[[Any], Answer]] | None


def _from_locations(slopes: Any, locations: Any) -> Answer:
    slopes = np.ravel(slopes)
    return {
        "slopes": slopes,
        "intercepts": -slopes[:, None] * np.reshape(locations, (len(slopes), -1)),
    }


def _mirt(mirt: Any, job: Job) -> _Run:
    answers = job.data.drop(columns="group", errors="ignore").to_numpy

    def items(model: Any) -> Answer:
        estimates = model.parameters
        (locations,) = estimates.keys() & {"difficulty", "thresholds", "steps"}
        answer = _from_locations(estimates["discrimination"], estimates[locations])
        return answer | {"guessing": estimates.get("guessing")}

    def groups(result: Any) -> Answer:
        traits = result.latent_distributions
        means, variances = [t.mean[0] for t in traits], [t.cov[0, 0] for t in traits]
        return items(result.model.get_group_model(0)) | {"means": means, "variances": variances}

    if job.task == "multigroup":
        fit = import_module("mirt.multigroup").fit_multigroup
        return lambda: fit(answers(), job.data["group"].to_numpy(), invariance="scalar"), groups
    if family := {"twopl": "2PL", "graded": "GRM", "gpcm": "GPCM", "threepl": "3PL"}.get(job.task):
        options = {"priors": {"guessing": _guessing_prior()}} if family == "3PL" else {}
        return lambda: mirt.fit_mirt(answers(), family, **options), lambda fit: items(fit.model)
    if job.task == "eap":
        fitted = mirt.fit_mirt(answers(), "GRM", compute_standard_errors=False)
        return lambda: mirt.fscores(fitted, answers()), lambda result: {"scores": result.theta}
    return None


def _guessing_prior() -> Any:
    """Our prior for Python's mirt, without a Jacobian, so that the two have the same mode."""
    return import_module("mirt.estimation.priors").CustomPrior(
        log_pdf_fn=lambda guess: -0.5 * (logit(guess) + 1.4) ** 2,
        sample_fn=lambda size, rng: expit(rng.normal(-1.4, 1.0, size)),
        mean_value=expit(-1.4),
        grad_log_pdf_fn=lambda guess: -(logit(guess) + 1.4) / (guess * (1 - guess)),
    )


def _girth(girth: Any, job: Job) -> _Run:
    """It gives no standard errors, so its job is the smaller. Its 3PL fails with current NumPy."""
    fit = {"twopl": girth.twopl_mml, "graded": girth.grm_mml, "gpcm": girth.pcm_mml}.get(job.task)
    if fit is None:
        return None

    def items(result: Any) -> Answer:
        return _from_locations(result["Discrimination"], result["Difficulty"])

    return lambda: fit(job.data.to_numpy().T), items


def _semopy(semopy: Any, job: Job) -> _Run:
    def fit() -> Any:
        model = semopy.Model(job.syntax)
        result = model.fit(job.data)
        model.inspect()
        return result

    if job.task not in ("cfa", *_REGRESSIONS):
        return None
    return fit, lambda result: {"chisq": len(job.data) * result.fun}


@cache
def has_r_package(package: str) -> bool:
    """Whether R is installed, with this package."""
    command = ["Rscript", "-e", f"library(jsonlite); library({package})"]
    return (
        bool(shutil.which("Rscript"))
        and subprocess.run(command, capture_output=True).returncode == 0
    )


def run_r(file: str, data: pd.DataFrame, syntax: str, *arguments: str) -> dict[str, Any]:
    """What one of this package's R scripts answers."""
    with TemporaryDirectory() as name, as_file(files(__package__) / file) as script:
        folder = Path(name)
        data.to_csv(folder / "data.csv", index=False)
        (folder / "model.txt").write_text(syntax + "\n")
        command = ["Rscript", str(script), *arguments]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if run.returncode:
            raise RuntimeError(f"{file} failed at {arguments}:\n{run.stderr}")
        return json.loads((folder / "answer.json").read_text())
