"""`lvmodels score`. It lives in this package because the saved file may hold a forest."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import forest
import lvmodels as lv
from lvmodels.cli.options import DEFAULT_SCORING, ScoreOptions
from lvmodels.cli.outputs import Out, Outputs, Survey, recall
from lvmodels.cli.reading import DEFAULT_READING, FileOptions
from lvmodels.errors import ModelError

if TYPE_CHECKING:
    import pandas as pd

_SAVED = (
    "A saved fit, posterior or forest. If a command wrote it, that command's --missing, --order, "
    "--type, --method and --prior apply again."
)

#: The scores, and a phrase per topic on how they were made.
type _Scored = tuple[pd.DataFrame, dict[str, str]]


def score(
    saved: Annotated[Path, Parameter(help=_SAVED)],
    file: Survey,
    /,
    *,
    out: Out,
    scoring: ScoreOptions = DEFAULT_SCORING,
    reading: FileOptions = DEFAULT_READING,
) -> None:
    """Score a new file with a saved fit, posterior or forest."""
    import pandas as pd

    from lvmodels.cli.compiling import compile_notice
    from lvmodels.cli.spreadsheets import write_scores
    from lvmodels.reporting.summary import aligned

    outputs = Outputs(out, ["scores.csv"], [saved, file])
    kind, meanings, earlier = recall(saved)
    data, scoring = reading.read(file, meanings), scoring.after(earlier)
    with compile_notice():
        if kind == "forest":
            scores, facts = _by_forest(forest.LVForest.load(saved), data, scoring)
        elif isinstance(result := lv.load(saved), lv.Fit):
            scores, facts = _by_fit(result, data, scoring)
        else:
            scores, facts = _by_posterior(result, data, scoring)
    with outputs.drafts() as draft:
        write_scores(scores, data, reading.id, draft["scores.csv"])
    if again := [f"--{name}={text}" for name, texts in meanings.items() for text in texts]:
        facts["Saved options"] = " ".join(again)
    print(f"{aligned(pd.Series(facts))}\n\n{outputs}")


def _by_forest(grown: forest.GrownForest, data: pd.DataFrame, scoring: ScoreOptions) -> _Scored:
    from forest.analysis.summary import headline

    how = scoring.of_forest | {"method": scoring.method or grown.settings.method}
    scores = grown.scores(data, **how)
    facts = _facts(f"Forest of {headline(grown)}", scores, how)
    facts["Rows"] += f", {(scores['basis'] == 'relevant').sum():,} of them in a relevant subgroup"
    return scores, facts


def _by_fit(fit: lv.Fit, data: pd.DataFrame, scoring: ScoreOptions) -> _Scored:
    from lvmodels.reporting.summary import headline

    scores = fit.scores(data, **scoring.of_fit)
    return scores, _facts(f"Fit of {headline(fit)}", scores, scoring.of_fit)


def _by_posterior(post: lv.Posterior, data: pd.DataFrame, scoring: ScoreOptions) -> _Scored:
    import pandas as pd

    how = scoring.of_fit
    if how["method"] != "eap":
        raise ModelError("A posterior's scores are posterior means; leave --method out.")
    found = post.scores(data, prior=how["prior"], within_group=how["within_group"])
    endings = {"score": "", "sd": "_se", "lower": "_lower", "upper": "_upper"}
    columns = {
        factor + ending: found[name].sel(factor=factor).to_numpy()
        for factor in post.model.factors
        for name, ending in endings.items()
    }
    scores = pd.DataFrame(columns, data.index)
    return scores, _facts(" ".join(repr(post).split()), scores, how)


def _facts(source: str, scores: pd.DataFrame, how: dict[str, Any]) -> dict[str, str]:
    made = how["method"].upper()
    if how.get("within_group"):
        made += " within each group only"
    elif how["method"] in ("eap", "map"):
        made += f" with prior {how['prior']!r}"
    rows = f"{scores.iloc[:, 0].count():,} of {len(scores):,} scored"
    return {"Source": source, "Rows": rows, "Scores": made}
