"""Reading a large model file, beside SARSOP's parser.

    python benchmarks/reading.py MODELS_FOLDER POMDPSOL

Each reading runs in a new process, in turn with SARSOP's, and the best of three counts. Both
times leave out the start of the process. Our peak memory is the whole process's (Linux).
"""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

MODEL = "RockSample_7_8.pomdp"
REPEATS = 3
READ = """
import pathlib, re, sys, time
from shortmem.formats.models import load_model
began = time.perf_counter()
load_model(sys.argv[1])
seconds = time.perf_counter() - began
print(seconds, re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def our_reading(path):
    """Seconds, and peak megabytes."""
    seconds, kibibytes = subprocess.check_output([sys.executable, "-c", READ, path]).split()
    return float(seconds), int(kibibytes) * 1024 / 1e6


def sarsop_seconds(path, pomdpsol):
    """The loading time that SARSOP prints. It is stopped before it starts to solve."""
    command = ["stdbuf", "-oL", Path(pomdpsol).resolve(), path.resolve()]
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as solver,
    ):
        try:
            for line in solver.stdout:
                if found := re.search(r"loading time : ([\d.]+)s", line):
                    return float(found[1])
        finally:
            solver.kill()
    raise RuntimeError(f"{pomdpsol} printed no loading time")


def reading_rows(models_folder, pomdpsol_path):
    """(measure, target, measured) for the time and for the memory."""
    path = Path(models_folder) / MODEL
    runs = [(*our_reading(path), sarsop_seconds(path, pomdpsol_path)) for _ in range(REPEATS)]
    times, peaks, peer_times = zip(*runs, strict=True)
    ours, theirs = min(times), min(peer_times)
    return [
        (
            f"Reading {MODEL}, time",
            "at most 0.5× SARSOP's",
            f"{ours / theirs:.2f}× ({ours:.2f} s against {theirs:.2f} s)",
        ),
        (f"Reading {MODEL}, peak memory", "under 500 MB", f"{max(peaks):.0f} MB"),
    ]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for row in [("Measure", "Target", "Measured"), ("---",) * 3, *reading_rows(*sys.argv[1:])]:
        print(f"| {' | '.join(row)} |")
