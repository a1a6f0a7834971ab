from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from episodic.cases import (
    beginnings,
    best_over_histories,
    decodable_cases,
    parity_memory,
    random_layered,
    random_stationary,
    successors,
)

from shortmem import InputError
from shortmem.analysis import exact_value
from shortmem.analysis.episodic import (
    BeliefOperator,
    ClassOnModel,
    MegastateMDP,
    MomentMatching,
    decode,
    factorise,
    latent_values,
    moment_matched_rank,
    own_class,
    sample_sizes,
)
from shortmem.models.episodic_problems import decodable, hadamard, linear_mdp
from shortmem.models.problems import tiger
from shortmem.policies.function_class import FiniteClass


@cache
def cases():
    stationary = decodable_cases(lambda seed: random_stationary(seed, 5), 4)
    three_step = MegastateMDP(decodable(states=2, observations=2, memory=3))
    return [three_step, *decodable_cases(random_layered, 4), *stationary]


def random_policy(mdp, rng):
    return [rng.dirichlet([0.3] * mdp.model.n_actions, size) for size in mdp.sizes]


def random_class(mdp, rng, count):
    tables = [rng.random((count, *table.shape)) for table in mdp.rewards]
    return FiniteClass.from_tables(tables, mdp.windows, product=False)


def test_parity_memory():
    model = parity_memory()
    mdp = MegastateMDP(model)
    latent = np.array(
        [
            [[0.65625, 0.59375], [0.65625, 0.59375]],
            [[0.5625, 0.5625], [0.5625, 0.5625]],
            [[0.1875, 0.5625], [0.5625, 0.1875]],
            [[0.1875, 0.09375], [0.375, 0.5625]],
            [[0, 0], [0, 0]],
        ]
    ).reshape(-1, 2)
    assert mdp.sizes == [2, 12, 48, 48, 32]
    assert mdp.optimal_value == pytest.approx(0.65625)
    for windows, values in zip(mdp.windows, mdp.optimal_values, strict=True):
        assert np.allclose(values, latent[decode(model, windows)])
    assert np.allclose(np.vstack(latent_values(model)), latent[[0, *range(2, 10)]])
    with pytest.raises(InputError, match=r"window of 1 does not decode .* level 3"):
        MegastateMDP(model, 1)


def test_megastates_and_belief_operators_reach_the_optimum_over_histories():
    for mdp in cases():
        best = pytest.approx(best_over_histories(mdp.model))
        assert mdp.optimal_value == best
        assert exact_value(mdp.model, mdp.optimal_policy()) == best
        assert exact_value(mdp.model, BeliefOperator(mdp.model).controller()) == best


def test_an_undecodable_model_is_refused():
    with pytest.raises(InputError, match="no belief operator"):
        BeliefOperator(tiger())
    with pytest.raises(InputError, match="no window decodes"):
        MegastateMDP(tiger().with_objective(horizon=3))


def test_realisability_and_completeness():
    mdp = MegastateMDP(parity_memory())
    rng = np.random.default_rng(0)
    noise = [rng.random(table.shape) for table in mdp.optimal_values]
    pairs = enumerate(zip(mdp.optimal_values, noise, strict=True))
    scattered = [np.array([best, other] if h % 2 else [other, best]) for h, (best, other) in pairs]

    def analysed(**options):
        return ClassOnModel(mdp.model, FiniteClass.from_tables(scattered, mdp.windows, **options))

    assert analysed().nearest_to_optimal() == ((1, 0, 1, 0, 1), 0)
    assert analysed().realisable
    assert not analysed(product=False).realisable
    assert not analysed().complete
    backups = [mdp.backup(h, noise[(h + 1) % 5][..., None])[None, ..., 0] for h in range(5)]
    assert analysed(extra=backups).complete


def test_bellman_errors_add_up_to_the_gap_between_promise_and_value():
    rng = np.random.default_rng(0)
    for mdp in cases():
        model, member = mdp.model, (0,) * mdp.horizon
        functions = random_class(mdp, rng, 1)
        analysis, policy = ClassOnModel(model, functions), functions.policy(model.interface, member)
        errors = [analysis.bellman_errors(h, [policy]).item() for h in range(mdp.horizon)]
        promise = mdp.start @ analysis.values[0].max(axis=(1, 2))
        gap = errors @ model.discount ** np.arange(mdp.horizon)
        assert gap == pytest.approx(promise - exact_value(model, policy))


@pytest.mark.parametrize("noisy", [False, True])
def test_appendix_d(noisy):
    model = hadamard(observations=8, noisy=noisy)
    functions = own_class(model)
    analysis = ClassOnModel(model, functions)
    assert np.allclose(analysis.bellman_errors(1), np.diag([0.25] * 7 + [0]))
    assert np.allclose(analysis.mdp.start @ analysis.values[0].max(axis=1), [7 / 8] * 7 + [3 / 4])
    assert exact_value(model, functions.policy(model.interface, (3, 3, 3))) == pytest.approx(5 / 8)
    assert analysis.bellman_rank() == 7
    assert moment_matched_rank(analysis) == 1
    assert analysis.realisable
    assert analysis.complete


def paths(mdp, level, act):
    """The chance of each (history, states) at a level, if `act` gives the actions' chances."""
    table = successors(mdp.model)
    law = {(seen, (state,)): chance for (seen, state), chance in beginnings(mdp.model).items()}
    for _ in range(level):
        law = {
            ((*seen, action, symbol), (*states, after)): chance * taken * moved
            for (seen, states), chance in law.items()
            for action, taken in enumerate(act(seen, states))
            for after, symbol, moved in table[states[-1], action]
        }
    return law


def megastate_numbers(mdp):
    numbers = {}
    for level, windows in enumerate(mdp.windows):
        for z, (seen, taken) in enumerate(zip(windows.observations, windows.actions, strict=True)):
            slots = np.insert(seen, np.arange(1, len(seen)), taken)
            numbers[level, tuple(slots[slots >= 0].tolist())] = z
    return lambda seen: numbers[len(seen) // 2, seen[-2 * mdp.window - 1 :]]


def handed_over(mdp, level, roll_in, matched):
    """The law of the megastate, with μ taken straight from Definition B.1."""
    first, number = max(level - mdp.window, 0), megastate_numbers(mdp)
    sums = defaultdict(float)
    for h in range(first, level):
        law = paths(mdp, h, lambda seen, _: matched[len(seen) // 2][number(seen)])
        for (seen, states), chance in law.items():
            sums[seen[2 * first :], states[first:]] += chance * matched[h][number(seen)]

    def act(seen, states):
        if len(states) <= first:
            return roll_in[len(seen) // 2][number(seen)]
        masses = sums[seen[2 * first :], states[first:]]
        return masses / masses.sum()

    law = paths(mdp, level, act)
    return np.bincount([number(seen) for seen, _ in law], list(law.values()))


def test_moment_matching_follows_its_definition_and_lemma_b_2():
    rng = np.random.default_rng(1)
    differs = False
    for mdp in cases():
        roll_in, matched = random_policy(mdp, rng), random_policy(mdp, rng)
        for level in range(mdp.horizon):
            matching, values = MomentMatching(mdp, level), rng.random(mdp.sizes[level])
            law = matching.occupancy(roll_in, matched)
            past, future = matching.past(roll_in), matching.future(values, matched)
            assert np.allclose(law, handed_over(mdp, level, roll_in, matched))
            assert np.allclose(matching.occupancy(matched, matched), mdp.occupancy(matched)[level])
            assert past @ future == pytest.approx(law @ values)
            assert past.sum() == pytest.approx(1)
            first = matching.first_level
            differs |= not np.allclose(law, mdp.occupancy(roll_in[:first] + matched[first:])[level])
    assert differs


def test_matching_only_the_latest_state_and_observation_fails_for_three_steps():
    mdp = cases()[0]
    policy, number = random_policy(mdp, np.random.default_rng(2)), megastate_numbers(mdp)
    sums = defaultdict(float)
    for h in (2, 3):
        law = paths(mdp, h, lambda seen, _: policy[len(seen) // 2][number(seen)])
        for (seen, states), chance in law.items():
            sums[seen[-1], states[-1]] += chance * policy[h][number(seen)]

    def act(seen, states):
        own = (
            sums[seen[-1], states[-1]] if len(states) > 2 else policy[len(seen) // 2][number(seen)]
        )
        return own / own.sum()

    law = paths(mdp, 4, act)
    shortcut = np.bincount([number(seen) for seen, _ in law], list(law.values()))
    assert np.abs(shortcut - mdp.occupancy(policy)[4]).sum() > 0.05


def test_lemmas_b_9_and_b_11():
    model = linear_mdp(rank=2, states=6, observations=6)
    analysis = ClassOnModel(model, random_class(MegastateMDP(model), np.random.default_rng(0), 10))
    for level in range(model.horizon):
        past, future = factorise(analysis, level)
        low_past, low_future = factorise(analysis, level, linear=True)
        assert past.shape[1] <= 6
        assert low_past.shape[1] <= 2
        assert np.allclose((past * future).sum(axis=1), analysis.bellman_errors(level).diagonal())
        assert np.allclose(low_past @ low_future.T, past @ future.T)
        assert np.linalg.norm(low_past, axis=1).max() <= 1 + 1e-12
        assert np.linalg.norm(low_future, axis=1).max() <= 2 * np.sqrt(2)
    assert moment_matched_rank(analysis) == 2 < analysis.bellman_rank()


def test_sample_sizes():
    sizes = {"actions": 2, "horizon": 3, "epsilon": 0.5, "delta": np.exp(-1)}
    tabular = sample_sizes.megastate_episodes(observations=5, memory=2, **sizes)
    assert tabular == pytest.approx(100 * 3 * 4, abs=1)
    sampled = sample_sizes.importance_sampling_episodes(log_policies=9, constant=2, **sizes)
    assert sampled == pytest.approx(2 * 3 * 8 * 10 * 4, abs=1)
    assert sample_sizes.megastate_episodes(observations=1000, memory=200, **sizes) > 10**600
    assert sample_sizes.log_belief_policies(
        states=2, actions=3, observations=4, horizon=5
    ) == pytest.approx(240 * np.log(6))

    golf = sample_sizes.golf_parameters(rank=4, memory=2, log_cover=lambda w: -np.log(w), **sizes)
    width = 0.25 / (9 * 4 * 4 * np.log(8))
    assert golf.cover_width == pytest.approx(width)
    assert golf.start_episodes == np.ceil(4 * (np.log(2) + 1))
    assert golf.epochs == np.ceil((np.log(96 / width) + 1) / width)
    assert golf.radius == pytest.approx(np.log(3 * golf.epochs / width) + 1 + golf.epochs * width)
    with pytest.raises(InputError, match="between 0 and 1"):
        sample_sizes.golf_parameters(rank=4, memory=2, log_cover=1, **sizes | {"epsilon": 0})
