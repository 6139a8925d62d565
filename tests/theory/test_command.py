import json
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from ubusweep import InputError, Study, theory
from ubusweep.cli import app
from ubusweep.report.theory import show_theory, theory_data

CASE = '[target]\nkind = "gaussian"\nm = 1\nL = 10\n[grid]\nd = 16\nh = [0.005, 0.25]\n'


def test_the_known_values_as_json_and_text(tmp_path):
    (path := tmp_path / "study.toml").write_text(CASE)
    data = json.loads(CliRunner().invoke(app, ["theory", str(path), "--json", "--epsilon", "0.1"]).stdout)
    assert data["theorem_11"] == [pytest.approx({"d": 16, "C0": 11.44123, "C1": 0.1825742, "C2": 1.719933})]
    assert data["contraction"][0]["r"] == pytest.approx(0.04999378)
    small, large = data["bounds"]
    found = small["R_h_printed"], small["printed"], small["exact"], large["R_h_printed"]
    assert found == pytest.approx((0.02138561, 0.00205476, 2.058817e-6, -1.200538), rel=3e-6)
    assert (small["printed_failure"], small["certified"], large["printed"]) == (None, False, None)
    assert data["largest_steps"][0]["printed"] == pytest.approx(1 / 114, rel=0.01)
    for plan in data["plans"]:
        assert plan["certified"] == (plan["form"] == "squared")
        assert (
            theory.distance_after("ubu", np.linspace(1, 10, 16), plan["h"], 2, 0.1, plan["steps"])["P"] < 0.1
        )
    text = CliRunner().invoke(app, ["theory", str(path)]).stdout
    assert all(part in text for part in ("10 (proved)", "11.44", "0.002055", "R_h = -1.201 at h = 0.25"))


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"dynamics": {"gamma": 3}}, "γ = 2"),
        ({"dynamics": {"schemes": "baoab"}}, "for ubu"),
        ({"grid": {"d": 4, "h": 2.5}}, "h ≤ 2"),
        ({"dynamics": {"c": 1}}, "contraction (9)"),
        ({"target": {"kind": "network", "m": -1}, "run": {"time": 1, "burn_in": 1}}, "m > 0"),
    ],
)
def test_the_hypothesis_that_fails_is_named(tables, cause, capsys):
    data = theory_data(Study(**{"target": {"kind": "gaussian"}, "grid": {"d": 4, "h": 0.001}} | tables))
    assert np.isnan(data["bounds"][0]["printed"])
    show_theory(data)
    assert cause in capsys.readouterr().out


def cubic_study(**stated):
    """‖x‖²/2 + x₁‖x‖²/600, whose L1s is √(d + 8)/300."""

    def build(d):
        def grad(x):
            return x + (2 * x[:, :1] * x + np.eye(1, d) * np.sum(x * x, axis=1, keepdims=True)) / 600

        return SimpleNamespace(grad=grad, **{"m": 0.8, "L": 1.2} | stated)

    return Study(target={"kind": "python", "factory": build}, grid={"d": [16, 32, 64], "h": 0.001})


def test_a_users_gradient_shows_how_l1s_grows(capsys):
    data, d = theory_data(cubic_study()), np.array([16, 32, 64])
    assert data["growth"]["exponent"] == pytest.approx(
        np.polyfit(np.log(d), np.log(d + 8) / 2, 1)[0], abs=0.01
    )
    assert [row["L1s"] for row in data["constants"]] == pytest.approx(np.sqrt(d + 8) / 300, rel=0.01)
    assert not any(row["certified"] for row in data["bounds"] + data["plans"])
    assert not data["warnings"]
    show_theory(data)
    text = capsys.readouterr().out
    assert all(part in text for part in ("0.8 (stated)", "(sampled)", "it grows", "a guide, not a bound"))


def test_stated_constants_that_the_gradient_contradicts_are_named():
    data = theory_data(cubic_study(m=1.1, L1s=0.02))
    named = [warning.split(" = ")[0].split()[-1] for warning in data["warnings"]]
    assert named == ["m", "m", "L1s", "m", "L1s"]
    assert data["growth"]["low"] > 0


def test_a_plan_allows_for_the_studys_start():
    measure = {"kind": "convergence", "epsilon": 0.1, "start": 1e6}
    data = theory_data(Study(target={"kind": "gaussian", "L": 1}, grid={"d": 4, "h": 1}, measure=measure))
    for plan in data["plans"]:
        bound = theory.bias_bound(4, 1, 1, 0, 2, 1, plan["h"], form=plan["form"])
        assert bound.after(plan["steps"], 1e6 * np.sqrt(8)) <= 0.1


@pytest.mark.parametrize("epsilon", [0, -1, np.nan])
def test_epsilon_must_be_positive(epsilon):
    with pytest.raises(InputError, match="epsilon must be"):
        theory_data(cubic_study(), [epsilon])
