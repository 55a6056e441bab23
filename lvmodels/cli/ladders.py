"""`lvmodels invariance`."""

from dataclasses import replace
from typing import Annotated

import lvmodels as lv
from lvmodels.cli.notices import compile_notice
from lvmodels.cli.options import SEVERAL, ModelOptions
from lvmodels.cli.outputs import Out, Outputs, Survey
from lvmodels.cli.reading import DEFAULT_READING, FileOptions
from lvmodels.cli.words import listed
from lvmodels.errors import ModelError


@compile_notice()
def invariance(
    file: Survey,
    /,
    *,
    out: Out,
    waves: Annotated[list[str] | None, SEVERAL] = None,
    modelling: ModelOptions,
    reading: FileOptions = DEFAULT_READING,
) -> None:
    """Test measurement invariance across groups or waves.

    Parameters
    ----------
    waves
        The factors that are one trait over time, such as t1,t2,t3; a list for each trait.
    """
    import pandas as pd

    names = ["invariance.csv", "parameters.csv", *["scores.csv"] * bool(waves)]
    outputs = Outputs(out, names, [file, *modelling.files])
    model, data = replace(modelling, partial=None).build(), reading.read(file)
    ladder = lv.invariance(
        model,
        data,
        waves=[listed([trait]) for trait in waves or ()],
        partial=listed(modelling.partial or ()),
        **modelling.estimation,
    )
    by_rung = {rung: fit.parameters for rung, fit in ladder.fits.items()}
    print(ladder)
    change = data[[]]
    if waves:
        try:
            means, change = ladder.mean_change(), ladder.change()
            print(f"\nMean change since the first wave\n{means.round(3).to_string()}")
        except ModelError as error:  # the ladder stands without it
            print(f"\nNo change is scored. {error}")
    with outputs.drafts() as drafts:
        drafts.table("invariance.csv", ladder.table.reset_index(names="rung"))
        drafts.table("parameters.csv", pd.concat(by_rung, names=["rung"]).reset_index("rung"))
        if waves:
            drafts.scores(change.add_prefix("change_"), data, reading.id)
    print(f"\n{outputs}")
