from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from dense_models import assert_same_model, assert_tables, generators, random_rows
from hypothesis import given

from shortmem.errors import InputError, TooLargeError
from shortmem.formats import overrides
from shortmem.formats.pomdpx import flatten

LAMP = (Path(__file__).parent / "samples" / "lamp.pomdpx").read_text()


def tag(name, *content):
    return f"<{name}>{' '.join(map(str, content))}</{name}>"


def table(kind, name, parents, entries):
    holder = "ValueTable" if kind == "Func" else "ProbTable"
    rows = [
        tag("Entry", tag("Instance", *words), tag(holder, *values)) for words, values in entries
    ]
    return tag(kind, tag("Var", name), tag("Parent", *parents or ["null"]), tag("Parameter", *rows))


def document(variables, start, moves, signals, rewards):
    return tag(
        "pomdpx",
        tag("Discount", 0.9),
        tag("Variable", *variables),
        tag("InitialStateBelief", *start),
        tag("StateTransitionFunction", *moves),
        tag("ObsFunction", *signals),
        tag("RewardFunction", *rewards),
    )


def state_variable(before, after, size, seen=False):
    attributes = f'vnamePrev="{before}" vnameCurr="{after}" fullyObs="{str(seen).lower()}"'
    return f"<StateVar {attributes}>{tag('NumValues', size)}</StateVar>"


def plain_variable(kind, name, size):
    return f'<{kind} vname="{name}">{tag("NumValues", size)}</{kind}>'


@pytest.mark.parametrize("max_painted", [0, overrides.MAX_PAINTED])
@given(generators)
def test_flattening_is_the_product_of_the_factors(load_text, max_painted, rng):
    # Actions a and b; hidden x → X and visible y → Y; sensors o and p. Each is an einsum axis.
    axes = "abxyXYop"
    size = dict(zip("abxyop", rng.integers(1, 4, 6), strict=True))
    size |= {"X": size["x"], "Y": size["y"]}
    full = np.ones([size[name] for name in axes])

    def factor(name, allowed, kind="CondProb"):
        """A table of random entries over random parents, and its values on all the axes."""
        own = [name] * (kind == "CondProb")
        parents = list(rng.permutation(list(allowed))[: rng.integers(not own, len(allowed) + 1)])
        values, entries = np.zeros([size[axis] for axis in parents + own]), []
        for turn in range(4):
            words = [
                rng.choice(["*", "-", rng.integers(size[p])][: 3 if turn else 2]) for p in parents
            ]
            words += ["-"] * len(own)
            shape = [n if word == "-" else 1 for n, word in zip(values.shape, words, strict=True)]
            block = random_rows(rng, *shape) if own else rng.integers(-2, 3, shape)
            values[
                tuple(slice(None) if w in "*-" else slice(int(w), int(w) + 1) for w in words)
            ] = block
            entries.append((words, block.ravel()))
        spread = np.einsum(f"{''.join(parents + own)},{axes}->{axes}", values, full)
        return table(kind, name, parents, entries), spread

    start = [factor("x", "y"), factor("y", "")]
    moves = [factor("X", "abxyY"), factor("Y", "abxy")]
    signals = [factor("o", "abXY"), factor("p", "abXYo")]
    rewards = [factor(name, axes[: rng.choice([4, 6, 8])], "Func") for name in ("r", "q")]
    variables = [
        *(plain_variable("ActionVar", name, size[name]) for name in "ab"),
        state_variable("x", "X", size["x"]),
        state_variable("y", "Y", size["y"], seen=True),
        *(plain_variable("ObsVar", name, size[name]) for name in "op"),
        '<RewardVar vname="r"/><RewardVar vname="q"/>',
    ]
    sections = [[text for text, _ in part] for part in (start, moves, signals, rewards)]
    with patch.object(overrides, "MAX_PAINTED", max_painted), patch.object(flatten, "BLOCK", 4):
        model = load_text(document(variables, *sections))

    states, rooms = size["x"] * size["y"], size["y"]
    flat = (size["a"] * size["b"], states, states, -1)
    start, moves, signals = ((a * b).reshape(flat) for (_, a), (_, b) in (start, moves, signals))
    paid = (rewards[0][1] + rewards[1][1]).reshape(flat)
    room_of = np.tile(np.eye(rooms), (size["x"], 1))

    def with_room(values):
        joined = (room_of[:, :, None] * values[..., None, :]).reshape(*values.shape[:-1], -1)
        return np.concatenate([joined, np.zeros((*values.shape[:-1], rooms))], axis=-1)

    assert_tables(model, moves[..., 0], with_room(signals[:, 0]), with_room(paid))
    np.testing.assert_allclose(model.start, start[0, :, 0, 0])
    np.testing.assert_array_equal(model.first_emissions.toarray()[:, -rooms:], room_of)


def test_names_keywords_and_the_first_observation(load_text):
    model = load_text(LAMP, "LAMP.POMDPX")
    assert model.states == ("hall/off", "hall/on", "den/off", "den/on")
    assert model.actions == ("stay", "go")
    assert model.observations == ("hall/0", "hall/1", "den/0", "den/1", "hall", "den")
    np.testing.assert_allclose(model.start @ model.first_emissions, [0, 0, 0, 0, 0.25, 0.75])
    stay = np.kron(np.eye(2), [[1, 0], [0.1, 0.9]])
    np.testing.assert_allclose(model.transition_matrix(0).toarray(), stay)
    np.testing.assert_allclose(model.start, [0.125, 0.125, 0.375, 0.375])
    assert_same_model(load_text("\ufeff" + LAMP, "disguised.pomdp"), model)


def test_without_fully_observed_variables_nothing_is_seen_first(load_text):
    model = load_text(LAMP.replace('"true"', '"false"'))
    assert model.observations == ("0", "1")
    assert model.first_emissions is None


def test_without_sensors_the_visible_variables_are_the_observation(load_text):
    cut = ("<ObsVar", "ObsFunction", "<Var>meter", "* * o0", "den on -")
    lines = [line for line in LAMP.splitlines() if not any(mark in line for mark in cut)]
    lines.pop(lines.index("<RewardFunction>") - 1)
    model = load_text("\n".join(lines))
    assert model.observations == ("hall", "den")
    np.testing.assert_array_equal(model.emission_matrix(1).toarray(), model.opening.toarray())


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ('"TBL"', '"DD"', 12, "decision-diagram"),
        ("<pomdpx", '<!DOCTYPE p [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><pomdpx', 2, "DOCTYPE"),
        (">0.9<", ">&b;<", 3, "undefined entity"),
        ("UTF-8", "runes", 1, "encoding"),
        ("</Discount>", "</Discont>", 3, "mismatched tag"),
        (">0.9<", ">1.5<", 3, "between 0 and 1"),
        ("<Discount>0.9</Discount>", "", 2, "needs a <Discount>"),
        ("RewardFunction", "Rewards", 34, "not 'Rewards'"),
        ('"true"', '"yes"', 5, "true or false"),
        ("off on<", "on on<", 6, "'on' is used twice"),
        ('"meter"', '"move"', 4, "'move' is used twice"),
        ("<Var>lamp_1", "<Var>lamp_0", 24, "'lamp_0' is out of place"),
        ("<Parent>lamp_0", "<Parent>lamp_1", 19, "lamp_1 → lamp_1"),
        ("room_1 lamp_1", "room_0 lamp_1", 29, "'room_0' cannot be a parent"),
        ("den on -", "den -", 31, "one word for each of room_1, lamp_1, meter"),
        ("den on -", "dem on -", 31, "Did you mean 'den'"),
        ("* * o0", "* * o2", 30, "o0 to o1"),
        ("0.2 0.8", "0.2", 31, "has 1 numbers"),
        ("0.2 0.8", "0.2 x", 31, "found 'x'"),
        ("0.2 0.8", "0.2 0.9", 31, "sum to 1.1, not 1, where room_1 is den, lamp_1 is on"),
        ("* - -", "* * -", 21, "two dashes"),
    ],
)
def test_a_mistake_is_reported_with_its_file_and_line(load_text, old, new, line, message):
    with pytest.raises(InputError, match=rf"lamp\.pomdpx, line {line}: .*{message}"):
        load_text(LAMP.replace(old, new), "lamp.pomdpx")


@pytest.mark.parametrize(("coins", "message"), [(40, "states"), (15, "1,073,741,824 entries")])
def test_a_model_too_large_to_flatten_is_refused(load_text, coins, message):
    def tossed(prefix):
        return [table("CondProb", f"{prefix}{n}", [], [("-", ["uniform"])]) for n in range(coins)]

    variables = [state_variable(f"x{n}", f"y{n}", 2) for n in range(coins)]
    variables += [plain_variable("ActionVar", "a", 1), '<RewardVar vname="r"/>']
    with pytest.raises(TooLargeError, match=message):
        load_text(document(variables, tossed("x"), tossed("y"), [], [table("Func", "r", "a", [])]))
