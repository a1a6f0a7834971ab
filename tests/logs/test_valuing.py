import numpy as np
import pytest

import shortmem
from shortmem import Controller, InputError, Mixture, WindowPolicy
from shortmem.models.problems import tiger


def covers(result, truth):
    return result.interval[0] <= truth <= result.interval[1]


def always(model, action):
    return WindowPolicy.from_table(model.interface, np.eye(model.n_actions)[[action] * 3])


@pytest.mark.parametrize("kind", ["logged", "table", "controller", "mixture"])
def test_intervals_are_calibrated(seen_model, logged, kind):
    """One long log is cut into 40, whose intervals must cover, and be as wide as their spread."""
    interface = seen_model.interface
    policy = {
        "logged": WindowPolicy.uniform(interface),
        "table": WindowPolicy.from_table(interface, [[1, 0], [0, 1], [0.3, 0.7]]),
        "controller": Controller.deterministic(
            interface, [0, 1, 1], [[0, 1, 1], [2, 1, 0], [0] * 3]
        ),
        "mixture": Mixture(interface, (always(seen_model, 0), always(seen_model, 1)), [0.3, 0.7]),
    }[kind]
    truth = shortmem.evaluate(seen_model, policy).value
    log = logged(seen_model, episodes=40 * 50, restart=10)
    parts = [log.part(units) for units in np.arange(2000).reshape(40, 50)]
    results = [shortmem.evaluate(part, "logged" if kind == "logged" else policy) for part in parts]
    assert sum(covers(result, truth) for result in results) >= 35
    widths = [np.ptp(result.interval) for result in results]
    assert np.median(widths) < 1.5 * 3.92 * np.std([result.value for result in results])


@pytest.mark.parametrize("options", [{"method": "td"}, {"method": "lstd", "trace": 0.7}])
def test_td_and_lstd(seen_model, logged, options):
    result = shortmem.evaluate(logged(seen_model, episodes=500), "logged", **options)
    assert covers(result, shortmem.evaluate(seen_model, "uniform").value)
    assert np.ptp(result.interval) < 0.3
    assert result.value_at == "episode starts"


def test_stopping_is_not_terminating():
    columns = {"episode": np.repeat(np.arange(30), 3), "action": [0] * 90, "reward": [1.0] * 90}
    ends = {"terminated": [False, False, True] * 30}
    for method in ("auto", "lstd"):
        value = lambda log: shortmem.evaluate(log, "logged", discount=0.5, method=method).value  # noqa: B023, E731
        assert value(columns) == pytest.approx(2)
        assert value(columns | ends) == pytest.approx(1.75)
    assert shortmem.evaluate(columns, "uniform", horizon=2).value == pytest.approx(2)
    with pytest.raises(InputError, match="--discount"):
        shortmem.evaluate(columns, "logged")


def test_few_episodes_average_over_windows():
    """The start is worth 1/(1 − β²), and the mean of all windows is half of 1/(1 − β)."""
    seen = np.arange(2000) % 2
    result = shortmem.evaluate(
        {"observation": seen, "action": 0 * seen, "reward": 1 - seen}, "logged", discount=0.5
    )
    assert (result.value_at, result.value) == ("all windows", pytest.approx(1, abs=1e-3))


def test_a_horizon_does_not_hide_the_need_for_memory(tmp_path):
    log, controller = tmp_path / "log.parquet", shortmem.plan("tiger", gap=0.01).policy
    shortmem.simulate("tiger", "uniform", episodes=4000, horizon=20, out=log)
    low, high = shortmem.evaluate(log, controller, horizon=20).interval
    assert -20 < low < shortmem.evaluate("tiger", controller, horizon=20).value < high


def test_a_horizon(seen_model, logged):
    model = seen_model.with_objective(1.0, 4)
    result = shortmem.evaluate(logged(model, episodes=3000, horizon=4), always(model, 1))
    assert covers(result, shortmem.evaluate(model, always(model, 1)).value)
    assert np.ptp(result.interval) < 0.4


def test_actions_that_are_not_covered_widen_the_interval(seen_model, logged):
    narrow = WindowPolicy.from_table(seen_model.interface, [[1, 0], [1, 0], [0.5, 0.5]])
    log = logged(seen_model, narrow, episodes=500)
    result = shortmem.evaluate(log, always(seen_model, 1))
    assert covers(result, shortmem.evaluate(seen_model, always(seen_model, 1)).value)
    assert np.ptp(result.interval) > 0.8 * np.ptp(log.paid_range) / (1 - 0.8)
    assert "does not cover" in result.note
    assert shortmem.evaluate(log, always(seen_model, 0)).uncovered == 0


def test_an_action_that_was_never_logged(tmp_path):
    model, path = tiger(), tmp_path / "log.csv"
    listening, opening = (Controller.deterministic(model.interface, [k], [[0, 0]]) for k in (0, 1))
    shortmem.simulate(model, listening, episodes=40, out=path)
    assert shortmem.evaluate(path, opening, discount=0.95).interval == (-np.inf, np.inf)
    declared = shortmem.evaluate(path, opening, discount=0.95, reward_range="-100,10")
    assert declared.interval == pytest.approx((-2000, 200))


def test_the_window_is_found_and_a_short_one_is_caught():
    """The first symbol is paid two steps later, and only then."""
    rng = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(3000), 6)
    seen = np.where(step == 0, 1, rng.random(3000) < 0.1) * 1
    columns = {"episode": episode, "observation": seen, "action": rng.integers(2, size=3000)}
    columns["reward"] = np.roll(seen, 2) * (step >= 2) * 1.0
    truth = 0.5**2 + 0.1 * 0.5**3 / (1 - 0.5)
    found = shortmem.evaluate(columns, "uniform", discount=0.5)
    assert found.window >= 2
    assert found.value == pytest.approx(truth, abs=0.01)
    short = shortmem.evaluate(columns, "uniform", discount=0.5, window=0)
    assert abs(short.value - truth) > 0.05
    assert "misjudge" in short.note
    assert covers(short, truth)


def test_numbers(thermostat):
    truth = thermostat(lambda x: 0.5, 20_000)["reward"].reshape(-1, 40).mean(0) @ 0.8 ** np.arange(
        40
    )
    log = thermostat(lambda x: np.where(x > 0, 0.3, 0.7), 300)
    result = shortmem.evaluate(log, "uniform", discount=0.8)
    assert (result.window, covers(result, truth)) == (0, True)
    assert np.ptp(result.interval) < 2
    strict = shortmem.evaluate(thermostat(lambda x: x < 0, 300), "uniform", discount=0.8)
    assert strict.uncovered > 0.5
    assert covers(strict, truth)


def test_columns_of_noise_do_not_hide_the_one_that_counts(thermostat):
    def worth(rule):
        return thermostat(rule, 20_000)["reward"].reshape(-1, 40).mean(0) @ 0.8 ** np.arange(40)

    def leaning(x):
        return np.where(x > 0, 0.25, 0.75)

    log, rng = thermostat(leaning, 150), np.random.default_rng(1)
    log |= {f"noise {k}": rng.normal(size=6000) for k in range(7)}
    result = shortmem.evaluate(log, "uniform", discount=0.8, window=0)
    assert covers(result, worth(lambda x: 0.5))
    assert not covers(result, worth(leaning))


def test_the_bus_log(public_data):
    names = {"episode_column": "bus", "step_column": "month", "observation_columns": "mileage"}
    path = public_data / "logs" / "bus-engines.csv"
    assert covers(shortmem.evaluate(path, "logged", discount=0.95, **names), 1.86)


def test_a_closing_row_may_carry_the_end():
    columns = {"episode": np.arange(120) // 4, "terminated": [0, 0, 0, 1] * 30}
    columns |= {"action": [0, 0, 0, np.nan] * 30, "reward": [1, 1, 1, np.nan] * 30}
    assert shortmem.evaluate(columns, "logged", discount=0.9).value == pytest.approx(2.71)


def test_rewards_that_come_only_at_the_end_need_an_end():
    columns = {"episode": np.arange(120) // 3, "action": [0] * 120, "reward": [0, 0, 10] * 40}
    with pytest.raises(InputError, match="seem to end"):
        shortmem.evaluate(columns, "logged", discount=0.9)
    assert shortmem.evaluate(columns, "logged", horizon=3).value == pytest.approx(10)
    with pytest.raises(InputError, match="no episode"):
        shortmem.evaluate(columns, "logged", horizon=4)


def test_rare_large_costs_are_covered():
    covered = 0
    for seed in range(40):
        costs = 1 + 100 * (np.random.default_rng(seed).random(2000) < 0.002)
        columns = {"episode": np.arange(2000) // 50, "action": [0] * 2000, "cost": costs}
        covered += covers(shortmem.evaluate(columns, "logged", discount=0.9), 12)
    assert covered >= 35


def test_a_policy_is_not_valued_on_the_data_that_chose_it(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"x": rng.integers(16, size=2000), "action": rng.integers(4, size=2000)}
    columns |= {"episode": np.arange(2000) // 20, "reward": rng.normal(size=2000)}
    learned = shortmem.learn(columns, discount=0.9, out=tmp_path / "policy.npz")
    again = shortmem.evaluate(columns, tmp_path / "policy.npz", discount=0.9)
    assert (again.value, again.steps) == (pytest.approx(learned.value), 500)
    assert "held out" in again.note
