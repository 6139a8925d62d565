from types import SimpleNamespace
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ubusweep
from ubusweep import InputError
from ubusweep.targets import Gaussian, Product, Python


def test_the_products_gradient_mode_and_constants_agree_with_autodiff():
    target, x = Product(d=2001, m=0.5, L=7, sharpness=3, shift=-1), np.linspace(-6, 6, 2001)

    def term(x):
        return 0.25 * x**2 + 6.5 / 9 * jnp.log(jnp.cosh(3 * (x + 1)))

    with jax.enable_x64(True):
        first, second = jax.grad(term), jax.grad(jax.grad(term))
        values, *slopes = (np.asarray(jax.vmap(f)(x)) for f in (term, first, second, jax.grad(second)))
        assert abs(float(first(target.mode[0]))) < 1e-10
    np.testing.assert_allclose(target.potential(x[None]), values.sum(), rtol=1e-13)
    np.testing.assert_allclose(target.grad(x[None])[0], slopes[0], atol=1e-13)
    found = {"m": slopes[1].min(), "L": slopes[1].max(), "L1s": abs(slopes[2]).max()}
    assert found == pytest.approx({name: target.constants[name].value for name in found}, rel=1e-3)


def test_spectra():
    assert Gaussian(d=3, m=1, L=9).eigenvalues.tolist() == [1, 5, 9]
    assert Gaussian(d=3, m=1, L=9, spectrum="geometric").eigenvalues == pytest.approx([1, 3, 9])
    listed = Gaussian(d=4, spectrum=[20, 2])
    assert (listed.m, listed.L, listed.eigenvalues.tolist()) == (2, 20, [20, 2, 20, 2])
    assert Gaussian(d=2, spectrum=[20, 30], m=20).L == 30


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"spectrum": [1, 2]}, "not a multiple"),
        ({"spectrum": [1, 2, 3], "L": 4}, "listed spectrum gives 3"),
        ({"spectrum": [1, -2, 3]}, "list of positive numbers"),
        ({"spectrum": "log"}, "'geometric'"),
    ],
)
def test_a_bad_spectrum_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        Gaussian(d=3, **keys)


@pytest.mark.parametrize("keys", [{"m": 1e-200}, {"sharpness": 1e-120}, {"sharpness": 1e308}])
def test_a_product_refuses_scales_whose_force_could_overflow(keys):
    with pytest.raises(InputError, match=f"{next(iter(keys))} must be between 1e-20 and 1e.20"):
        Product(d=3, **keys)


@pytest.mark.parametrize("L", [1e-20, 1, 1e20])
@pytest.mark.parametrize("sharpness", [1e-20, 1e20])
def test_a_products_compiled_force_is_its_gradient_at_the_limits(L, sharpness):
    target = Product(d=3, m=1e-20, L=L, sharpness=sharpness)
    plain = Python(d=3, factory=lambda d: SimpleNamespace(m=1e-20, L=L, grad=target.grad, mode=0))
    with patch.object(Python, "check"):
        found, wanted = (ubusweep.sample(each, 0.3, 20).x for each in (target, plain))
    np.testing.assert_allclose(found, wanted, rtol=1e-11)
