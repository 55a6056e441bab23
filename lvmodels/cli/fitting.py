"""`lvmodels fit`."""

from lvmodels.cli.options import DEFAULT_SCORING, ModelOptions, ScoreOptions
from lvmodels.cli.outputs import IncludeData, Out, Outputs, Survey, remember
from lvmodels.cli.reading import DEFAULT_READING, FileOptions
from lvmodels.errors import FitError


def fit(
    file: Survey,
    /,
    *,
    out: Out,
    include_data: IncludeData = False,
    modelling: ModelOptions,
    scoring: ScoreOptions = DEFAULT_SCORING,
    reading: FileOptions = DEFAULT_READING,
) -> None:
    """Fit one model to a survey and score people."""
    from lvmodels.cli.compiling import compile_notice
    from lvmodels.cli.spreadsheets import write_scores, write_table
    from lvmodels.reporting.fit_report import write_fit_report

    names = ["scores.csv", "parameters.csv", "report.html", "fit.lvm"]
    outputs = Outputs(out, names, [file, *modelling.files])
    model, data, how = modelling.build(), reading.read(file), scoring.of_fit
    with compile_notice():
        fitted = model.fit(data, **modelling.estimation)
        try:
            scores = fitted.scores(**how)
        except FitError:
            print(fitted.summary())  # the estimates show what is wrong
            raise
        prior = "group" if scoring.within_group else how["prior"]
        summary = fitted.summary(how["method"], prior)
        with outputs.drafts() as draft:
            write_scores(scores, data, reading.id, draft["scores.csv"])
            write_table(fitted.parameters, draft["parameters.csv"])
            write_fit_report(fitted, draft["report.html"], how["method"], prior)
            fitted.save(draft["fit.lvm"], include_data)
            remember(draft["fit.lvm"], reading, scoring.after(ScoreOptions(prior="pooled")))
    print(f"{summary}\n\n{outputs}")
