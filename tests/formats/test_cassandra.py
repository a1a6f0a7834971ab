import tracemalloc
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from dense_models import assert_same_model, assert_tables, generators, random_pomdp, random_rows
from hypothesis import given, settings
from hypothesis import strategies as st

from shortmem.errors import InputError, TooLargeError
from shortmem.formats import overrides
from shortmem.formats.models import load_model, save_model
from shortmem.models.problems import machine_repair, random_model, tiger

HEADER = "discount: 0.9\nvalues: reward\nstates: a b c\nactions: L R\nobservations: 2\n"
BODY = "T: * identity\nO: * uniform\n"  # lines 6 and 7


class Script:
    """Writes random statements, and applies each to a dense array by plain assignment."""

    def __init__(self, rng):
        self.rng = rng
        actions, states, observations = rng.integers(1, 4, 3)
        self.start = random_rows(rng, states)
        self.tables = {
            "T": np.zeros((actions, states, states)),
            "O": np.zeros((actions, states, observations)),
            "R": np.zeros((actions, states, states, observations)),
        }
        self.lines = ["discount: 0.5", f"start: {self.spelled(self.start)}"]
        for axis, size in [
            ("states", states),
            ("actions", actions),
            ("observations", observations),
        ]:
            self.lines.append(f"{axis}: {' '.join(f'n{index}' for index in range(size))}")

    def spelled(self, values):
        return "".join(f"{x!r}{self.rng.choice([' ', chr(10)])}" for x in np.ravel(values).tolist())

    def add(self, key, index, values, word=None):
        self.tables[key][tuple(slice(None) if i is None else i for i in index)] = values
        fields = ["*" if i is None else f"{self.rng.choice(['n', ''])}{i}" for i in index]
        colon = self.rng.choice([":", " : ", ": "])
        self.lines.append(f"{colon.join([key, *fields])} {word or self.spelled(values)}")

    def add_any(self):
        rng = self.rng
        key = rng.choice(list(self.tables))
        shape = self.tables[key].shape
        given = rng.integers(1, len(shape) + 1)
        index = [None if rng.random() < 0.4 else rng.integers(size) for size in shape[:given]]
        if key == "R":
            self.add(key, index, rng.integers(-2, 3, shape[given:]))
        elif given == 3:
            self.add(key, index, rng.choice([0, 0.25]))
        else:
            forms = [(random_rows(rng, *shape[given:]), None), (1 / shape[-1], "uniform")]
            forms += [(self.start, "reset")] * (key == "T")
            forms += [(np.eye(shape[1]), "identity")] * int(given == 1 and shape[1] == shape[2])
            self.add(key, index, *forms[rng.integers(len(forms))])

    def complete(self, key):
        """Make each row a distribution, changing as little as possible."""
        for row in np.ndindex(self.tables[key].shape[:2]):
            values = self.tables[key][row]
            while abs(values.sum() - 1) > 1e-13:
                column = values.argmax()
                self.add(key, (*row, column), max(0, values[column] + 1 - values.sum()))


@pytest.mark.parametrize("max_painted", [0, overrides.MAX_PAINTED])
@settings(max_examples=100)
@given(generators)
def test_statements_mean_what_assignments_in_order_mean(load_text, max_painted, rng):
    script = Script(rng)
    for _ in range(rng.integers(20)):
        script.add_any()
    script.complete("T")
    script.complete("O")
    with patch.multiple(overrides, MAX_PAINTED=max_painted, BLOCK=7):
        assert_tables(load_text("\n".join(script.lines)), *script.tables.values())


@pytest.mark.parametrize(
    ("line", "weights"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start:\n0.25 0 7.5e-1", [1, 0, 3]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start: .3333 .3333 .3333", [1, 1, 1]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: a c", [1, 0, 1]),
        ("start include: 0 1", [1, 1, 0]),
        ("start exclude : a", [0, 1, 1]),
    ],
)
def test_start_forms(load_text, line, weights):
    start = load_text(f"{HEADER}{line}\n{BODY}").start
    np.testing.assert_allclose(start, np.divide(weights, sum(weights)))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " # a note: T: 1\r"),
        lambda text: "\ufeff" + text,
        lambda text: b"# caf\xe9\n" + text.encode(),
        lambda text: text.replace("\n", " "),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("discount", "Discount").replace("T:", "t:"),
        lambda text: text.replace(" -1", " :\n-1"),
    ],
)
def test_other_spellings_give_the_same_model(load_text, resave):
    text = f"{HEADER}{BODY}R: R : a : * : 1 -1\n"
    assert_same_model(load_text(resave(text), "MODEL.POMDP"), load_text(text))


def test_numbers_that_serve_as_names_are_not_positions(load_text):
    model = load_text(HEADER.replace("a b c", "1 2 3") + BODY + "R: L : 1 : * : * 5")
    np.testing.assert_array_equal(model.rewards[0], [5, 0, 0])


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("OO: L : a : 0 1", "'OO:' is not a statement"),
        ("T: L : aa : a 1", "unknown state 'aa'. Did you mean 'a'"),
        ("O: L : a : 2 1", "no observation '2'; .* 0 to 1"),
        ("T: L : 3 : a 1", "no state '3'"),
        ("T: L : a 0.5 0.5", "needs 3 numbers, one for each state, but it has 2"),
        ("T: L : a : b", "needs one number"),
        ("T: L : a : b 0,5", "expected a number, but found '0,5'"),
        ("R: L : a : * : * nan", "found 'nan'"),
        ("R: L : a : * : * 1e999", "found '1e999'"),
        ("T: L : a 2 -1 0", "'-1' is negative"),
        ("O: R : b 1 1", "action 'R' in state 'b' sum to 2"),
        ("O: L identity", "square"),
        ("O: L : a reset", "belongs in a 'T:'"),
        ("start: 0.5 0.5", "needs 3 probabilities"),
        ("start: 1 1 0", "sum to 2"),
        ("start exclude: a b c", "no state to start in"),
        ("states: 4", "second time"),
        ("discount: 2", "between 0 and 1"),
        ("discount: 0.9 0.8", "takes one value"),
        ("values: money", "reward or cost"),
    ],
)
def test_a_mistake_is_reported_with_its_file_and_line(load_text, statement, message):
    with pytest.raises(InputError, match=rf"model\.pomdp, line 9: .*{message}"):
        load_text(f"{HEADER}{BODY}# a comment\n{statement}\n\nR: * : * : * : * 0")


def test_lines_are_counted_deep_in_a_file_and_inside_a_matrix(load_text):
    filler = "R: L : a : * : * 1  # again\n" * 5000
    with pytest.raises(InputError, match=r"line 5010: .* state 'b' sum to 0\.9"):
        load_text(f"{HEADER}{BODY}{filler}T: L\n1 0 0\n0 .9 0\n0 0 1\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "holds no model"),
        ("My model\n" + HEADER + BODY, "line 1: .*'My'"),
        (HEADER.replace("observations: 2", "") + BODY, "no 'observations:' line"),
        (HEADER + "T: L :", "line 6: .*ends where it should name the state"),
        (HEADER, "no 'T:' statement"),
        (HEADER + "T: L identity\nO: * uniform", "line 6: .*action 'R' in state 'a' sum to 0"),
        (HEADER.replace("a b c", "a b a"), "line 3: .*'a' is used twice"),
        (HEADER.replace("a b c", "-3"), "line 3: '-3' cannot be the number of states"),
        (HEADER.replace("a b c", "0"), "line 3: .*0 states"),
        (HEADER.replace("a b c", "é a").encode("latin-1"), "line 3: .*UTF-8"),
        (HEADER.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_broken_file_is_explained(load_text, content, message):
    with pytest.raises(InputError, match=message):
        load_text(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*gone\.pomdp"):
        load_model(tmp_path / "gone.pomdp")


@pytest.mark.parametrize(
    ("states", "actions", "line"), [(10**12, 2, 2), (10**6, 10**3, 3), (10**5, 2, 5)]
)
def test_absurd_sizes_are_refused(load_text, states, actions, line):
    header = f"discount: 0.9\nstates: {states}\nactions: {actions}\nobservations: 2\n"
    with pytest.raises(TooLargeError, match=f"line {line}: "):
        load_text(header + "T: * uniform\nO: * uniform")


def test_wildcards_cost_nothing_for_the_cells_that_they_cover(load_text):
    text = (
        "discount: 0.9\nstates: 20000\nactions: 2\nobservations: 1000\n"
        "T: * uniform\nT: * : * : * 0\n" + "T: * identity\n" * 500 + "O: * : * : 7 1\n"
        "R: * : * : * : * 1\nR: 1 : * : * : 7 2\n"
    )
    tracemalloc.start()
    model = load_text(text)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20e6
    assert model.transitions.nnz == 40_000
    np.testing.assert_array_equal(model.rewards[:, 123], [1, 2])


NAMES = st.sampled_from(["T", "R", "start", "include", "uniform", "1", "0", "2.5", "é", "a-b"])


@settings(max_examples=100)
@given(generators, st.data())
def test_a_saved_model_reads_back_the_same(saved, rng, data):
    model = random_pomdp(rng)
    for axis in ("states", "actions", "observations"):
        if (size := len(getattr(model, axis))) > 1 and rng.random() < 0.7:
            names = data.draw(st.lists(NAMES, min_size=size, max_size=size, unique=True))
            model = replace(model, **{axis: tuple(names)})
    save_model(model, path := saved("", "again.pomdp"))
    assert_same_model(load_model(path), model)


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        (machine_repair(), "kept.pomdp", "no observation before the first action"),
        (tiger().with_objective(horizon=3), "kept.pomdp", "no horizon"),
        (replace(tiger(), states=("a b", "c")), "kept.pomdp", "state name 'a b'"),
        (replace(tiger(), states=("", "c")), "kept.pomdp", "state name ''"),
        (replace(random_model(actions=1), actions=("7",)), "kept.pomdp", "action name '7'"),
        (tiger(), "kept.pomdpx", r"ends in \.pomdp"),
    ],
)
def test_what_the_format_cannot_hold_is_refused_and_nothing_is_lost(saved, model, name, message):
    path = saved("earlier work", name)
    with pytest.raises(InputError, match=message):
        save_model(model, path)
    assert path.read_text() == "earlier work"
