"""Valuing, learning and choosing a window from logs.

    python benchmarks/logs.py DATA_FOLDER [PART ...]

DATA_FOLDER holds models/ with reference.tsv, and logs/bus-engines.csv. The parts are coverage,
numeric, learning, safety, orders, environments, bus and scale; all run by default. Only the last
three measure time.
"""

import csv
import json
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

import shortmem
from shortmem import POMDP, Controller, WindowPolicy
from shortmem.features.continuous import Linear
from shortmem.features.coordinates import Coordinates
from shortmem.features.stacks import Stack
from shortmem.interface import Interface

SYMBOLS, ACTIONS = 3, 2
LEARNED_MODELS = ("tiger.95", "cheese.95", "4x3.95", "shuttle.95")
ENVIRONMENTS = {
    "CartPole-v1": 0,
    "popgym:popgym-PositionOnlyCartPoleEasy-v0": 1,
    "popgym:popgym-RepeatPreviousEasy-v0": 3,
}
BUS_FLAGS = "--episode-column bus --step-column month --observation-columns mileage --discount 0.95"
MEASURED = """
import atexit, pathlib, re, sys
from shortmem.cli import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
main()
"""


def model_of_order(order, rng):
    """Its state is the last order + 1 symbols, so that window is sufficient and no shorter one."""
    size = SYMBOLS ** (order + 1)
    states = np.arange(size)
    moves = np.zeros((ACTIONS, size, size))
    followers = states[:, None] * SYMBOLS % size + np.arange(SYMBOLS)
    moves[:, states[:, None], followers] = rng.dirichlet(np.ones(SYMBOLS), (ACTIONS, size))
    return POMDP.from_arrays(
        moves,
        np.eye(SYMBOLS)[states % SYMBOLS],
        rng.normal(size=(ACTIONS, size, 1)) + rng.normal(size=(ACTIONS, size, size)) / 2,
        discount=0.9,
        start=(states < SYMBOLS) / SYMBOLS,
        first_observation=True,
    )


def stationary_value(model, logging, target):
    """The mean value of one (symbols, actions) table over the states that another visits."""
    moves = model.transitions.toarray().reshape(ACTIONS, model.n_states, -1)
    logging, target = (table[np.arange(model.n_states) % SYMBOLS].T for table in (logging, target))
    visits = np.linalg.matrix_power(np.einsum("as,ast->st", logging, moves), 4096)[0]
    system = np.eye(model.n_states) - model.discount * np.einsum("as,ast->st", target, moves)
    return visits @ np.linalg.solve(system, (target * model.rewards).sum(axis=0))


def coverage(data, log):
    """Four kinds of log, 50 of each."""
    kinds = [(0, 30, 20), (1, 100, 50), (2, 400, 30), (1, 1, 10_000)]
    found = {name: [] for name in ("logged", "logged, lstd", "another policy", "a controller")}
    for order, episodes, length in kinds:
        rng = np.random.default_rng([order, episodes])
        model = model_of_order(order, rng)
        tables = [rng.dirichlet([4, 4], SYMBOLS), np.eye(ACTIONS)[[0, 1, 0]]]
        logging, target = (WindowPolicy.from_table(model.interface, table) for table in tables)
        counter = Controller.deterministic(
            model.interface, [0, 1, 1], [[0, 1, 1], [2, 1, 0], [0] * 3]
        )
        cases = {
            "logged": ("logged", "auto", logging, tables[0]),
            "logged, lstd": ("logged", "lstd", logging, tables[0]),
            "another policy": (target, "auto", target, tables[1]),
        } | ({"a controller": (counter, "auto", counter, None)} if episodes > 1 else {})
        results = {name: [] for name in cases}
        for seed in range(50):
            shortmem.simulate(model, logging, episodes=episodes, restart=length, seed=seed, out=log)
            read = shortmem.read_log(log, model.discount)
            for name, (policy, method, *_) in cases.items():
                result = shortmem.evaluate(read, policy, method=method, window=order)
                results[name].append([result.value, *result.interval])
        for name, (*_, policy, table) in cases.items():
            truth = (
                shortmem.evaluate(model, policy).value
                if episodes > 1
                else stationary_value(model, tables[0], table)
            )
            found[name] += judged(results[name], truth)
    yield from coverage_rows(found)


def judged(results, truth):
    """For each (value, low, high): whether it covers, and its width over that called for."""
    values, lows, highs = np.transpose(results)
    widths = (highs - lows) / (2 * 1.96 * values.std(ddof=1))
    return list(zip((lows <= truth) & (truth <= highs), widths, strict=True))


def coverage_rows(found):
    for name, pairs in found.items():
        covered, widths = np.transpose(pairs)
        yield f"coverage, {name}", "90%", f"{covered.mean():.1%} of {len(covered)}"
        yield f"median width over that called for, {name}", "2", f"{np.median(widths):.2f}"


def thermostat(state, push, noise):
    """Linear, with a quadratic cost."""
    return 0.8 * state + push[:, None] / 2 + 0.3 * noise, -(state[:, 0] ** 2)


def two_wells(state, push, noise):
    """Two stable points, and a reward that jumps."""
    return np.tanh(2 * state) + 0.3 * push[:, None] + 0.4 * noise, 1.0 * (state[:, 0] < -0.5)


def cart(state, push, noise):
    """Its speed is not logged, but follows from the last two positions."""
    position, speed = state.T
    speed = 0.6 * speed - 0.2 * position + 0.3 * push + 0.2 * noise[:, 1]
    return np.column_stack([position + speed, speed]), -np.abs(position)


def run_numeric(system, chance_of_up, episodes, length, rng):
    """(episodes, length) readings, pushes and rewards."""
    state, rows = rng.normal(size=(episodes, 2)) * [1, 0], []
    for _ in range(length):
        reading = state[:, 0]
        push = 2 * (rng.random(episodes) < chance_of_up(reading)) - 1
        state, reward = system(state, push, rng.normal(size=state.shape))
        rows.append([reading, push, reward])
    return np.transpose(rows, (1, 2, 0))


def threshold_policy(names):
    """Pushes against the first reading."""
    stack = Stack(0, np.zeros(0, int), 1, None, 0, np.zeros((2, len(names))))
    basis = Linear(Coordinates(stack, np.zeros(len(names)), np.ones(len(names))))
    weights = np.outer(np.arange(basis.size) == 1, [1.0, -1.0])
    return WindowPolicy(Interface(("-1", "1"), (), names), basis, weights)


def numeric(data, log, kinds=((40, 0), (200, 0), (200, 7)), logs=20):
    """Three systems. A kind of log has that many episodes, and that many columns of mere noise."""
    rules = {
        "logged": lambda reading: np.where(reading > 0, 0.35, 0.65),
        "uniform": lambda reading: 0.5,
        "a threshold": lambda reading: reading < 0,
    }
    found = {name: [] for name in rules}
    for system, (episodes, idle) in product((thermostat, two_wells, cart), kinds):
        rng, results = np.random.default_rng([episodes, idle]), {name: [] for name in rules}
        names = tuple(f"x{k}" for k in range(1 + idle))
        for seed in range(logs):
            run = run_numeric(system, rules["logged"], episodes, 25, rng).reshape(3, -1)
            columns = dict(zip(("x0", "action", "reward"), run, strict=True))
            columns |= {name: rng.normal(size=25 * episodes) for name in names[1:]}
            read = shortmem.read_log(columns | {"episode": np.arange(25 * episodes) // 25}, 0.9)
            for name, own in results.items():
                policy = threshold_policy(names) if name == "a threshold" else name
                result = shortmem.evaluate(read, policy, seed=seed)
                own.append([result.value, *result.interval])
        for name, rule in rules.items():
            rewards = run_numeric(system, rule, 100_000, 100, rng)[2]
            found[name] += judged(results[name], rewards.mean(axis=0) @ 0.9 ** np.arange(100))
    yield from coverage_rows({f"numbers, {name}": pairs for name, pairs in found.items()})


def learning(data, log):
    with (data / "models/reference.tsv").open() as file:
        reference = {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
    kinds = {
        "10,000 episodes": ("0.9", {"episodes": 10_000, "restart": 100}),
        "one trajectory": ("0.8", {"steps": 1_000_000, "one_trajectory": True}),
    }
    for name, (kind, (target, amount)) in product(LEARNED_MODELS, kinds.items()):
        row, model = reference[f"{name}.pomdp"], shortmem.load_model(data / f"models/{name}.pomdp")
        floor = max(float(row["uniform_policy"]), float(row["best_fixed_action"]))
        scores = []
        for seed in range(3):
            shortmem.simulate(model, "uniform", seed=seed, out=log, **amount)
            policy = shortmem.learn(log, discount=model.discount).policy
            value = shortmem.evaluate(model, policy).value
            scores.append((value - floor) / (float(row["best_known"]) - floor))
        yield f"score, {name}, {kind}", target, ", ".join(f"{score:.3f}" for score in scores)


def safety(data, log):
    """Five models, five ways of logging and four sizes. A log allows a gain if it has a choice."""
    rng = np.random.default_rng(1)
    names = ("tiger.95", "cheese.95", "4x4.95", "hanks.95", "gym_loadunload")
    worse = better = allowing = shown = wrongly_shown = unmet = 0
    for name in names:
        model = shortmem.load_model(data / f"models/{name}.pomdp")
        shortmem.simulate(model, "uniform", episodes=3000, seed=99, out=log)
        good = shortmem.learn(log, discount=model.discount, window=2).policy
        for exploration, episodes in product((1.0, 0.3, 0.05, 0.0, None), (10, 30, 100, 300)):
            weights = good.weights if exploration is not None else rng.random(good.weights.shape)
            logging = WindowPolicy(
                good.interface,
                good.basis,
                weights,
                exploration=0.1 if exploration is None else exploration,
            )
            seed = int(rng.integers(2**31))
            shortmem.simulate(model, logging, episodes=episodes, restart=50, seed=seed, out=log)
            result = shortmem.learn(log, discount=model.discount)
            before = shortmem.evaluate(model, logging).value
            try:
                gain = shortmem.evaluate(model, result.policy).value - before
            except shortmem.InputError:  # The model can show a symbol that the log never did.
                unmet += 1
                continue
            worse += gain < -1e-6
            allowing += exploration != 0
            better += exploration != 0 and gain > 1e-6
            shown += result.gain_shown
            wrongly_shown += result.gain_shown and gain <= 0
    yield "small or narrow logs: truly worse", "5 of 100", f"{worse} of {100 - unmet}"
    yield "truly better, of those that allow it", "half", f"{better} of {allowing}"
    yield "a gain was shown; and was false", "", f"{shown}; {wrongly_shown}"


def orders(data, log):
    for order in range(5):
        right = 0
        for seed in range(10):
            model = model_of_order(order, np.random.default_rng(seed))
            shortmem.simulate(model, "uniform", episodes=200, restart=100, seed=seed, out=log)
            right += shortmem.memory(log).window == order
        yield f"memory on 20,000 steps of order {order}", "9 of 10", f"{right} of 10"


def command(*words):
    """A command's JSON, its wall time, and its peak gigabytes (Linux)."""
    began = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", MEASURED, *map(str, words), "--json"])
    result, kibibytes = output.splitlines()[-2:]
    return json.loads(result), time.perf_counter() - began, int(kibibytes) * 1024 / 1e9


def environments(data, log):
    for name, window in ENVIRONMENTS.items():
        result, seconds, _ = command("memory", f"gym:{name}")
        yield f"memory on {name}", f"{window} in 30 s", f"{result['window']} in {seconds:.0f} s"


def bus(data, log):
    runs = [
        command("evaluate", data / "logs/bus-engines.csv", "logged", *BUS_FLAGS.split())
        for _ in range(3)
    ]
    result, (low, high) = runs[0][0], runs[0][0]["interval"]
    yield "bus log, whole command", "3 s", f"{np.median([run[1] for run in runs]):.2f} s"
    yield "its interval", "overlaps 1.54 to 2.17", f"{result['value']:.2f}, {low:.2f} to {high:.2f}"


def scale(data, log):
    for episodes in (100, 10_000, 100_000):  # The first run fills the cache of compiled kernels.
        shortmem.simulate(
            data / "models/4x3.95.pomdp", "uniform", episodes=episodes, restart=100, out=log
        )
        _, seconds, gigabytes = command("learn", log, "--discount", 0.95)
        target = "20 s, 2 GB" if episodes == 100_000 else ""
        yield f"learn on {100 * episodes:,} rows", target, f"{seconds:.1f} s, {gigabytes:.2f} GB"
    noisy = ", ".join(f"hash(observation) % 5 + random() AS x{k}" for k in range(4))
    queries = {
        "shuffled": "FROM rows ORDER BY random()",
        "4 columns of numbers": f"SELECT * EXCLUDE observation, {noisy} FROM rows",
    }
    for name, query in queries.items():
        other = log.with_name("other.parquet")
        with duckdb.connect() as connection:
            connection.read_parquet(str(log)).create_view("rows")
            connection.sql(query).write_parquet(str(other))
        _, seconds, gigabytes = command("learn", other, "--discount", 0.95)
        yield f"the same, {name}", "20 s, 2 GB", f"{seconds:.1f} s, {gigabytes:.2f} GB"


PARTS = {
    part.__name__: part
    for part in (coverage, numeric, learning, safety, orders, environments, bus, scale)
}


def log_rows(data_folder, parts=PARTS):
    """(measure, target, measured)"""
    with TemporaryDirectory() as folder:
        for part in parts:
            yield from PARTS[part](Path(data_folder), Path(folder) / "log.parquet")


if __name__ == "__main__":
    print("| Measure | Target | Measured |\n|---|---|---|")
    for cells in log_rows(sys.argv[1], sys.argv[2:] or PARTS):
        print("|", " | ".join(cells), "|", flush=True)
