import json

import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

import shortmem
from shortmem.cli import app


def parity_log(lag, steps=6000):
    """Only a symbol `lag` steps back, together with the newest, says anything of the next."""
    rng = np.random.default_rng(lag)
    seen, slips = rng.integers(2, size=steps), rng.random(steps) < 0.2
    for t in range(lag, steps - 1):
        seen[t + 1] = seen[t] ^ (seen[t - lag] if lag else 0) ^ slips[t]
    return {"seen": seen, "action": rng.integers(2, size=steps), "reward": rng.normal(size=steps)}


@pytest.mark.parametrize("lag", [0, 1, 4])
def test_a_logs_order_is_found_past_a_flat_start(lag):
    result = shortmem.memory(parity_log(lag), max_window=6)
    assert (result.window, result.frames, result.still_rising) == (lag, lag + 1, False)
    assert "Control may need less" in result.advice
    # The symbol's error is 0.2 · 0.8 / 0.25 of its variance, and the reward's is all of it.
    assert result.curve[lag]["error"] == pytest.approx(0.64**0.5, abs=0.03)


def test_a_curve_that_is_still_rising_says_so():
    result = shortmem.memory(parity_log(2), max_window=2)
    assert result.still_rising
    assert "--max-window" in result.advice


def test_the_order_of_an_autoregression():
    rng = np.random.default_rng(0)
    level, action = rng.normal(size=3000), rng.integers(2, size=3000)
    for t in range(2, 2999):
        level[t + 1] += 0.3 * level[t] - 0.5 * level[t - 2] + action[t]
    log = {"level": level, "action": action, "reward": -(level**2)}
    assert shortmem.memory(log, max_window=4).window == 2


def test_many_columns_of_noise_need_no_memory():
    rng = np.random.default_rng(0)
    log = {f"x{k}": rng.normal(size=2000) for k in range(150)}
    log |= {"action": rng.integers(2, size=2000), "reward": rng.normal(size=2000)}
    assert shortmem.memory(log, max_window=2).window == 0


def test_a_model_gets_exact_values_beside_its_bracket(tmp_path):
    words = ["memory", "t-maze:length=2,discount=0.9", "--seconds", "5"]
    printed = CliRunner().invoke(app, [*words, "--json", "--plot", str(tmp_path / "curve.svg")])
    result = json.loads(printed.stdout)
    assert result["value"] == pytest.approx(4 * 0.9**2)
    assert result["optimal"] == pytest.approx([4 * 0.9**2] * 2, rel=1e-3)
    assert (result["window"], result["still_rising"]) == (2, False)
    assert "decodable_window" in result
    assert "<svg" in (tmp_path / "curve.svg").read_text()
    short = CliRunner().invoke(app, [*words, "--max-window", "0"]).stdout
    assert "further to rise" in short
    assert "<- use this" in short


def test_a_tiny_budget_still_measures_the_windows():
    """Only a policy that remembers two growls can beat listening for ever by much."""
    result = shortmem.memory("tiger", seconds=0.001, max_window=2)
    assert (result.window, result.still_rising) == (2, True)


class Recall(gymnasium.Env):
    """Pays for naming the symbol of nine steps ago."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.symbols, self.now = self.np_random.integers(2, size=31), 0
        return self.symbols[0], {}

    def step(self, action):
        right = self.now >= 9 and action == self.symbols[self.now - 9]
        self.now += 1
        return self.symbols[self.now], float(right), self.now == 30, False, {}


def test_a_distant_cue_is_found_on_an_environment():
    result = shortmem.memory(Recall, steps=90_000, jobs=1)
    assert (result.window, result.value, result.still_rising) == (9, 21, False)
    assert result.steps <= 90_000
