import numpy as np
import pytest
from golden_models import GOLDEN

import shortmem
from shortmem import POMDP, DivergenceError, InputError, WindowPolicy
from shortmem.learning import Learner
from shortmem.models.problems import t_maze
from shortmem.steps import Windows

TD_LIMITS = {
    "leak": [17 / 48, 47 / 48],
    "repair_memoryless": [1.5658791668559058, 0.03360398822924394, 0.4935673551651642],
    "repair_window": [1.7714483484764538, 0.0827417351157592, 0.5171270079997906],
}


def visible(transitions, rewards, discount, **options):
    """A model whose state is its observation."""
    states = np.shape(rewards)[1]
    return POMDP.from_arrays(
        transitions, np.eye(states), rewards, discount=discount, first_observation=True, **options
    )


@pytest.mark.parametrize("method", ["td", "lstd"])
@pytest.mark.parametrize("name", TD_LIMITS)
def test_prediction_reaches_the_limit_of_equation_12(name, method):
    model, policy, features, window = GOLDEN[name]()
    result = shortmem.evaluate(
        model,
        policy,
        method=method,
        features=features,
        window=window,
        one_trajectory=True,
        steps=2_000_000,
    )
    np.testing.assert_allclose(result.theta, TD_LIMITS[name], atol=0.015)


@pytest.mark.parametrize("method", ["td", "lstd"])
def test_a_trace_removes_the_bias_of_a_short_window(method):
    model = GOLDEN["leak"]().model
    # The hidden state starts at 0, where it is cheap, but it soon mixes.
    model = POMDP.from_arrays(
        model.transitions,
        [[1], [1]],
        costs=-model.rewards,
        discount=0.7,
        start=[1, 0],
        observations=["0"],
    )
    truth = shortmem.evaluate(model, "uniform").value

    def error(trace):
        result = shortmem.evaluate(
            model, "uniform", method=method, window=0, trace=trace, restart=40, steps=600_000
        )
        return abs(result.estimate - truth), result.interval[1] - result.interval[0]

    (biased, width), (unbiased, _) = error(0), error(1)
    assert unbiased < 0.03 < 2 * width + 0.03 < biased


@pytest.mark.parametrize(("discount", "steps"), [(0.95, 100_000), (0.9999, 100_000)])
def test_the_interval_of_td_reaches_its_limit_from_a_short_run(discount, steps):
    truth = -91 / 3 / (1 - discount)  # Under uniform actions every step of tiger is worth the same.
    options = {"method": "td", "discount": discount, "steps": steps}
    intervals = [
        shortmem.evaluate("tiger", "uniform", seed=seed, **options).interval for seed in range(20)
    ]
    assert sum(low <= truth <= high for low, high in intervals) >= 18


@pytest.mark.parametrize("step_size", [None, "n^-0.6", "t^-0.6"])
def test_q_learning_finds_the_optimal_values_of_an_mdp(step_size):
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet(np.ones(4), (3, 4)), rng.random((3, 4))
    optimal = np.zeros((3, 4))
    for _ in range(200):
        optimal = rewards + 0.8 * moves @ optimal.max(axis=0)
    result = shortmem.learn(
        visible(moves, rewards, 0.8),
        method="q-learning",
        window=0,
        steps=1_000_000,
        step_size=step_size,
        one_trajectory=True,
    )
    every_state = Windows.of_symbols(np.arange(4)[:, None], np.zeros((4, 0), int))
    np.testing.assert_allclose(result.policy.scores(*every_state.as_steps()), optimal.T, atol=0.02)
    assert result.episodes == 0


@pytest.mark.parametrize("step_size", [None, "t^-0.7", "1/t"])
def test_divergence_is_caught_and_yields_no_policy(step_size, tmp_path):
    sticky = [[0.8, 0.2], [0.2, 0.8]]
    model = POMDP.from_arrays(
        [sticky, sticky], sticky, costs=-np.eye(2), discount=0.95, first_observation=True
    )
    features = np.array([[0.5, 1], [0.4, 0.8]])[..., None]
    options = {
        "method": "q-learning",
        "window": 0,
        "features": features,
        "step_size": step_size,
        "steps": 10**6,
    }
    with pytest.raises(DivergenceError, match=r"Assumption 5.*--features tabular"):
        shortmem.learn(model, one_trajectory=True, out=tmp_path / "p.npz", **options)
    assert not list(tmp_path.iterdir())
    assert shortmem.learn(model, discount=0.5, **options).value < 0  # Here Assumption 5 holds.


def test_q_learning_acts_by_the_exploration_policy():
    model = visible([np.eye(1)] * 3, [[1], [2], [3]], 0.5)
    never_the_best = WindowPolicy.from_table(model.interface, [[0.5, 0.5, 0]])
    options = {"method": "q-learning", "window": 0, "steps": 2000}
    assert shortmem.learn(model, explore=never_the_best, **options).value == pytest.approx(4)
    assert shortmem.learn(model, **options).value == pytest.approx(6)


@pytest.mark.parametrize("method", ["sarsa", "watkins", "actor-critic"])
def test_on_policy_control_needs_the_window_that_the_maze_needs(method):
    def value(window):
        return shortmem.learn(
            t_maze(length=3), method=method, window=window, steps=600_000, restart=20
        ).value

    best = 4 * 0.98**3
    assert value(3) > 0.95 * best
    assert value(0) < 0.6 * best


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_sarsa_finds_a_reward_that_random_actions_never_would(unit):
    length, states = 25, np.arange(25)
    secret = np.random.default_rng(0).integers(3, size=length)
    onward = np.arange(3)[:, None] == secret
    moves = np.eye(length)[np.where(onward, (states + 1) % length, 0)]
    lock = visible(moves, unit * onward * (states == length - 1), 0.97, start=np.eye(length)[0])
    best = unit * 0.97 ** (length - 1) / (1 - 0.97**length)
    options = {"window": 0, "features": "tabular", "steps": 1_000_000}
    assert shortmem.learn(lock, method="sarsa", **options).value == pytest.approx(best)
    assert shortmem.learn(lock, method="q-learning", **options).value == 0


def test_actor_critic_stays_random_where_that_is_best():
    # Each of two unseen states is left, for a reward, by its own action.
    moves = [[[0, 1], [0, 1]], [[1, 0], [1, 0]]]
    model = POMDP.from_arrays(moves, [[1], [1]], np.eye(2), discount=0.9, first_observation=True)
    assert shortmem.learn(
        model, method="actor-critic", window=0, steps=400_000
    ).value == pytest.approx(5, abs=0.1)


def test_remembered_rewards_can_reveal_the_state():
    model = POMDP.from_arrays([np.eye(2)] * 2, [[1], [1]], np.eye(2), discount=0.5)
    options = {"method": "q-learning", "steps": 20_000}
    assert shortmem.learn(model, **options).value == pytest.approx(1)
    result = shortmem.learn(model, remember_rewards=True, **options)
    assert result.value == pytest.approx(1.5)
    agent = result.policy.agent()
    first = agent.reset(None)
    assert agent.step(0, reward=0.0) == 1 - first


def test_an_episodic_policy_sees_the_step_number():
    # Investing pays off one step later, so it is right at every step but the last.
    moves = [[[1, 0], [1, 0]], [[0, 1], [0, 1]]]
    model = POMDP.from_arrays(moves, [[1], [1]], [[1, 4], [0, 3]], discount=0.9, start=[1, 0])
    assert shortmem.learn(model, horizon=4, window=0, steps=200_000).value == pytest.approx(
        10, abs=0.01
    )


def test_auto_solves_tiger():
    result = shortmem.learn("tiger", steps=4_000_000)
    assert result.value > 18.2  # The optimum is 19.37.


def test_auto_prefers_the_smaller_policy_in_a_tie():
    result = shortmem.learn(visible([np.eye(2)] * 2, np.eye(2), 0.9), steps=3_000_000)
    assert (result.window, result.value) == (0, pytest.approx(10))


@pytest.mark.parametrize("budget", [{"steps": 900_000}, {"episodes": 12_000}])
def test_the_seed_fixes_the_result_whatever_the_jobs(budget):
    first, second, other = (
        shortmem.learn("tiger", seed=seed, jobs=jobs, **budget)
        for seed, jobs in [(1, 1), (1, 3), (2, 1)]
    )
    np.testing.assert_array_equal(first.policy.weights, second.policy.weights)
    assert (first.steps, first.episodes) == (second.steps, second.episodes)
    assert not np.array_equal(first.policy.weights, other.policy.weights)


@pytest.mark.parametrize("method", ["auto", "q-learning", "sarsa", "actor-critic"])
@pytest.mark.parametrize(
    ("unit", "limit"),
    [("steps", 1), ("steps", 77), ("steps", 250_001), ("episodes", 1), ("episodes", 3001)],
)
def test_budgets_are_kept(method, unit, limit):
    used = getattr(shortmem.learn("tiger", method=method, **{unit: limit}), unit)
    assert 0.8 * limit <= used + 1 <= limit + 1


def test_a_learner_can_come_from_outside():
    class Idle(Learner):
        def __init__(self, task, *, patience=1):
            self.interface, self.patience = task.source.interface, patience

        def advance(self, budget):
            budget.count(self.patience, 0)
            self.finished = True

        def policy(self):
            return WindowPolicy.uniform(self.interface)

    result = shortmem.learn("tiger", method=Idle, patience=5)
    assert (result.steps, result.value) == (5, pytest.approx(-91 / 3 / 0.05))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "q-lerning"}, "Did you mean 'q-learning'"),
        ({"explore": "uniform"}, "auto cannot honour --explore"),
        ({"steps": 10, "seconds": 1}, "one budget"),
        ({"steps": 0}, "positive"),
        ({"seconds": float("nan")}, "positive"),
        ({"window": -1}, "window"),
        ({"seed": -1}, "seed"),
        ({"jobs": 0}, "--jobs"),
        ({"discount": 1.5}, "discount"),
        ({"method": "q-learning", "step_size": "fast"}, "step size"),
        ({"method": "q-learning", "one_trajectory": True, "episodes": 5}, "no episodes"),
        ({"method": "q-learning", "one_trajectory": True, "horizon": 5}, "end by themselves"),
        ({"method": "sarsa", "trace": 2}, "--trace"),
        ({"out": "no/such/folder/p.npz"}, "cannot write"),
        ({"out": "model.POMDP"}, "not a .pomdp file"),
        ({"horizon": 3.5}, "whole number"),
        ({"out": "p.json"}, "export"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        shortmem.learn("tiger", **options)
