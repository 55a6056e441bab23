"""LV Forest: the subgroups in which a model fits and is stable, and trait scores from within them.

`settings` says what to grow. `growing` walks the trees level by level, handing each distinct node
to `nodes`, which fits, tests and splits it. `evidence` decides which leaves are relevant, `linking`
puts them on one scale, and `averaging` scores people from them. `grown` is the result.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
