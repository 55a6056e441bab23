"""The folder that a command writes to."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import lvmodels as lv
from lvmodels.cli.options import ScoreOptions
from lvmodels.cli.reading import MEANINGS, FileOptions
from lvmodels.errors import ConvergenceError, DataError
from lvmodels.io.saving.atomic import check_replaceable, replacing

if TYPE_CHECKING:
    import pandas as pd

Out = Annotated[Path, Parameter(help="The folder for the results. Earlier ones are replaced.")]
IncludeData = Annotated[
    bool,
    Parameter(
        help="Keep the respondents' answers in the saved .lvm file.",
        negative="",
        show_default=False,
    ),
]
Survey = Annotated[
    Path, Parameter(help="A text, Excel, SPSS, Stata, SAS, R or Parquet file, a row per person.")
]
_COMMAND = "command.json"


class Drafts(dict[str, Path]):
    """Where to write each file, by its final name. A draft is begun when first asked for."""

    def __init__(self, folder: Path, stack: ExitStack, has_earlier: bool) -> None:
        self._folder, self._stack, self._has_earlier = folder, stack, has_earlier

    def __missing__(self, name: str) -> Path:
        return self.setdefault(name, self._stack.enter_context(replacing(self._folder / name)))

    def release(self) -> None:
        """Put the files written so far in place, unless they would mix with an earlier run's."""
        if not self._has_earlier:
            self._stack.close()

    def table(self, name: str, table: pd.DataFrame) -> None:
        """Write a CSV file."""
        from lvmodels.cli.spreadsheets import write_table

        write_table(table, self[name])

    def scores(
        self, scores: pd.DataFrame, data: pd.DataFrame, id: str | None, name: str = "scores.csv"
    ) -> None:
        """Write a row per person."""
        from lvmodels.cli.spreadsheets import write_scores

        write_scores(scores, data, id, self[name])

    def remember(self, name: str, reading: FileOptions, scoring: ScoreOptions) -> None:
        """Add to a saved file what `lvmodels score` needs to treat a new file like this one."""
        from lvmodels.io.saving.archive import extending

        with extending(self[name]) as archive:
            meanings = {option: getattr(reading, option) for option in MEANINGS}
            archive[_COMMAND] = {"reading": meanings, "scoring": asdict(scoring)}


@dataclass(frozen=True)
class Outputs:
    """Files to be written. Making this checks them, so that no long run ends in a refusal."""

    folder: Path
    names: Sequence[str]
    inputs: Sequence[Path] = ()

    def __post_init__(self) -> None:
        folder = self.folder.expanduser().absolute()
        nearest = next(place for place in (folder, *folder.parents) if place.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise DataError(f"--out needs a folder that can be written to, which {nearest} is not.")
        inputs = [path for path in map(Path.expanduser, self.inputs) if path.exists()]
        for path in (folder / name for name in self.names):
            if path.exists() and any(map(path.samefile, inputs)):
                raise DataError(
                    f"The results would replace the input {path}. Choose another --out."
                )
            check_replaceable(path)

    @contextmanager
    def drafts(self) -> Iterator[Drafts]:
        """A draft of each file. None replaces an earlier file until all are written."""
        self.folder.expanduser().mkdir(parents=True, exist_ok=True)
        has_earlier = any((self.folder / name).expanduser().exists() for name in self.names)
        with ExitStack() as stack:
            yield Drafts(self.folder, stack, has_earlier)

    def require_convergence(self, fit: lv.Fit | lv.Moderated) -> None:
        """End a command whose files are written with an error, if they cannot be relied on."""
        if not fit.converged:
            raise ConvergenceError(f"{fit.status} Use the files only to find out why.")

    @contextmanager
    def keeping_a_failed_fit(self) -> Iterator[None]:
        """If the block stops at a fit that did not converge, write that fit's tables instead."""
        try:
            yield
        except ConvergenceError as error:
            instead = Outputs(self.folder, ["failed-fit.csv", "failed-fit.html"], self.inputs)
            with instead.drafts() as drafts:
                drafts.table("failed-fit.csv", error.fit.parameters)
                error.fit.report(drafts["failed-fit.html"])
            print(f"{error.fit.summary()}\n\n{instead}")
            raise

    def __str__(self) -> str:
        return f"Wrote {', '.join(self.names)} to {self.folder}"


def recall(saved: Path) -> tuple[str, dict[str, Any], ScoreOptions]:
    """A saved file's kind, and what `Drafts.remember` added to it."""
    from lvmodels.io.saving.archive import reading

    with reading(saved) as archive:
        if _COMMAND not in archive:
            return archive.kind, {}, ScoreOptions()
        command = archive[_COMMAND]
        scoring = ScoreOptions(**command["scoring"])
        if archive.kind == "fit":  # one that names no prior had its own rows scored under "fixed"
            scoring = scoring.after(ScoreOptions(prior="fixed"))
        return archive.kind, command["reading"], scoring
