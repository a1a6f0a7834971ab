"""Builds q_learning.c with the system's compiler, and times it."""

import ctypes
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np


@cache
def _library():
    with TemporaryDirectory() as folder:
        built = Path(folder) / "q_learning.so"
        source = Path(__file__).with_name("q_learning.c")
        subprocess.run(["cc", "-O3", "-shared", "-fPIC", source, "-o", built], check=True)
        return ctypes.CDLL(str(built))


def steps_per_second(model, window, steps, restart):
    windows = model.n_observations * (model.n_observations * model.n_actions) ** window
    laws = (model.start, model.transitions.toarray(), model.emissions.toarray())
    tables = [*(law.cumsum(axis=-1) for law in laws), model.rewards]
    learned = np.zeros((2, windows, model.n_actions))
    run = _library().q_learning
    started = process_time()
    run(
        *(model.n_states, model.n_actions, model.n_observations, windows),
        *(table.ctypes.data_as(ctypes.c_void_p) for table in tables),
        ctypes.c_double(model.discount),
        ctypes.c_long(steps),
        restart,
        *(table.ctypes.data_as(ctypes.c_void_p) for table in learned),
    )
    return learned[1].sum() / (process_time() - started)
