"""Target distributions, one family a file."""

from ubusweep.errors import InputError
from ubusweep.records import suggestion
from ubusweep.targets.base import Constant, Target
from ubusweep.targets.gaussian import Gaussian
from ubusweep.targets.multinomial import Multinomial
from ubusweep.targets.network import Network
from ubusweep.targets.product import Product
from ubusweep.targets.python import Python
from ubusweep.targets.ridge import Ridge
from ubusweep.targets.rough import Rough

__all__ = ["Constant", "Gaussian", "Multinomial", "Network", "Product", "Python", "Ridge", "Rough", "Target"]

FAMILIES: dict[str, type[Target]] = {
    family.kind: family for family in (Gaussian, Product, Ridge, Multinomial, Network, Rough, Python)
}


def target_class(kind: object) -> type[Target]:
    if (name := str(kind).strip().lower()) not in FAMILIES:
        raise InputError(f"[target] unknown kind {kind!r}; {suggestion(name, FAMILIES)}")
    return FAMILIES[name]
