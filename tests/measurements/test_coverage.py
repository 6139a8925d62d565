import pytest

from repeats import coverage


@pytest.mark.parametrize(("target", "dimensions"), [("gaussian", (4, 16)), ("product", (4, 16))])
def test_intervals_cover_the_truth_and_are_not_much_too_wide(target, dimensions):
    """The quick form of benchmarks/coverage.py. If the rate is 95%, one of the 8 values is covered under 85
    times in 100 with a chance of 0.03%; a width's estimate is good to about a tenth."""
    for covered, width in coverage(target, "ubu", dimensions, (0.5, 0.25), 100).values():
        assert covered >= 0.85
        assert 1 < width < 2.2
