"""The episodic learners and the decodability check, against their peers and targets.

python benchmarks/episodic.py [ROW ...] [--rlberry PYTHON] [--data FOLDER]
"""

import argparse
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
from scipy import sparse

import shortmem
from shortmem.analysis import exact_value
from shortmem.analysis.episodic import decodability_summary, latent_values, least_window
from shortmem.learning import Budget, Task
from shortmem.learning.golf.exact import exact_golf
from shortmem.models.episodic import episodic_model
from shortmem.models.episodic_problems import hadamard
from shortmem.policies.function_class import FiniteClass
from shortmem.sources import ModelSource, new_generator


def dense_mdp(states, horizon=10):
    """Four actions, every transition possible, and the state in plain view."""
    rng = np.random.default_rng(0)
    moves = rng.dirichlet(np.ones(states), (4, states))
    return shortmem.POMDP.from_arrays(
        moves,
        np.eye(states),
        rng.random((4, states)),
        discount=1,
        start=np.eye(states)[0],
        first_observation=True,
        horizon=horizon,
    )


def regret_text(best, episodes, seconds, half, whole):
    """Regret is the realised one, from the sums of the first half's returns and of all."""
    first, total = best * (episodes // 2) - half, best * episodes - whole
    return f"{episodes / seconds:,.0f} episodes/s, regret {first:,.0f} + {total - first:,.0f}"


def ucbvi(options, stationary):
    model, episodes = dense_mdp(500), options.episodes
    best = latent_values(model)[0].max()
    settings = {"method": "ucbvi", "window": 0, "stationary": stationary}
    shortmem.learn(model, episodes=10, **settings)
    for bonus, scale in [("bernstein", None), ("bernstein", 0.01), ("hoeffding", 0.01)]:
        half, whole = (
            shortmem.learn(model, episodes=count, bonus=bonus, bonus_scale=scale, **settings)
            for count in (episodes // 2, episodes)
        )
        sums = (run.episodes * run.training_return for run in (half, whole))
        yield (
            f"{bonus}, scale {scale or 'default'}",
            regret_text(best, episodes, whole.learn_seconds, *sums),
        )
    for real_time in (False, True) if options.rlberry else ():
        with TemporaryDirectory() as folder:
            tables = Path(folder) / "mdp.npz"
            moves = model.transitions.toarray().reshape(4, 500, 500).swapaxes(0, 1)
            np.savez(tables, moves=moves, rewards=model.rewards.T)
            job = json.dumps([str(tables), episodes, not stationary, real_time, options.peer_scale])
            script = Path(__file__).with_name("episodic_rlberry.py")
            printed = subprocess.run(
                [options.rlberry, script, job], capture_output=True, check=True
            )
        name = f"rlberry{' real-time' * real_time}, scale {options.peer_scale:g}"
        yield name, regret_text(best, episodes, *json.loads(printed.stdout.splitlines()[-1]))


def golf_until_optimal(model, seed, best, **settings):
    """The episodes after K_est until the last choice that is not optimal, within 1,000 episodes."""
    task = Task(ModelSource(model), new_generator(seed), Budget(steps=10**9))
    learner, values, used = exact_golf(task, **settings), {}, 0
    while task.budget.episodes - learner.started < 1000:
        learner.advance(task.budget)
        policy = learner.candidates.choose()
        if policy not in values:
            values[policy] = exact_value(model, policy)
        if values[policy] < best - 1e-9:
            used = task.budget.episodes - learner.started + model.horizon
    return used


def hadamard_instance(options):
    for noisy in (False, True):
        model, settings = hadamard(observations=256, noisy=noisy), {"epsilon": 1 / 8, "delta": 0.05}
        golf = [golf_until_optimal(model, seed, 3 / 4, **settings) for seed in range(10)]
        runs = [shortmem.learn(model, method="olive", seed=seed, **settings) for seed in range(3)]
        olive = np.median([run.episodes - run.start_episodes for run in runs])
        yield (
            "noisy rewards" if noisy else "as printed",
            f"m-GOLF {np.median(golf):.0f} episodes (at most {max(golf)}), OLIVE {olive:,.0f} in "
            f"{runs[0].rounds} rounds to the value {min(run.value for run in runs):g}: "
            f"{olive / np.median(golf):,.0f} times. K_est {runs[0].start_episodes}",
        )


def epoch(options):
    model, rng = dense_mdp(20), np.random.default_rng(1)
    tables = [np.vstack([table, np.zeros((20 - len(table), 4))]) for table in latent_values(model)]
    tables = [
        table + rng.normal(0, 1, (1000, 20, 4)) * np.arange(1000).clip(0, 1)[:, None, None]
        for table in tables
    ]
    for product in (True, False):
        task = Task(ModelSource(model), new_generator(0), Budget(steps=10**9))
        learner = exact_golf(task, functions=FiniteClass.from_tables(tables, product=product))
        for _ in range(3):
            learner.advance(task.budget)
        started = process_time()
        for _ in range(100):
            learner.advance(task.budget)
        yield "product" if product else "list", f"{10 * (process_time() - started):.1f} ms"


def forkless(rng, symbols):
    """10 actions on 1,000 states. Each leads to 3 states that show different symbols."""
    firsts = rng.integers(1000, size=(10_000, 1))
    columns = (firsts + np.arange(3) + symbols * rng.integers(1000, size=(10_000, 3))) % 1000
    parts = np.full(30_000, 1 / 3), columns.ravel(), np.arange(10_001) * 3
    return sparse.csr_array(parts, (10_000, 1000))


def least_memory(options):
    rng = np.random.default_rng(0)
    least_window(hadamard())
    start, rewards = np.eye(1000)[0], np.zeros((10, 1000))
    for symbols in (4, 20, 500):
        shown = np.eye(symbols)[np.arange(1000) % symbols]
        settings = {"discount": 1, "start": start, "horizon": 50, "first_observation": True}
        layers = [forkless(rng, symbols) for _ in range(49)]
        for kind, model in [
            ("one table", shortmem.POMDP.from_arrays(layers[0], shown, rewards, **settings)),
            (
                "a table a step",
                episodic_model(layers, [shown] * 50, rewards=[rewards] * 50, start=start),
            ),
        ]:
            started = process_time()
            memory = least_window(model).memory
            yield (
                f"{kind}, {symbols} observations",
                f"m = {memory} in {process_time() - started:.2f} s",
            )


def public_models(options):
    seconds = {}
    for path in sorted(options.data.glob("models/*.pomdp*")) if options.data else ():
        model, started = shortmem.load_model(path), process_time()
        verdict = decodability_summary(model)["decodable"]
        seconds[path.name] = process_time() - started, verdict
    for name in sorted(seconds, key=seconds.get)[-2:]:
        yield f"{name}, of {len(seconds)}", f"{seconds[name][1]}, {seconds[name][0]:.2f} s"


ROWS = {
    "ucbvi": lambda options: ucbvi(options, stationary=False),
    "ucbvi-stationary": lambda options: ucbvi(options, stationary=True),
    "hadamard": hadamard_instance,
    "epoch": epoch,
    "least-m": least_memory,
    "info": public_models,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--rlberry", help="a Python that has rlberry-scool and Numba")
    parser.add_argument("--peer-scale", type=float, default=0.0, help="rlberry's bonus scale")
    parser.add_argument("--episodes", type=int, default=10_000, help="for UCB-VI")
    parser.add_argument("--data", type=Path, help="a folder with models/")
    arguments = parser.parse_args()
    for row in arguments.rows or ROWS:
        for case, measured in ROWS[row](arguments):
            print(f"{row:17} {case:42} {measured}", flush=True)
