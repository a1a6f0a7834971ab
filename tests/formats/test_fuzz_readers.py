"""Whatever a file holds, a reader returns its result or one message, in little time and memory."""

import os
import random
import re
import time
import tracemalloc
from pathlib import Path

import pytest

from shortmem.errors import InputError
from shortmem.formats.controller_json import read_controller
from shortmem.formats.models import load_model

ROUNDS = int(os.environ.get("SHORTMEM_FUZZ_ROUNDS", "300"))
PIECE = re.compile(rb'<[^<>"]*>|"[^"]*"|[\w.-]+|\s+|.')
STRANGERS = [
    *b"* - : # 0 1 -1 0.5 1e308 1e-320 nan 99999999999 30000 uniform identity reset".split(),
    *b'T O R start include exclude states null true [] {} "<start>" <start> &a; \xff \0'.split(),
    "٣ ²".encode(),
    b"9" * 5000,
    b"",
]


def mutated(content, rng):
    separator = rng.choice([b"", b"", b"\n"])
    pieces = content.split(separator) if separator else PIECE.findall(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        first = rng.randrange(len(pieces) + 1)
        last = first + rng.choice([0, 1, 1, 1, 3, len(pieces)])
        pieces[first:last] = [rng.choice(rng.choice([STRANGERS, pieces]))]
    return separator.join(pieces)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "read"),
    [("lamp.pomdp", load_model), ("lamp.pomdpx", load_model), ("lamp.json", read_controller)],
)
def test_damaged_files(saved, name, read):
    content = (Path(__file__).parent / "samples" / name).read_bytes()
    rng, messages, slowest = random.Random(0), [], 0
    tracemalloc.start()
    try:
        for _ in range(ROUNDS):
            path, began = saved(mutated(content, rng), name), time.process_time()
            try:
                read(path)
            except InputError as error:
                messages.append(str(error))
            slowest = max(slowest, time.process_time() - began)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 0 < len(messages) < ROUNDS
    assert all(name in message and "\n" not in message for message in messages)
    assert slowest < 5
    assert peak < 100e6
