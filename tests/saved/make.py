"""Write each kind of result in today's format, with the scores that they give.

Run this once for each new format version. The files of earlier versions never change.
"""

from pathlib import Path

import lvmodels as lv
from forest import LVForest
from lvmodels.io.saving.archive import FORMAT_VERSION

if __name__ == "__main__":
    folder = Path(__file__).parent / f"version{FORMAT_VERSION}"
    folder.mkdir()
    data, syntax = lv.datasets.bfi(), "agree =~ A2 + A3 + A4 + A5"
    new = data[["A2", "A3", "A4", "A5", "age", "gender", "education"]].iloc[::140]
    new.to_csv(folder / "people.csv", index=False)

    fit = lv.Model(syntax, ordered=True, group="gender", group_partial=["A4"]).fit(data)
    fit.save(folder / "fit.lvm")
    fit.scores(new, prior="fixed").to_csv(folder / "fit.csv", index=False)

    post = lv.Model(syntax).sample(data[:300], draws=25, tune=200, chains=2, seed=1, cores=1)
    post.save(folder / "posterior.lvm")
    scores = post.scores(new)[["score", "sd"]].to_dataframe()
    scores.set_axis(["agree", "agree_se"], axis=1).to_csv(folder / "posterior.csv", index=False)

    model, covariates = lv.Model(syntax, ordered=True), ["age", "gender", "education"]
    moderated = model.moderate(data, covariates)
    moderated.save(folder / "moderated.lvm")
    moderated.scores(new, prior="fixed").to_csv(folder / "moderated.csv", index=False)

    grown = LVForest(model, covariates, n_trees=4, seed=1, rmsea=0.08, min_leaf=350).fit(data)
    grown.save(folder / "forest.lvm")
    grown.scores(new).to_csv(folder / "forest.csv", index=False)
