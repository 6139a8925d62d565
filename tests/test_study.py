import pytest
from hypothesis import given
from hypothesis import strategies as st

from in_memory import InMemory
from models import model
from ubusweep import InputError, Study, load_study
from ubusweep.study.problem import count_steps

TEXT = '[target]\nkind = "gaussian"\nm = 1.0\nL = 10.0\n\n[grid]\nd = [16, 64]\nh = [0.5, 0.25]\n'


def load(tmp_path, text):
    (tmp_path / "study.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_study(tmp_path / "study.toml")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("gaussian", "Gaussian").replace("1.0", "1"),
        TEXT.replace("[16, 64]", "[64, 1.6e1, 16]").replace("0.25]", "0.25, 0.2500000000000001]"),
        TEXT.replace("[16, 64]", "{first = 16, last = 64, count = 2}"),
        TEXT + 'seeds = [7, 6, 5, 4, 3, 2, 1, 0]\n[dynamics]\nschemes = "UBU"',
    ],
)
def test_the_same_study_typed_another_way(tmp_path, text):
    assert load(tmp_path, text).describe() == load(tmp_path, TEXT).describe()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "sedes = 4", r"\[grid\] unknown key 'sedes'; did you mean 'seeds'\?"),
        (TEXT.replace("L =", "l ="), r"\[target\] unknown key 'l'; did you mean 'L'\?"),
        (TEXT.replace("[grid]", "[gird]"), "unknown key 'gird'; did you mean 'grid'"),
        (TEXT.replace("gaussian", "gausian"), "did you mean 'gaussian'"),
        (TEXT.replace('kind = "gaussian"', ""), "kind is required"),
        (TEXT.replace("0.25", "0"), r"\[grid\] h must be greater than 0, not 0"),
        (TEXT.replace("0.25", "-1"), "h must be greater than 0"),
        (TEXT.replace("0.25", "nan"), "h must be a finite number"),
        (TEXT.replace("[0.5, 0.25]", "[]"), "h must not be empty"),
        (TEXT.replace("16", "true"), "d must be a number"),
        (TEXT.replace("16", "16.5"), "d must be a valid integer"),
        (TEXT.replace("16", "1000000000"), "d must be less than or equal to 100000000"),
        (TEXT.replace("m = 1.0", "m = 11"), "m = 11 must not exceed L = 10"),
        (TEXT + "seeds = 0", "seeds must be a list, or a count"),
        (TEXT + "seeds = 1000000000", "seeds must be a list, or a count"),
        (TEXT + "[dynamics]\ngamma = 0", "gamma must be greater than 0"),
        (TEXT + '[dynamics]\nschemes = ["ubo"]', "scheme 'ubo' is not valid"),
        (TEXT + "[run]\nrefine = 3", "refine must be 0 or an even number"),
        (TEXT + '[run]\nkeep = "some"', 'keep must be a whole number or "all"'),
        (TEXT + "[run]\nprecision = 0.01\nrefine = 0", "precision needs"),
        (TEXT + '[measure]\nkind = "convergence"', "epsilon is required"),
        (
            TEXT.replace("[0.5, 0.25]", "{first = 0.1, last = 1, count = 9000}") + "seeds = 9000",
            "past the limit",
        ),
        (TEXT.replace("0.5,", "0,5,"), "h must be greater than 0"),
        (TEXT + "seeds 4", "line 9"),
        (TEXT.encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as caught:
        load(tmp_path, text)
    assert "\n" not in str(caught.value)


def test_a_models_file_is_found_beside_the_study_and_read_once(tmp_path):
    (tmp_path / "model.py").write_text("def build(d):\n    return d + 1\n")
    study = load(tmp_path, '[target]\nkind = "python"\nfactory = "model.py:build"\n[grid]\nd = 2\nh = 1')
    (tmp_path / "model.py").unlink()
    assert study.build_target(7).model == 8


def test_a_study_built_in_code_leaves_its_arguments_alone():
    target = {"kind": "Gaussian", "L": 4}
    assert Study(target=target, grid={"d": range(1, 3), "h": 0.1}).grid.d == (1, 2)
    assert target == {"kind": "Gaussian", "L": 4}


@pytest.mark.parametrize(("time", "steps"), [(1.0, 10), (0.3, 3), (0.31, 4), (0.7, 7)])
def test_steps_are_counted_without_rounding_faults(time, steps):
    point = InMemory({"kind": "gaussian"}, 2, 0.1, time=time, burn_in=0, keep="all")
    assert list(point.problem.walk(point.point).kept_steps()) == list(range(1, steps + 1))


@given(st.integers(1, 10**9), st.sampled_from([0.1, 0.3, 0.007, 1 / 3]))
def test_a_whole_number_of_steps_is_never_rounded_up(steps, h):
    assert count_steps(steps * h, h) == steps


@given(st.integers(1, 5000), st.integers(0, 3000))
def test_kept_states_are_evenly_spaced_and_end_with_the_last(steps, keep):
    point = InMemory({"kind": "gaussian"}, 2, 0.5, time=steps / 2, burn_in=3.5, keep=keep)
    kept = point.problem.walk(point.point).kept_steps()
    assert len(kept) == min(keep, steps)
    assert not kept or (kept[0] > 7 and kept[-1] == 7 + steps)


def test_default_times_are_multiples_of_the_relaxation_time():
    problem = InMemory({"kind": "gaussian"}, 2, 0.5).problem
    assert (problem.time, problem.burn_in) == pytest.approx([n / (1 - 0.9**0.5) for n in (50, 10)])


def test_what_cannot_be_run_is_refused():
    with pytest.raises(InputError, match="time and burn_in are required"):
        InMemory(model(m=0), 2, 0.5)
    with pytest.raises(InputError, match="L must be between"):
        InMemory({"kind": "gaussian", "m": 1e21, "L": 1e22}, 2, 0.5)
    with pytest.raises(InputError, match="gamma must be between"):
        InMemory({"kind": "gaussian"}, 2, 0.5, dynamics={"gamma": 1e200})
    with pytest.raises(InputError, match="past the limit"):
        InMemory({"kind": "gaussian"}, 2, 1e-12)
