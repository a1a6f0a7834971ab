"""Cutting and joining batches of steps."""

from collections.abc import Sequence

import numpy as np

from shortmem.compiled import Ints
from shortmem.steps import Steps

_ARRAYS = ("symbols", "readings", "actions", "rewards", "ages", "kinds")


def take(steps: Steps, rows: Ints | slice) -> Steps:
    """A batch of some rows. They must include the history that their windows read."""
    batch = Steps(**{name: getattr(steps, name)[rows] for name in _ARRAYS})
    batch.allowed = None if steps.allowed is None else steps.allowed[rows]
    return batch


def joined(batches: Sequence[Steps]) -> Steps:
    """The batches, one after another."""
    if len(batches) == 1:
        return batches[0]
    arrays = {
        name: np.concatenate([getattr(batch, name) for batch in batches])
        for name in (*_ARRAYS, "returns")
    }
    masks = [batch.allowed for batch in batches]
    if width := max(0 if mask is None else mask.shape[1] for mask in masks):
        arrays["allowed"] = np.concatenate(
            [
                np.ones((len(batch), width), bool) if mask is None else mask
                for batch, mask in zip(batches, masks, strict=True)
            ]
        )
    return Steps(**arrays)
