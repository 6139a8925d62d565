import pytest

from ubusweep.sweep.calibration import _rate


def test_a_slow_first_run_of_each_length_does_not_end_the_timing():
    seen = set()

    def seconds(count):
        assembling = 0.04 * (count not in seen)
        seen.add(count)
        return assembling + 5e-4 + 2e-5 * count

    assert _rate(seconds, one=9e-4, count=4, most=2**20) == pytest.approx(2e-5, rel=0.03)
