"""All that a method which divides people into subgroups may ask of a model.

The method deals in rows, covariates and p-values. It holds a subgroup's parameters as a vector
that it never looks into, so it works with every estimator and item type.

| To | Ask |
|---|---|
| fit some rows, and test them along `RankedCovariates` | `Refitter`, for a `Subsample` |
| compare subgroups' items, and score on one scale | `Measurement`, for a `Calibration` |
| keep the result in a file, beside the fit to everyone | `saving` and `loading` |
| show it as fits are shown | `Presenter` and `style` |
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
