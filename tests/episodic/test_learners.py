"""UCB-VI and IS-RL, and what all four learners share."""

from itertools import product

import gymnasium
import numpy as np
import pytest
from episodic.cases import best_over_histories, parity_memory, task_for
from gymnasium.spaces import Discrete

import shortmem
from shortmem import POMDP, Controller, InputError, Mixture, TooLargeError, WindowPolicy
from shortmem.analysis import exact_value
from shortmem.learning.is_rl import ImportanceSampling, likelihoods
from shortmem.learning.ucbvi import UCBVI
from shortmem.models.episodic_problems import lock
from shortmem.models.problems import machine_repair, random_model, tiger
from shortmem.policies.function_class import FiniteClass


def seen_mdp(seed=0, states=6, **rewards):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.full(states, 0.3), (2, states))
    rewards = rewards or {"rewards": rng.random((2, states))}
    return POMDP.from_arrays(
        moves, np.eye(states), **rewards, discount=1, first_observation=True, horizon=3
    )


@pytest.mark.parametrize("bonus", ["hoeffding", "bernstein"])
def test_ucbvi_needs_the_decoding_window(bonus):
    results = [
        shortmem.learn(parity_memory(), method="ucbvi", window=window, bonus=bonus, episodes=20_000)
        for window in (0, 2)
    ]
    assert results[0].value < 0.6
    assert results[1].value == pytest.approx(0.65625, abs=0.005)
    assert results[1].megastates <= 2 + 12 + 48 + 48 + 32


@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize("window", [0, 1])
def test_ucbvi_has_sublinear_regret(stationary, window):
    model, best = seen_mdp(), best_over_histories(seen_mdp())
    early, late = (
        shortmem.learn(model, method="ucbvi", window=window, stationary=stationary, episodes=count)
        for count in (300, 20_000)
    )
    assert late.value == pytest.approx(best, abs=0.01)
    assert best - late.training_return < (best - early.training_return) / 3
    assert window or late.megastates == (6 if stationary else 18)


@pytest.mark.parametrize("bonus", ["hoeffding", "bernstein"])
def test_ucbvi_is_optimistic_at_scale_one(bonus):
    model = lock(memory=1, actions=3, win=0.6, luck=0.5)
    learner = UCBVI(task := task_for(model), bonus=bonus, bonus_scale=1)
    while task.budget.episodes < 20_000:
        learner.advance(task.budget)
        weights = learner.counts.plan(learner.scale, 1, learner.current_bonus())
        assert weights.max() >= 0.6
    assert weights[np.isfinite(weights)].max() < 2
    assert exact_value(model, learner.policy()) == pytest.approx(0.6)


def test_ucbvi_stores_only_what_it_sees_and_can_replan_every_episode():
    result = shortmem.learn("lock:memory=40", method="ucbvi", episodes=20, replan=1)
    assert result.megastates <= 20 * 41
    assert result.plans == 20


@pytest.mark.parametrize("method", ["ucbvi", "is-rl", "golf", "olive"])
def test_units_and_costs_change_nothing(method, monkeypatch):
    monkeypatch.setattr("shortmem.learning.belief_search.MOST_KEYS", 0)
    rewards = np.random.default_rng(1).integers(9, size=(2, 6)) / 8
    models = [seen_mdp(rewards=rewards), seen_mdp(costs=64 - 16 * rewards)]
    moves, tables = models[0].transitions.toarray(), [np.zeros((1, 6, 2))]
    for _ in range(3):
        best = rewards + (moves @ tables[0][0].max(axis=1)).reshape(2, 6)
        tables.insert(0, np.array([best.T, best.T[:, ::-1] + 1, best.T[::-1] + 0.5]))
    shifted = [16 * table - 64 * (3 - level) for level, table in enumerate(tables[:3])]
    results = []
    for model, own in zip(models, (tables[:3], shifted), strict=True):
        options = {"functions": FiniteClass.from_tables(own)} if method in ("golf", "olive") else {}
        results.append(shortmem.learn(model, method=method, episodes=900, **options))
    assert results[1].value == pytest.approx(3 * 64 - 16 * results[0].value)


class Corridor(gymnasium.Env):
    """Action 1 goes on, and pays 5 at the third step. Action 0 pays 1 and ends the episode."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += 1
        return 0, 5.0 * (self.place == 3) if action else 1.0, not action, False, {}


CORRIDOR_CLASS = FiniteClass.from_tables([[[[1, 5]], [[6, 0]]]] * 3)
ON_CORRIDOR = {
    "ucbvi": {},
    "is-rl": {"latent_states": 1},
    "golf": {"functions": CORRIDOR_CLASS, "single_policy": True},
    "olive": {"functions": CORRIDOR_CLASS},
}


@pytest.mark.parametrize("method", ON_CORRIDOR)
def test_on_an_environment_that_can_end_early(method, monkeypatch):
    monkeypatch.setattr("shortmem.analysis.values.MOST_EPISODES", 50)
    options = {"method": method, "horizon": 3, "jobs": 1} | ON_CORRIDOR[method]
    episodes = 3000 if method == "olive" else 600
    assert shortmem.learn(Corridor, episodes=episodes, return_range="0,6", **options).value == 5
    with pytest.raises(InputError, match="Give --reward-range"):
        shortmem.learn(Corridor, **options)
    with pytest.raises(InputError, match=r"paid 5, outside the range from 0 to 1. Widen --reward"):
        shortmem.learn(Corridor, reward_range=(0, 1), **options)
    with pytest.raises(InputError, match="Widen --return-range"):
        shortmem.learn(Corridor, return_range=(0, 4), **options)


@pytest.mark.parametrize("method", ON_CORRIDOR)
@pytest.mark.parametrize("budget", [{"steps": 1}, {"steps": 1001}, {"episodes": 1}])
def test_budgets_are_kept(method, budget):
    result = shortmem.learn("lock", method=method, **budget)
    assert all(getattr(result, unit) == limit for unit, limit in budget.items())
    assert 0 <= result.value <= 1


@pytest.mark.parametrize(
    ("method", "options", "complaint"),
    [
        ("ucbvi", {"horizon": None}, "give --horizon"),
        ("ucbvi", {"bonus": "hoefding"}, "Did you mean 'hoeffding'"),
        ("ucbvi", {"reward_range": "1"}, "two numbers"),
        ("ucbvi", {"bonus_scale": -1}, "from 0 up"),
        ("olive", {}, "brings none"),
        ("is-rl", {"policies": []}, "one or more"),
        ("is-rl", {"window": 2}, "cannot honour --window"),
    ],
)
def test_bad_options(method, options, complaint):
    with pytest.raises(InputError, match=complaint):
        shortmem.learn("tiger", method=method, **{"horizon": 3} | options)


def test_is_rl_refuses_a_hopeless_horizon():
    with pytest.raises(TooLargeError, match="Shorten --horizon"):
        shortmem.learn("tiger", method="is-rl", horizon=50)


def uniform_episodes(model, count, seed=0):
    stream = task_for(model, seed).open(model.horizon)
    batch = stream.collect(WindowPolicy.uniform(model.interface), 10**6, count)
    return batch.windows(np.flatnonzero(batch.ages == model.horizon), model.horizon)


def test_importance_weights_are_unbiased_for_each_kind_of_policy():
    model, rng = machine_repair().with_objective(horizon=3), np.random.default_rng(0)
    table = WindowPolicy.from_table(model.interface, rng.dirichlet([1, 1], 8), 1)
    links = np.array([[0, 1, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    tables = [0, 1, 0], [0, 3, 4], [0, 0, 1, 1], [0.2, 0.5, 0.3, 1], links
    controller = Controller(model.interface, *tables)
    episodes = uniform_episodes(model, 50_000)
    for policy in (table, controller, Mixture(model.interface, (table, controller), [0.3, 0.7])):
        terms = 8 * likelihoods(policy, episodes) * episodes.rewards.sum(axis=1)
        assert abs(terms.mean() - exact_value(model, policy)) < 4 * terms.std() / 50_000**0.5


def test_is_rl_picks_the_best_of_a_list():
    model = tiger().with_objective(horizon=2)
    always = [WindowPolicy.from_table(model.interface, [row] * 2) for row in np.eye(3)[::-1]]
    result = shortmem.learn(model, method="is-rl", policies=always, episodes=5000)
    assert result.value == pytest.approx(-2)
    assert always[2].notes == {}


def best_belief_policy(episodes, worth):
    """Every policy with 2 nodes a level, for 2 observations and 3 levels after `<start>`."""
    seen, taken, best = episodes.observations, episodes.actions, 0
    for first, *bits in product((0, 1), repeat=11):
        actions, links = np.reshape(bits[:4], (2, 2)), np.reshape(bits[4:], (3, 2))
        second = links[0, seen[:, 1]]
        third = links[1 + second, seen[:, 2]]
        agree = (taken[:, 0] == first) & (taken[:, 1] == actions[0, second])
        best = max(best, worth @ (agree & (taken[:, 2] == actions[1, third])))
    return best


@pytest.mark.parametrize("seed", range(5))
def test_the_exact_search_matches_brute_force(seed, monkeypatch):
    model = random_model(3, 2, 2, seed).with_objective(horizon=3)
    episodes = uniform_episodes(model, 60, seed)
    worth = np.random.default_rng(seed).random(60) ** 4
    monkeypatch.setattr("shortmem.learning.belief_search.MOST_RESTARTS", 1)
    candidates = ImportanceSampling(task_for(model), latent_states=2).candidates
    candidates.add(episodes, worth)
    policy, total, exact = candidates.best()
    assert exact
    assert total == pytest.approx(best_belief_policy(episodes, worth))
    assert total == pytest.approx(likelihoods(policy, episodes) @ worth)


def test_a_large_search_is_called_a_heuristic_and_its_estimate_is_not_the_value(monkeypatch):
    monkeypatch.setattr("shortmem.learning.belief_search.MOST_RESTARTS", 5)
    monkeypatch.setattr("shortmem.learning.belief_search.MOST_BRANCHES", 1000)
    few, many = (shortmem.learn(parity_memory(), method="is-rl", episodes=n) for n in (300, 50_000))
    assert few.maximised_estimate > 1.2 * 0.65625 > few.value
    assert many.search == "heuristic"
    assert many.value == pytest.approx(0.65625, abs=0.02)


class Gated(Corridor):
    """The corridor, with a third action that would pay most and is never allowed."""

    action_space = Discrete(3)

    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": np.array([1, 1, 0], np.int8)}

    def step(self, action):
        assert action < 2
        return *super().step(action)[:4], {"action_mask": np.array([1, 1, 0], np.int8)}


@pytest.mark.parametrize("method", ["ucbvi", "golf", "olive"])
def test_action_masks_are_kept(method, monkeypatch):
    monkeypatch.setattr("shortmem.analysis.values.MOST_EPISODES", 50)
    options = dict(ON_CORRIDOR[method], horizon=3, jobs=1, return_range="0,6")
    if "functions" in options:
        options["functions"] = FiniteClass.from_tables([[[[1, 5, 9]], [[6, 0, 9]]]] * 3)
    episodes = 3000 if method == "olive" else 600
    assert shortmem.learn(Gated, method=method, episodes=episodes, **options).value == 5
