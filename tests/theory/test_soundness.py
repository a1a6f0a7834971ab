"""No bound is below the error that it bounds. benchmarks/theory.py runs many more models."""

import pytest
from theory.brute_force import optimal_bracket
from theory.cases import all_bounds

from shortmem.analysis.finite_window import bounds

SEEDS = range(36)


def broken(seeds):
    return (
        (seed, name)
        for seed in seeds
        for name, bound in all_bounds(seed, optimal_bracket)
        if bound.error[0] > bound.total
    )


def test_no_bound_is_below_its_error():
    assert not list(broken(SEEDS))


@pytest.mark.parametrize("part", ["memory_bound", "mean_square_bound", "uniform_bound"])
def test_the_sample_would_catch_a_part_that_is_too_small(monkeypatch, part):
    true = getattr(bounds, part)
    monkeypatch.setattr(bounds, part, lambda *arguments: true(*arguments) / 10)
    assert any(broken(SEEDS))
