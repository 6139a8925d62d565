"""Measure how the Wasserstein-2 bias of Langevin integrators scales with dimension and step."""

import lazy_loader

# Names load on first use, from the imports in __init__.pyi, so that `ubusweep --help` needs no Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
