"""The folder that a command writes to."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from lvmodels.cli.options import ScoreOptions
from lvmodels.cli.reading import MEANINGS, FileOptions
from lvmodels.errors import DataError
from lvmodels.io.saving.atomic import check_replaceable, replacing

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
    Path, Parameter(help="A CSV, TSV, Excel, SPSS, Stata, SAS or Parquet file, a row per person.")
]
_COMMAND = "command.json"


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
    def drafts(self) -> Iterator[dict[str, Path]]:
        """A draft of each file. None replaces an earlier file until all are written."""
        self.folder.expanduser().mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            yield {name: stack.enter_context(replacing(self.folder / name)) for name in self.names}

    def __str__(self) -> str:
        return f"Wrote {', '.join(self.names)} to {self.folder}"


def remember(draft: Path, reading: FileOptions, scoring: ScoreOptions) -> None:
    """Add to a saved file what `lvmodels score` needs to treat a new file like this one."""
    from lvmodels.io.saving.archive import extending

    with extending(draft) as archive:
        meanings = {name: getattr(reading, name) for name in MEANINGS}
        archive[_COMMAND] = {"reading": meanings, "scoring": asdict(scoring)}


def recall(saved: Path) -> tuple[str, dict[str, Any], ScoreOptions]:
    """A saved file's kind, and what `remember` added to it."""
    from lvmodels.io.saving.archive import reading

    with reading(saved) as archive:
        if _COMMAND not in archive:
            return archive.kind, {}, ScoreOptions()
        command = archive[_COMMAND]
        scoring = ScoreOptions(**command["scoring"])
        if archive.kind == "fit":  # one that names no prior had its own rows scored under "fixed"
            scoring = scoring.after(ScoreOptions(prior="fixed"))
        return archive.kind, command["reading"], scoring
