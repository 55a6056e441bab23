"""`lvmodels fit`."""

from dataclasses import replace

from lvmodels.cli.diagnosing import ITEM_FIT_FILES, ItemFit, item_fit_tables
from lvmodels.cli.extras import NO_EXTRAS, PLAUSIBLE_VALUES, ExtraOptions
from lvmodels.cli.moderating import FILES, NO_MODERATION, ModerationOptions, moderate
from lvmodels.cli.notices import compile_notice
from lvmodels.cli.options import DEFAULT_SCORING, ModelOptions, ScoreOptions
from lvmodels.cli.outputs import IncludeData, Out, Outputs, Survey
from lvmodels.cli.reading import DEFAULT_READING, FileOptions
from lvmodels.errors import FitError, ModelError


@compile_notice()
def fit(
    file: Survey,
    /,
    *,
    out: Out,
    include_data: IncludeData = False,
    item_fit: ItemFit = False,
    modelling: ModelOptions,
    moderating: ModerationOptions = NO_MODERATION,
    scoring: ScoreOptions = DEFAULT_SCORING,
    extras: ExtraOptions = NO_EXTRAS,
    reading: FileOptions = DEFAULT_READING,
) -> None:
    """Fit one model to a survey and score people, allowing for biased items if asked."""
    from lvmodels.reporting.fit_report import write_fit_report

    if moderating.moderate is not None:
        if item_fit:
            raise ModelError("--item-fit is for one model; leave --moderate out.")
        if extras.files:
            raise ModelError(f"--moderate writes no {extras.files[0]}; ask for it in another run.")
        outputs = Outputs(out, FILES, [file, *modelling.files])
        moderate(reading.read(file), outputs, modelling, moderating, scoring, reading, include_data)
        return
    names = ["scores.csv", "parameters.csv", "report.html", "fit.lvm"] + ITEM_FIT_FILES * item_fit
    outputs = Outputs(out, [*names, *extras.files], [file, *modelling.files])
    model, data, how = modelling.build(), reading.read(file), scoring.of_fit
    fitted, unscored = model.fit(data, **modelling.estimation), None
    try:
        scores = fitted.scores(**how) if model.structure.has_scale else data[[]]
    except FitError as error:  # the estimates are still written, as they show what is wrong
        scores, unscored = data[[]].reindex(columns=list(model.factors)), error
    prior = "group" if scoring.within_group else how["prior"]
    with outputs.drafts() as drafts:  # the quickest and most needed first
        drafts.scores(scores, data, reading.id)
        drafts.release()
        drafts.table("parameters.csv", fitted.parameters)
        drafts.release()
        fitted.save(drafts["fit.lvm"], include_data)
        drafts.remember("fit.lvm", reading, scoring.after(ScoreOptions(prior="pooled")))
        drafts.release()
        try:
            tables = {n: extras.table(n, fitted, scoring.within_group) for n in extras.files}
        except FitError as error:
            tables, unscored, outputs = {}, unscored or error, replace(outputs, names=names)
        tables |= item_fit_tables(fitted, reading.id, how) if item_fit else {}
        for name, table in tables.items():
            if name == PLAUSIBLE_VALUES:
                drafts.scores(table, data, reading.id, name)
            else:
                drafts.table(name, table)
        drafts.release()
        summary = fitted.summary(how["method"], prior)
        write_fit_report(fitted, drafts["report.html"], how["method"], prior)
    print(f"{summary}\n\n{outputs}")
    outputs.require_convergence(fitted)
    if unscored:
        raise unscored
