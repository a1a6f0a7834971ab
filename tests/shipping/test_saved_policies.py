"""Files from each released format version open, and act as they did when they were saved.

Never regenerate the files in saved/. A new format version adds a folder of its own.
"""

from pathlib import Path

import numpy as np
import pytest

import shortmem
from shortmem.steps import Windows
from shortmem.storage import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"


def recorded_windows(notes):
    return Windows(**notes["windows"]).as_steps()


def test_the_current_version_has_its_files():
    assert list((SAVED / f"version-{FORMAT_VERSION}").glob("*.npz"))


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.npz")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_saved_policy_acts_as_it_did(path):
    policy = shortmem.load_policy(path)
    steps, rows = recorded_windows(policy.notes)
    memory = np.zeros((len(rows), policy.memory_size), np.int32)
    actions = policy.act(steps, rows, memory, np.random.default_rng(0))
    np.testing.assert_array_equal(actions, policy.notes["actions"])
