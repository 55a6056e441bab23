"""The work of `lvmodels score`, whose command lies with the forests that it also reads."""

import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lvmodels as lv
from lvmodels.cli.moderating import both_scores
from lvmodels.cli.options import ScoreOptions
from lvmodels.cli.outputs import Outputs, recall
from lvmodels.cli.reading import FileOptions
from lvmodels.errors import FitWarning, ModelError

if TYPE_CHECKING:
    import pandas as pd

_POSTERIOR_ENDINGS = {"score": "", "sd": "_se", "lower": "_lower", "upper": "_upper"}


class Rescoring:
    """A new file's `data` and `scoring`, under the options that a saved file of a `kind` holds."""

    def __init__(
        self, saved: Path, file: Path, out: Path, scoring: ScoreOptions, reading: FileOptions
    ) -> None:
        self._saved, self._id = saved, reading.id
        self._outputs = Outputs(out, ["scores.csv"], [saved, file])
        self.kind, self._meanings, earlier = recall(saved)
        self.data, self.scoring = reading.read(file, self._meanings), scoring.after(earlier)

    def by_model(self) -> None:
        """Score with a saved fit, moderated model or posterior, and `finish`."""
        from lvmodels.reporting.summary import headline

        result, how = lv.load(self._saved), self.scoring.of_fit
        if isinstance(result, lv.Fit):
            source, scores = f"Fit of {headline(result)}", result.scores(self.data, **how)
        elif isinstance(result, lv.Moderated):
            source = repr(result)[1:-1]
            factors, prior = result.single.model.factors, self.scoring.of_moderated
            scores = both_scores(partial(result.scores, self.data), factors, prior)
        else:
            source, scores = " ".join(repr(result).split()), self._posterior_scores(result, how)
        self.finish(result, source, scores, how)

    def finish(
        self,
        result: lv.Fit | lv.Moderated | lv.Posterior,
        source: str,
        scores: pd.DataFrame,
        how: dict[str, Any],
        about_rows: str = "",
    ) -> None:
        """Write the scores, and say where they came from and how they were made."""
        import pandas as pd

        from lvmodels.reporting.summary import aligned

        with self._outputs.drafts() as drafts:
            drafts.scores(scores, self.data, self._id)
        rows = f"{scores.iloc[:, 0].count():,} of {len(scores):,} scored{about_rows}"
        facts = {"Source": source, "Rows": rows, "Scores": _method_in_words(how)}
        if again := [
            f"--{name}={text}" for name, texts in self._meanings.items() for text in texts
        ]:
            facts["Saved options"] = " ".join(again)
        print(f"{aligned(pd.Series(facts))}\n\n{self._outputs}")
        if isinstance(result, lv.Fit | lv.Moderated):
            self._outputs.require_convergence(result)
        elif not result.converged:  # a matter of degree, which whoever saved the draws has judged
            warnings.warn(result.status, FitWarning, stacklevel=2)

    def _posterior_scores(self, post: lv.Posterior, how: dict[str, Any]) -> pd.DataFrame:
        import pandas as pd

        if how["method"] != "eap":
            raise ModelError("A posterior's scores are posterior means; leave --method out.")
        scores = post.scores(self.data, prior=how["prior"], within_group=how["within_group"])
        columns = {
            factor + ending: scores[name].sel(factor=factor).to_numpy()
            for factor in post.model.factors
            for name, ending in _POSTERIOR_ENDINGS.items()
        }
        return pd.DataFrame(columns, self.data.index)


def _method_in_words(how: dict[str, Any]) -> str:
    method = how["method"].upper()
    if how.get("within_group"):
        return f"{method} within each group only"
    return f"{method} with prior {how['prior']!r}" if method in ("EAP", "MAP") else method
