"""LV Forest: the subgroups in which a model fits and is stable, and trait scores from within them.

`settings` says what to grow. `search` grows the `trees` and checks their leaves, `scale` links the
leaves, and `scoring` averages over them. `explaining`, `reporting` and `saving` are functions of
that result, and `estimators`, `grown` and `commands` are the faces that users see. Whatever needs
to know the model itself is asked of `lvmodels.partition`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
