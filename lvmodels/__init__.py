"""Factor and item response models, stability tests and trait scores."""

import lazy_loader

from lvmodels.caches import house_pytensor

house_pytensor()

# Names load on first use, from the list in __init__.pyi, so that `lvmodels --help` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
