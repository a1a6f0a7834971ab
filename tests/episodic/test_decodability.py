from collections import Counter

import numpy as np
import pytest
from episodic.cases import (
    beginnings,
    endings,
    parity_memory,
    random_layered,
    random_stationary,
    successors,
)

import shortmem
from shortmem import POMDP, TooLargeError
from shortmem.analysis.episodic import (
    decodability,
    decodability_summary,
    decode,
    find_witness,
    least_window,
    pairs,
)
from shortmem.analysis.episodic.decoder import AMBIGUOUS, IMPOSSIBLE
from shortmem.models.episodic_problems import lock
from shortmem.models.problems import t_maze, tiger
from shortmem.steps import PAD, Windows

MAKERS = {
    "layered": random_layered,
    "with a horizon": lambda seed: random_stationary(seed, 1 + seed % 6),
    "endless": lambda seed: random_stationary(seed, None),
}
SEEDS = 100
LONGEST = 6  # of the windows that brute force tries


def by_brute_force(model):
    """The least windows that decode always and once full. Without a clock, levels are pooled."""
    start = model.n_observations if model.first_emissions is None else None
    once_full = []
    for window in range(LONGEST):
        levels = endings(model, window, model.horizon or window + 6)
        levels = levels if model.horizon else [set().union(*levels)]
        counts = [Counter(seen for seen, _ in level) for level in levels]
        windows = [(seen, n) for level in counts for seen, n in level.items()]
        full = [n for seen, n in windows if len(seen) == 2 * window + 1 and seen[0] != start]
        if max(n for _, n in windows) == 1:
            return window, min([*once_full, window])
        once_full += [window] * (max(full, default=0) == 1)
    return None, min(once_full, default=None)


def assert_witness(model, window):
    table, pair = successors(model), find_witness(model, window)
    for states, seen, actions in pair:
        assert ((seen[0],), states[0]) in beginnings(model)
        for h, action in enumerate(actions):
            assert (states[h + 1], seen[h + 1]) in [step[:2] for step in table[states[h], action]]
    one, other = pair
    assert one.states[-1] != other.states[-1]
    assert one.observations[-window - 1 :] == other.observations[-window - 1 :]
    assert one.actions[::-1][:window] == other.actions[::-1][:window]
    assert model.horizon is None or len(one.states) == len(other.states) <= model.horizon


@pytest.mark.parametrize("kind", MAKERS)
def test_least_window_and_witness_match_brute_force(kind, monkeypatch):
    answers = Counter()
    for seed in range(SEEDS):
        model = MAKERS[kind](seed)
        found, expected = least_window(model), by_brute_force(model)
        assert (found.window, found.window_once_full) == expected, seed
        with monkeypatch.context() as patch:
            patch.setattr(decodability, "PROBE_STEPS", 0)
            assert least_window(model) == found, seed
        answers[expected] += 1
        if found.window is not None:
            assert find_witness(model, found.window) is None
        if found.window != 0:
            assert_witness(model, (found.window or 4) - 1)
    assert {(None, None), (0, 0), (1, 1), (2, 2)} <= set(answers)
    assert kind == "layered" or {(None, 0), (None, 1)} & set(answers)


def test_parity_memory_needs_three_steps():
    assert least_window(parity_memory()).memory == 3
    assert_witness(parity_memory(), 1)


def test_the_action_before_the_window_may_differ():
    """Each action has its own next state, and both look the same."""
    moves = [np.eye(2)[[0, 0]], np.eye(2)[[1, 1]]]
    model = POMDP.from_arrays(moves, np.ones((2, 1)), np.eye(2), discount=0.9, start=[1, 0])
    assert least_window(model).window == 1


def test_a_maze_in_which_one_can_dawdle_needs_the_whole_episode():
    assert least_window(t_maze()).window is None
    assert_witness(t_maze(), 20)
    assert least_window(t_maze().with_objective(horizon=12)).window == 11


def test_a_very_long_horizon_ends_at_a_fixed_point():
    model = POMDP.from_arrays([np.eye(3)], np.eye(3), np.ones((1, 3)), discount=1, horizon=10**6)
    assert decodability_summary(model) == {
        "decodable": "once the window is full",
        "decodable_window": None,
        "decodable_window_once_full": 0,
    }
    assert decodability_summary(tiger())["decodable"] == "never"


def test_too_large(monkeypatch):
    monkeypatch.setattr(pairs, "MAX_STATES", 1)
    with pytest.raises(TooLargeError, match="2 states at one step"):
        least_window(lock())
    assert decodability_summary(lock())["decodable"] == "too large to decide"


@pytest.mark.parametrize("kind", MAKERS)
def test_decoder_matches_brute_force(kind):
    for seed in range(12):
        model, window = MAKERS[kind](seed), seed % 3
        levels = endings(model, window, model.horizon or 9)
        for age, level in enumerate(levels[:5]):
            rivals = level if model.horizon or age < window else set().union(*levels)
            counts, listed = Counter(seen for seen, _ in rivals), sorted(level)
            slots = np.array([(PAD,) * (2 * window + 1 - len(seen)) + seen for seen, _ in listed])
            windows = Windows.of_symbols(
                slots[:, ::2], slots[:, 1::2], ages=np.full(len(slots), age)
            )
            expected = [state if counts[seen] == 1 else AMBIGUOUS for seen, state in listed]
            assert decode(model, windows).tolist() == expected


def test_decoder_on_a_window_that_cannot_occur():
    early_win = Windows.of_symbols(np.array([[0, 1]]), np.array([[0]]))
    assert decode(lock(), early_win).tolist() == [IMPOSSIBLE]


def test_info_reports_the_window():
    assert shortmem.info("lock:memory=4").decodable_window == 3
    assert shortmem.info("tiger").as_dict()["decodable_window"] is None


@pytest.mark.parametrize("name", ["cheese.95.pomdp", "RockSample_5_7.pomdp"])
def test_public_models_are_decided(public_data, name):
    model = shortmem.load_model(public_data / "models" / name)
    assert decodability_summary(model)["decodable"] == "never"
    assert_witness(model, 3)
