"""Fitted Q, direct search, and the portfolio that `auto` runs on environments."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from toy_environments import Echo, Faulty

import shortmem
from shortmem import WindowPolicy
from shortmem.features import Features, Layout, tabular
from shortmem.learning import Budget, Task, fitted_q, regression
from shortmem.learning.auto import auto
from shortmem.learning.auto.survey import linear_reach, opening_reach, reward_cues
from shortmem.learning.evolution import Evolution
from shortmem.learning.fitted_q import FittedValues
from shortmem.models.continuous import noisy_tiger
from shortmem.models.problems import machine_repair
from shortmem.sources import ModelSource
from shortmem.sources.continuous import GaussianSource
from shortmem.sources.environment import EnvironmentSource, open_environment


@pytest.fixture(autouse=True)
def short_evaluations(monkeypatch):
    monkeypatch.setattr(EnvironmentSource, "evaluation_steps", 1000)


def survey(environment, window):
    source = open_environment(environment)
    stream = source.open(np.random.default_rng(0), window)
    sample = stream.collect(WindowPolicy.uniform(source.interface), 3000)
    return Layout(source.interface, window, sample=lambda: sample)


@pytest.mark.parametrize("kind", ["dense", "narrow", "wide", "by action"])
def test_regression_agrees_with_least_squares_after_blocks_come_and_go(kind):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(6000, 3 if kind == "by action" else 1, 4))
    actions, targets = rng.integers(-1, 3, 6000), rng.normal(size=6000) + values[:, 0, 0]
    sparse = regression.Sparse(3, kind == "by action", kind == "narrow")
    fit = regression.Dense(4, 3) if kind == "dense" else sparse
    for block in np.split(np.arange(6000), 3):
        fit.add(Features(None, values[block]), actions[block], 4)
    fit.drop(0)
    values, actions, targets = values[2000:], actions[2000:], targets[2000:]
    for _ in range(2):
        fit.fit(targets)
    for action in range(3):
        if kind == "by action":
            rows, seen = np.flatnonzero(actions >= 0), values[:, action]
            design = values[rows, actions[rows]]
        else:
            rows, seen = np.flatnonzero(actions == action), values[:, 0]
            design = seen[rows]
        expected = seen @ np.linalg.lstsq(design, targets[rows])[0]
        assert fit.predictions()[:, action] == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("trace", [0.0, 0.9])
def test_fitted_q_reaches_the_optimal_values_when_nothing_is_hidden(trace):
    model = machine_repair(accuracy=1.0, discount=0.8)
    transitions, best = model.transitions.toarray().reshape(2, 2, 2), np.zeros((2, 2))
    for _ in range(200):
        best = model.rewards + 0.8 * transitions @ best.max(axis=0)
    source, rng = ModelSource(model), np.random.default_rng(0)
    values = FittedValues(tabular(Layout(source.interface, 0)), source, trace, rng)
    batch = source.open(rng, 0).collect(WindowPolicy.uniform(source.interface), 100_000)
    values.add(batch)
    values.iterate(60)
    rows = batch.anchors[:50]
    assert values.policy().scores(batch, rows) == pytest.approx(
        best.T[batch.symbols[rows, 0]], abs=0.05
    )


def test_fitted_q_keeps_a_bounded_store(monkeypatch):
    monkeypatch.setattr(fitted_q, "KEPT_NUMBERS", 200_000)
    learners = []

    def method(task):
        learners.append(fitted_q.FittedQ(task, window=1))
        return learners[0]

    assert shortmem.learn(partial(Echo, 1), method=method, steps=20_000, discount=0.5).value == 29
    assert learners[0].values.rows < 7000


@pytest.mark.parametrize("size", [6, 250])
def test_evolution_finds_a_direction_from_ranks(size):
    rng = np.random.default_rng(0)
    target, evolution = rng.normal(size=size), Evolution(size, rng)
    for _ in range(150):
        members = evolution.sample(16)
        evolution.update(members, members @ target / np.linalg.norm(members, axis=1))
    found = evolution.direction
    assert found @ target / np.linalg.norm(found) / np.linalg.norm(target) > 0.9


@pytest.mark.parametrize("method", ["search", "fitted-q"])
@pytest.mark.parametrize(("window", "low", "high"), [(1, 8.4, 9), (0, 3.5, 5.5)])
def test_a_learner_wins_only_with_enough_window(method, window, low, high):
    environment = partial(Echo, 1, continuous=True, length=10)
    result = shortmem.learn(
        environment, method=method, window=window, features="readings", steps=6000
    )
    assert low <= result.value <= high


def test_the_survey_finds_the_lag_that_matters():
    assert [cue.lag for cue in reward_cues(survey(partial(Echo, 17), 64))] == [17]
    assert linear_reach(survey(partial(Echo, 5, continuous=True), 32)) == (5, 5)
    assert opening_reach(survey(partial(Echo, None), 64)) == 29
    assert opening_reach(survey(partial(Echo, 0), 64)) == 0


def test_the_survey_sees_when_a_velocity_is_hidden():
    def positions():
        box = gym.spaces.Box(-np.inf, np.inf, (2,))
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: x[::2], box)

    assert linear_reach(survey("gym:CartPole-v1", 32)).short == 0
    assert linear_reach(survey(positions, 32)).short == 1


def test_auto_finds_the_window_and_stops_when_flawless():
    result = shortmem.learn(partial(Echo, 11))
    assert (result.value, result.window) == (19, 11)
    assert result.steps < 150_000


def test_auto_does_not_stop_on_a_sure_reward_that_ends_early():
    class Tightrope(Echo):
        """Pays 1 a step, for as long as the action is the parity of the step's square root."""

        def step(self, action):
            fell = action != int(self.age**0.5) % 2
            self.age += 1
            return 0, 1.0, fell, self.age == 1000, {}

        def _shown(self):
            return 0

    assert shortmem.learn(partial(Tightrope, 0, length=0), steps=15_000).steps == 15_000


def test_auto_looks_past_a_steady_decoy_before_it_stops():
    class Lock(gym.Env):
        """Action 0 pays 0.1 at any step, and one sequence of the others pays 100."""

        observation_space, action_space = gym.spaces.Discrete(12), gym.spaces.Discrete(4)

        def reset(self, *, seed=None, options=None):
            self.age, self.right = 0, True
            return 0, {}

        def step(self, action):
            self.right &= action == 1 + self.age % 3
            self.age += 1
            reward = 0.1 * (action == 0) + 100 * (self.right and self.age == 10)
            return self.age if self.right else 11, reward, self.age == 10, False, {}

    assert shortmem.learn(Lock, steps=40_000).value == 100


def test_auto_keeps_to_the_users_window_and_features():
    short = shortmem.learn(partial(Echo, 3), window=2, steps=12_000)
    assert short.window <= 2
    assert short.value < 24
    result = shortmem.learn(
        partial(Echo, 1, continuous=True), window=2, features="uniform:bins=2", steps=12_000
    )
    assert (result.window, result.policy.basis.quantiser.sizes) == (2, (2, 2))
    assert result.value > 28


def test_auto_returns_the_best_policy_and_not_the_last(monkeypatch):
    fit = fitted_q.FittedQ._fit

    def sabotaged(learner):
        fit(learner)
        if learner._fits > 2:
            learner.values.regression.weights *= -1

    monkeypatch.setattr(fitted_q.FittedQ, "_fit", sabotaged)
    for method in ("sarsa", "actor-critic"):
        monkeypatch.setitem(shortmem.learning.METHODS, method, fitted_q.FittedQ)
    unpaid = Faulty(Echo(1), 0, lambda shown, reward, *rest: (shown, reward - 1, *rest))
    assert shortmem.learn(unpaid, features="tabular", discount=0.5, steps=20_000).value == -1


@pytest.mark.parametrize(
    "budget", [{"steps": 1}, {"steps": 500}, {"episodes": 1}, {"episodes": 40}]
)
def test_auto_counts_every_step_and_keeps_to_its_budget(budget):
    environment = Faulty(Echo(0, continuous=True), 10**9, None)
    counts = []
    result = shortmem.learn(
        environment, progress=lambda *_: counts.append(environment.left), **budget
    )
    [(unit, limit)] = budget.items()
    assert getattr(result, unit) == limit
    assert result.steps == 10**9 - counts[-1]


def test_auto_learns_from_episodes_too_long_to_compare():
    source = open_environment(partial(Echo, 0, continuous=True, length=2000))
    budget = Budget(steps=5000)
    learner = auto(Task(source, np.random.default_rng(0), budget))
    while not budget.spent:
        learner.advance(budget)
    assert shortmem.evaluate(source, learner.policy(), episodes=2).value > 1500


def test_auto_repeats_with_a_seed():
    runs = [shortmem.learn("gym:CartPole-v1", steps=8000, seed=seed) for seed in (1, 1, 2)]
    assert runs[0].value == runs[1].value != runs[2].value


def test_auto_learns_a_built_in_problem_with_readings():
    source = GaussianSource(noisy_tiger())
    source.evaluation_steps = 100_000
    assert shortmem.learn(source, steps=60_000).value > -16  # Listening for ever is worth −20.
