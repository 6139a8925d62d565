"""The results of Paulin and Whalley, and exact answers for Gaussians."""

import lazy_loader

# Names load on first use, from the imports in __init__.pyi: only a target's constants need Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
