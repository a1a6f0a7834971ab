"""The pieces of the learned class, each against a direct computation."""

from collections import Counter

import numpy as np
import pytest

from shortmem.learning import Budget, Task
from shortmem.learning.golf import golf
from shortmem.learning.golf.archive import Archive
from shortmem.learning.golf.cuts import gap
from shortmem.learning.golf.evidence import View, evidence
from shortmem.learning.golf.geometry import Means, Metric, squared_norms
from shortmem.learning.golf.symbols import TO_SPLIT, WIDE_GAP, Alphabet
from shortmem.sources import new_generator
from shortmem.sources.locks import fog_lock
from shortmem.steps import Windows

rng_for = np.random.default_rng


def one_stratum(classes):
    return [View(np.arange(len(classes)), classes, np.zeros(classes.max() + 1, np.int64))]


@pytest.mark.parametrize("n_classes", [2, 30, 1000])
@pytest.mark.parametrize("share", [0.005, 0.5])
def test_chance_gives_no_evidence(n_classes, share):
    rng = rng_for(0)
    views = one_stratum(rng.integers(n_classes, size=3000))
    found = [evidence(views, (rng.random(3000) < share).astype(np.int8)) for _ in range(100)]
    assert max(found) < TO_SPLIT * 0.7


def test_a_rare_sure_class_is_evidence_and_a_slight_lean_is_not():
    rng = rng_for(0)
    classes = rng.integers(500, size=3000)
    assert evidence(one_stratum(classes), (classes == 7).astype(np.int8)) > TO_SPLIT
    classes = rng.integers(2, size=100_000)
    leaning = rng.random(len(classes)) < 0.45 + 0.1 * classes
    assert evidence(one_stratum(classes), leaning.astype(np.int8)) < 0


def test_a_point_is_left_out_of_its_own_mean():
    points, labels = rng_for(0).normal(size=(9, 5)).astype("f4"), np.arange(9) % 2
    norms = squared_norms(points)
    means = Means.fit(points, labels, norms)
    distances = means.distances(points, labels, norms)
    for row, cluster in np.ndindex(9, 2):
        others = points[(labels == cluster) & (np.arange(9) != row)]
        plain = np.sum((points[row] - others.mean(axis=0)) ** 2)
        assert distances[row, cluster] == pytest.approx(plain - means.noise / len(others), abs=1e-4)


def test_the_metric_whitens_strong_noise():
    rng = rng_for(0)
    points = rng.normal(size=(1200, 40)) + rng.normal(size=(1200, 5)) @ rng.normal(size=(5, 40))
    points = points.astype("f4")
    metric = Metric.fit(points, np.zeros(1200, int), rng)
    assert min(variances := np.linalg.eigvalsh(np.cov(metric.whiten(points).T))) > 0.5
    assert max(variances) < 1.7
    weights = rng.normal(size=(2, 40)).astype("f4")
    scores = metric.whiten(points) @ weights.T
    assert np.allclose(points @ metric.pull_back(weights).T, scores, atol=1e-3)


def test_looks_that_behave_alike_share_a_symbol_and_irrelevant_bits_make_none():
    rng = rng_for(0)
    looks = rng.integers(12, size=3000)
    points = 3 * np.eye(12)[looks] + 0.2 * rng.normal(size=(3000, 12))
    bits = rng.integers(2, size=(3000, 8)) + 0.1 * rng.normal(size=(3000, 8))
    vectors, alphabet = np.hstack([points, bits]).astype("f4"), Alphabet(20, rng, None)
    for _ in range(6):
        symbols = alphabet.revise(vectors, lambda: one_stratum(looks % 3), True, False)
    assert alphabet.n_symbols <= 6
    assert len(set(zip(symbols, looks % 3, strict=True))) == alphabet.n_symbols


def test_thinning_keeps_each_step_with_its_own_observations():
    rng, store = rng_for(0), Archive(1, 2, window=1, horizon=3)
    store._capacity = 200
    for first in range(0, 900, 100):
        names = 10 * np.arange(first, first + 100)[:, None] + np.arange(4)
        steps, _ = Windows.of_symbols(names, np.zeros((100, 3), int)).as_steps()
        steps.kinds[:] = np.tile([1, 1, 3, 0], 100)
        vectors = names.reshape(-1, 1).astype("f4")
        store.add(steps, vectors, np.flatnonzero(steps.kinds), rng.random(300), 0)
    assert 30 < len(store.steps[1]) < len(store.observations[1]) <= 200
    assert (np.diff(store.symbols(1)) == 1).all()
    assert np.array_equal(store.observations[1]["vector"][:, 0], store.observations[1]["symbol"])


def test_replaying_the_archive_gives_the_counts_of_the_steps_themselves():
    lock, budget = fog_lock(4), Budget(episodes=5000)
    learner = golf(Task(lock, new_generator(0), budget))
    learned = learner.candidates
    learned.revise = lambda: False
    for _ in range(2):
        learner.advance(budget)

    def edges():
        counts = learned.contexts.counts()
        return Counter(dict(zip(map(tuple, counts.links), counts.sums[:, 0], strict=False)))

    before = edges()
    learned.contexts.forget(np.arange(4))
    assert edges().total() == 0
    for level in range(4):
        learned.contexts.add(*learned.archive.replay(level))
    assert edges() == before
    assert before.total() == budget.steps


def test_a_few_strays_of_two_kinds_count_as_a_wide_gap_when_stuck():
    points = rng_for(0).normal(size=(5000, 32)).astype("f4")
    points[:, 0] += 20 * (np.arange(5000) >= 8)
    points[:2, 1] += 24
    points[2:8, 2] += 24
    strays = np.arange(5000) < 8
    assert gap(points, strays) < WIDE_GAP < gap(points, strays, loose=True)
