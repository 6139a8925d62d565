import gc
import weakref

import jax.numpy as jnp
import numba
import numpy as np
import pytest

import ubusweep
from in_memory import InMemory
from models import dense_gaussian, model
from ubusweep import InputError
from ubusweep.chains import start_chains
from ubusweep.estimators.ladder import Ladder
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.program import advance
from ubusweep.schemes import UBU, Level, parse_scheme
from ubusweep.targets import Gaussian, Product, Python


def target(d=5, **attributes):
    return Python(d=d, factory=model(**attributes)["factory"])


@numba.njit
def jitted(x):
    return x + 9 * np.tanh(x)


@pytest.mark.parametrize(
    "attributes",
    [
        {"grad": lambda x: x + 9 * np.tanh(x)},
        {"grad": jitted},
        {"grad": None, "logdensity": lambda x: -jnp.sum(x**2 / 2 + 9 * jnp.log(jnp.cosh(x)))},
    ],
    ids=["numpy", "numba", "jax"],
)
@pytest.mark.parametrize("scheme", ["ubu", "baoab"])
def test_each_form_of_model_follows_the_built_in_targets_path(attributes, scheme):
    settings = {"h": 0.3, "steps": 50, "chains": 3, "keep": 5, "scheme": scheme}
    own, built_in = (ubusweep.sample(t, **settings) for t in (target(L=10, **attributes), Product(d=5)))
    np.testing.assert_allclose(own.x, built_in.x, rtol=0, atol=1e-12)


def test_a_numba_gradient_is_called_from_compiled_code(monkeypatch):
    own = target(L=10, grad=jitted)
    own.check()
    monkeypatch.setattr("ubusweep.kernels.gradients._lender", lambda *_: None)
    assert np.isfinite(ubusweep.sample(own, 0.3, 50).x).all()


def fussy(x):
    if np.abs(x).max() > 3.5:
        raise ArithmeticError("too far")
    return 1.0 * x


@pytest.mark.parametrize("grad", [fussy, numba.njit(fussy)], ids=["numpy", "numba"])
def test_an_exception_in_the_gradient_reaches_the_caller(grad):
    with pytest.raises(ArithmeticError, match="too far"):
        ubusweep.sample(target(grad=grad), 0.5, 100_000)


def test_a_failed_run_frees_its_arrays():
    coupling = Coupling((Level(UBU),), 0.5, 2, 1)
    ensemble = start_chains(target(grad=fussy), coupling, [bytes(16)], 1, range(5))
    memory = weakref.ref(ensemble.state.base)
    with pytest.raises(ArithmeticError):
        ensemble.run(ensemble.assemble(advance(coupling, 100_000)), ensemble.new_draws(0))
    del ensemble
    gc.collect()
    assert memory() is None


def kept_buffer():
    buffer = np.empty(2**22)
    return lambda x: np.multiply(x, 1.0, out=buffer[: x.size].reshape(x.shape))


anywhere = pytest.mark.parametrize(
    "grad",
    [lambda x: x, kept_buffer(), np.asfortranarray, lambda x: np.repeat(x, 2, axis=1)[:, ::2]],
    ids=["its argument", "a kept buffer", "by columns", "strided"],
)


@anywhere
@pytest.mark.parametrize("scheme", ["ubu", "baoab", "obabo", "ee"])
@pytest.mark.parametrize(("d", "chains"), [(1, 1), (16, 1), (7, 3), (601, 2)])
def test_a_result_may_lie_anywhere(grad, scheme, d, chains):
    own = Python(d=d, factory=model(grad=grad, mode=0)["factory"])
    settings = {"h": 0.3, "steps": 40, "chains": chains, "keep": "all", "scheme": scheme}
    assert ubusweep.sample(own, **settings).equals(ubusweep.sample(Gaussian(d=d, L=1), **settings))


@anywhere
@pytest.mark.parametrize(
    ("scheme", "refine"), [("ubu", 4), ("obabo", 4), ("baoab", 0), ("ee", 2), ("bubububub", 2)]
)
@pytest.mark.parametrize(("d", "chains"), [(1, 1), (16, 1), (7, 3), (180_001, 1)])
def test_coupled_chains_take_a_result_from_anywhere(grad, scheme, refine, d, chains):
    coupling, states = Coupling(Ladder(parse_scheme(scheme), refine).levels, 0.3, 2, 1), []
    for each in (target(d, grad=grad, mode=0), Gaussian(d=d, L=1)):
        ensemble = start_chains(each, coupling, [bytes(16)], chains, range(d))
        for _ in range(2):
            ensemble.run(ensemble.assemble(advance(coupling, 3)), ensemble.new_draws(0))
            grad(np.ones((1, d)))
        states.append(ensemble.current())
    np.testing.assert_array_equal(*states)


@pytest.mark.parametrize("form", [lambda grad: grad, numba.njit], ids=["numpy", "numba"])
def test_a_result_that_shrinks_is_refused_and_not_read(form):
    with pytest.raises(ValueError, match=r"shape \(1, 5\) for x of shape \(8, 5\)"):
        ubusweep.sample(target(grad=form(lambda x: x[:1] if len(x) == 8 else x)), 0.5, 10, chains=8)


def test_a_result_with_an_extra_axis_is_refused():
    with pytest.raises(ValueError, match=r"shape \(8, 5, 1\) for x of shape \(8, 5\)"):
        ubusweep.sample(target(grad=lambda x: x[..., None] if len(x) == 8 else x), 0.5, 10, chains=8)


@pytest.mark.parametrize("d", [5, 6], ids=["padded", "not padded"])
@pytest.mark.parametrize("rows", [range(24, 25), range(100, 1000)], ids=["in steps", "in features"])
def test_a_result_that_shrinks_is_not_broadcast_in_a_study(d, rows):
    with pytest.raises(ValueError, match=rf"shape \(1, {d}\) for x"):
        InMemory(model(grad=lambda x: x[:1] if len(x) in rows else x, mode=0), d, 0.5).estimate()


def test_a_model_is_checked_once_but_refused_every_time():
    shapes = []
    own, bad = target(grad=lambda x: shapes.append(x.shape) or 1.0 * x, mode=0), target(grad=in_place)
    for _ in range(2):
        ubusweep.sample(own, 0.5, 3, chains=2)
        with pytest.raises(InputError, match="must not change"):
            ubusweep.sample(bad, 0.5, 3)
    assert shapes == [(3, 5), (1, 5), *[(2, 5)] * 6]


def test_the_mode_is_found_from_the_gradient_alone():
    np.testing.assert_allclose(Python(d=30, factory=dense_gaussian).mode, 3, atol=1e-5)


def in_place(x):
    x *= 2
    return x


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"grad": lambda x: x.sum(axis=1)}, r"grad gave shape \(3,\)"),
        ({"grad": lambda x: x.T}, "grad gave shape"),
        ({"grad": lambda x: x.tolist()}, "must return an array"),
        ({"grad": lambda x: x.astype("float32")}, "float64"),
        ({"grad": lambda x: x * np.nan}, "not finite"),
        ({"grad": lambda x: x / np.linalg.norm(x)}, "that row alone"),
        ({"grad": in_place}, "must not change its argument"),
        ({"grad": lambda x: 1 / 0}, "ZeroDivisionError"),
        ({"grad": lambda x: -x}, "-∇ log p"),
        ({"grad": None}, "needs a function grad"),
        ({"m": 2}, "m = 2 must not exceed its L = 1"),
        ({"L": None}, "L must be a positive number"),
        ({"mode": [1, 2]}, "mode must be 5 finite numbers"),
        ({"potential": lambda x: -(x**2).sum(axis=1) / 2}, "not the gradient of potential"),
        ({"potential": lambda x: (x**2).sum(axis=1) / 2 + 0.01 * x[:, 3]}, "not the gradient of potential"),
        ({"potential": lambda x: x**2 / 2}, "potential gave shape"),
    ],
)
def test_a_faulty_model_is_refused_by_name(attributes, message):
    with pytest.raises(InputError, match=message):
        target(**attributes).check()


def test_a_right_potential_passes_with_a_large_constant():
    own = target(d=2000, potential=lambda x: 1e6 + (x**2).sum(axis=1) / 2)
    own.check()
    assert own.potential(np.zeros((1, 2000))) == 1e6


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("def build(d): ...", "biuld", "did you mean 'build'"),
        ("def build(d:", "build", "SyntaxError"),
        ("def build(d): raise KeyError('rows')", "build", "failed for d = 2: KeyError"),
    ],
)
def test_a_faulty_file_is_refused_by_name(tmp_path, text, name, message):
    (tmp_path / "model.py").write_text(text)
    with pytest.raises(InputError, match=message):
        Python(d=2, factory=f"{tmp_path}/model.py:{name}").check()


def test_a_factory_in_a_module():
    assert Python(d=4, factory="models:shifted_product").constants["L"] == (4, "stated")
    with pytest.raises(InputError, match="'no_such' cannot be loaded"):
        Python(d=4, factory="no_such:build")
