"""A sweep on two cores against one: wall time of the whole command.

python benchmarks/sweeps.py
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

GRID = """
sources = ["tiger", "machine-repair"]
methods = ["actor-critic", "sarsa"]
windows = [1, 3]
seeds = 2
steps = {steps}
"""


def seconds(jobs, steps):
    with TemporaryDirectory() as folder:
        (Path(folder) / "grid.toml").write_text(GRID.format(steps=steps))
        command = [sys.executable, "-m", "shortmem", "sweep", "grid.toml", "--out", "out"]
        started = perf_counter()
        subprocess.run([*command, "--jobs", str(jobs)], cwd=folder, check=True, capture_output=True)
        return perf_counter() - started


if __name__ == "__main__":
    seconds(1, 10_000)  # compiles
    one, two = seconds(1, 15_000_000), seconds(2, 15_000_000)
    print(f"16 runs: {one:.1f} s on one core, {two:.1f} s on two, {one / two:.2f}× (target 1.8×)")
