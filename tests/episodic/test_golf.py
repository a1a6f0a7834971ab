from collections import Counter
from itertools import product

import numpy as np
import pytest
from episodic.cases import parity_memory, task_for

import shortmem
from shortmem import InputError, Mixture, WindowPolicy
from shortmem.analysis import exact_value
from shortmem.analysis.episodic import ClassOnModel, MegastateMDP, decode, latent_values, own_class
from shortmem.learning.golf.exact import ExactLoop, exact_golf
from shortmem.learning.golf.finite import FiniteSet, practical_radius
from shortmem.learning.golf.loop import GolfLoop
from shortmem.models.episodic_problems import decodable, hadamard, lock
from shortmem.policies.function_class import FiniteClass


def losses_by_hand(tables, batch, level, own, after):
    total = 0.0
    for row in np.flatnonzero((batch.ages == level) & (batch.kinds > 0)):
        seen, then = batch.symbols[row : row + 2, 0]
        later = tables[level + 1][after, then].max() if level + 1 < len(tables) else 0
        total += (tables[level][own, seen, batch.actions[row]] - batch.rewards[row] - later) ** 2
    return total


@pytest.mark.parametrize("is_product", [True, False])
def test_the_optimistic_choice_matches_brute_force(is_product):
    outcomes = Counter()
    for seed in range(30):
        rng = np.random.default_rng(seed)
        task = task_for(decodable(states=2, observations=3, memory=1, horizon=3, seed=seed), seed)
        tables, radius = rng.random((3, 5, 3, 2)), rng.uniform(0, 1.5)
        functions = FiniteClass.from_tables(tables[:, :4], product=is_product, extra=tables[:, 4:])
        batch = task.open(0).collect(WindowPolicy.uniform(task.source.interface), 24)
        starts = np.flatnonzero(batch.ages == 0)
        candidates = FiniteSet(functions, task.source, radius, 1.0)
        candidates.see_starts(batch, starts)
        for rows in np.array_split(np.flatnonzero(batch.kinds), 3):
            candidates.add(batch, rows)

        cells = product(range(3), range(5), range(4))
        losses = np.reshape([losses_by_hand(tables, batch, *cell) for cell in cells], (3, 5, 4))
        excess = losses - losses.min(axis=1, keepdims=True)
        ranked = []
        for f in product(range(4), repeat=3) if is_product else [(i,) * 3 for i in range(4)]:
            own = excess[range(3), f, (*f[1:], 0)]
            assert (f in candidates) == (own.max() <= radius)
            if own.max() <= radius:
                promise = tables[0, f[0], batch.symbols[starts, 0]].max(axis=1).mean()
                ranked.append((-promise, own.sum(), f))
        outcomes[bool(ranked)] += 1
        if ranked:
            assert candidates.most_optimistic() == min(ranked)[2]
        else:
            with pytest.raises(InputError, match="not realisable"):
                candidates.choose()
    assert outcomes[True] > 10


def test_q_star_stays_in_the_set_at_either_radius_but_not_at_a_tiny_one():
    """Rivals close to Q* are the ones that noise can favour. Every epoch is checked."""
    model = lock(memory=1, win=0.6, luck=0.4)
    mdp, rng = MegastateMDP(model), np.random.default_rng(0)
    tables = [
        np.concatenate([best[None], best + rng.normal(0, 0.2, (19, *best.shape))]).clip(0, 1)
        for best in mdp.optimal_values
    ]
    functions, worst = FiniteClass.from_tables(tables, mdp.windows), []
    for seed in range(100):
        learner = exact_golf(task := task_for(model, seed), functions=functions, start_episodes=1)
        excess = []
        for _ in range(16):
            learner.advance(task.budget)
            excess.append(learner.candidates.excess((0, 0)).max())
        worst.append(max(excess))
    theorem = exact_golf(task, functions=functions, radius="theorem", epochs=15).candidates.radius
    assert theorem == pytest.approx(np.log(400 * 15 * 2 / 0.05))
    assert np.mean(np.array(worst) > theorem) <= 0.05
    assert np.mean(np.array(worst) > practical_radius(functions, 0.05)) <= 0.05
    assert np.mean(np.array(worst) > 0.3) > 0.2


@pytest.mark.parametrize("collect", [GolfLoop.collect, ExactLoop.collect])
@pytest.mark.parametrize("plain", [False, True])
def test_only_the_m_actions_up_to_the_level_are_uniform(collect, plain):
    mdp = MegastateMDP(decodable(memory=2))
    zeros = FiniteClass.from_tables([0 * table[None] for table in mdp.rewards], mdp.windows)
    learner = exact_golf(task := task_for(mdp.model), functions=zeros, plain=plain)
    strayed, data = np.zeros((5, 5)), np.zeros(5)
    for _ in range(20):
        for batch, rows in collect(learner, learner.candidates.choose(), task.budget):
            for row, level in zip(rows, batch.ages[rows], strict=True):
                strayed[level] += batch.actions[row - level :][:5]
                data[level] += 1
    assert task.budget.episodes == (20 if plain else 100)
    assert (data == 20).all()
    assert np.array_equal(strayed > 0, (np.eye(5) + np.eye(5, k=-1)) * (not plain))


def test_the_output_is_the_uniform_mixture_of_the_epochs():
    result = shortmem.learn("hadamard", method="golf", epochs=100, start_episodes=200)
    values = [exact_value(hadamard(), member) for member in result.policy.members]
    assert result.episodes == 200 + 100 * 3
    assert isinstance(result.policy, Mixture)
    assert np.allclose(
        result.policy.probabilities * 100, np.round(result.policy.probabilities * 100)
    )
    assert 5 / 8 < result.value < 3 / 4
    assert values[result.policy.best] == pytest.approx(3 / 4)


@pytest.mark.parametrize("source", ["lock", "hadamard:noisy=true", "decodable"])
@pytest.mark.parametrize("method", ["golf", "olive"])
def test_built_ins_are_solved(source, method, tmp_path):
    options = {"epochs": 150, "single_policy": True} if method == "golf" else {}
    result = shortmem.learn(source, method=method, out=tmp_path / "p.npz", **options)
    best = {"l": 1, "h": 0.75, "d": MegastateMDP(decodable()).optimal_value}[source[0]]
    assert result.value == pytest.approx(best, abs=0.01)
    assert shortmem.evaluate(source, tmp_path / "p.npz").value == pytest.approx(result.value)


def test_olive_needs_a_round_for_each_observation():
    results = [shortmem.learn(hadamard(observations=n), method="olive") for n in (8, 32)]
    assert [result.rounds for result in results] == [8, 32]
    assert all(result.accepted for result in results)
    assert not shortmem.learn("hadamard", method="olive", episodes=1000).accepted


@pytest.mark.parametrize("method", ["golf", "olive"])
def test_a_class_without_q_star_ends_empty(method):
    model = hadamard(observations=4)
    analysis = ClassOnModel(model, own_class(model))
    tables = [table.transpose(2, 0, 1) for table in analysis.values]
    functions = FiniteClass.from_tables(
        [table[:-1] for table in tables],
        analysis.mdp.windows,
        product=False,
        extra=[table[-1:] for table in tables],
    )
    with pytest.raises(InputError, match="not realisable"):
        shortmem.learn(model, method=method, functions=functions)


def test_callables_save_and_load_with_their_class(tmp_path):
    model = parity_memory()
    latent = np.vstack([latent_values(model)[0], *latent_values(model)])

    def best(windows):
        return latent[decode(model, windows)]

    def hopeful(windows):
        return np.tile([0.0, 1.0], (len(windows), 1))

    functions = FiniteClass.from_callables([[hopeful, best]] * 5, window=2, product=False)
    assert ClassOnModel(model, functions).realisable
    options = {"functions": functions, "radius": 0.5, "epochs": 12, "single_policy": True}
    result = shortmem.learn(model, method="golf", out=tmp_path / "p.npz", **options)
    assert result.value == pytest.approx(0.65625)
    loaded = shortmem.load_policy(tmp_path / "p.npz", features=functions)
    assert exact_value(model, loaded) == pytest.approx(0.65625)
    with pytest.raises(InputError, match="features=that_class"):
        shortmem.load_policy(tmp_path / "p.npz")


def test_a_table_has_an_axis_for_each_slot():
    tables = [np.zeros((1, 3, 2)), np.arange(36.0).reshape(1, 3, 2, 3, 2)]
    windows = MegastateMDP(lock(memory=2)).windows[1]
    values = FiniteClass.from_tables(tables, 1).values(1, windows)[..., 0]
    assert np.array_equal(values, tables[1][0, 0, windows.actions[:, 0], 0])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"radius": "wide"}, "practical, theorem or a number"),
        ({"radius": "theorem", "seconds": 1}, "give --epochs"),
        ({"epochs": 0}, "--epochs must be"),
        ({"delta": 2}, "--delta must lie"),
        ({"window": 0}, "reads a window of 1"),
        ({"functions": [1, 2]}, "FiniteClass.from_tables"),
        ({"functions": FiniteClass.from_tables([np.zeros((1, 3, 2))])}, "has 1 levels"),
        ({"functions": FiniteClass.from_tables(np.zeros((3, 1, 3, 5)))}, "does not fit"),
        ({"functions": FiniteClass.from_tables(np.zeros((3, 1, 1, 2)))}, "no row for"),
        ({"functions": FiniteClass.from_callables([[len]] * 3)}, "returned the shape"),
    ],
)
def test_bad_options(options, complaint):
    with pytest.raises(InputError, match=complaint):
        shortmem.learn("lock:memory=2", method="golf", **options)


def test_start_values_are_within_epsilon():
    functions, errors = own_class(hadamard()), []
    for seed in range(20):
        learner = exact_golf(task := task_for(hadamard(), seed), functions=functions, epsilon=0.02)
        learner.advance(task.budget)
        errors.append(np.abs(learner.candidates.start_values - [*[7 / 8] * 15, 3 / 4]).max())
    assert task.budget.episodes == np.ceil(np.log(2 * 16 / 0.05) / (2 * 0.02**2))
    assert 0 < max(errors) < 0.02


def test_plain_golf_solves_the_hadamard_instance_too():
    result = shortmem.learn("hadamard", method="golf", plain=True, single_policy=True, epochs=100)
    assert result.value == pytest.approx(3 / 4)
    assert result.episodes == result.start_episodes + 100
