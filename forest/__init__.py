"""LV Forest: the subgroups in which a model fits and is stable, and trait scores from within them.

`settings` says what to grow. `search` grows the trees and checks their leaves, `scale` links the
leaves, and `averaging` scores people from them. `grown` is the result, and `analysis` explains it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
