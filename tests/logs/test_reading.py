"""Files as people save them, and what is left out of them."""

import numpy as np
import pytest

import shortmem
from shortmem import InputError, read_log

HEADER = ["episode", "step", "mode", "level", "action", "cost"]
ROWS = [
    [episode, step, mode, level, action, cost]
    for episode in ("a", "b")
    for step, mode, level, action, cost in [
        ("0", "idle", "1.5", "keep", "0"),
        ("1", "full load", "2.25", "keep", "0.5"),
        ("2", "idle", "1200.5", "replace", "10"),
        ("3", "idle", "0.75", "keep", "-0.25"),
    ]
]


def text_of(rows=ROWS, header=HEADER, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in [header, *rows])


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_log(tmp_path / name, 0.9, **options)

    return read


def contents(log):
    arrays = {name: array.tolist() for name, array in vars(log.records).items()}
    return log.interface.actions, [column.labels for column in log.interface.columns], arrays


def test_a_clean_file(read):
    log = read(text_of())
    assert log.interface.actions == ("keep", "replace")
    assert log.interface.columns[0].labels == ("full load", "idle")
    assert log.records.readings[:4, 0].tolist() == [1.5, 2.25, 1200.5, 0.75]
    assert log.records.rewards[:4].tolist() == [0, -0.5, -10, 0.25]
    assert log.records.ages.tolist() == [0, 1, 2, 3] * 2
    read_as = {line["column"]: line["read_as"] for line in shortmem.info(log).columns}
    assert (read_as["mode"], read_as["level"]) == ("2 categories", "numbers")


@pytest.mark.parametrize(
    "text",
    [
        text_of(separator=";").replace(".", ","),
        text_of(separator=";").replace(".", ",").replace("1200", "1.200"),
        text_of().replace("1200.5", '"1,200.5"'),
        "\ufeff" + text_of(end="\r\n"),
        "Plant 4, spring\n\n" + text_of(),
        "Plant 4;;;;;\n" + text_of(separator=";", end="\n;;;;;\n"),
        text_of(end="\n\n"),
        text_of(header=[name.upper() for name in HEADER], separator="\t"),
        text_of(separator=" , "),
        text_of(ROWS[::-1]),
        text_of(sorted(ROWS, key=lambda row: row[1])),
        text_of([[str(k), *row] for k, row in enumerate(ROWS)], ["", *HEADER]),
        text_of([[row[0], f"2031-0{int(row[1]) + 1}-01", *row[2:]] for row in ROWS]),
        text_of([[row[0], str(50 + 10 * int(row[1])), *row[2:]] for row in ROWS]),
        text_of([[row[0], *row[2:]] for row in ROWS], [HEADER[0], *HEADER[2:]]),
    ],
)
def test_other_spellings_give_the_same_log(read, text):
    assert contents(read(text)) == contents(read(text_of()))


def test_names_are_never_sql_or_patterns(read):
    names = ['x"; DROP TABLE cells; --', "c0", "it's", "select", "#1", "$1"]
    quoted = ['"' + name.replace('"', '""') + '"' for name in names]
    read(text_of(ROWS[:2]), "log1.csv")
    roles = dict(zip(("episode", "step", "action", "cost"), names[:2] + names[4:], strict=True))
    log = read(text_of(header=quoted), "log[1].csv", **{f"{k}_column": v for k, v in roles.items()})
    assert contents(log) == contents(read(text_of()))


def test_frames_and_parquet(read, tmp_path):
    pandas, arrow = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    expected = contents(read(text_of()))
    frame = pandas.read_csv(tmp_path / "log.csv")
    frame.to_parquet(tmp_path / "log.parquet")
    categorical = frame.astype({"action": "category"})
    tables = [frame, categorical, arrow.table(frame), frame.to_dict("list")]
    for source in (*tables, tmp_path / "log.parquet"):
        assert contents(read_log(source)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (text_of().replace("2.25", "high"), "line 3: the level 'high' is not a number"),
        ("Title\n\n" + text_of(end="\n\n").replace(",10", ",ten"), "line 9: the cost 'ten'"),
        (text_of().replace(",10", ',"1,000"').replace("-0.25", "0"), "line 4.*--decimal"),
        (text_of().replace("1.5", "1,5"), "line 2 has more cells"),
        (text_of().replace("replace", "Keep"), "'Keep' looks like 'keep'"),
        (text_of().replace("b,", "a,"), "line 6 has the same episode and step as line 2"),
        (text_of().replace("action", "choice"), "no action column.*--action-column.*'choice'"),
        (text_of().replace("level", "reward"), "both a reward and a cost"),
        (text_of().replace("level", "next_mode"), "'next_mode' may not be known before acting"),
        (text_of().replace("level", "mode"), "two columns are called 'mode'"),
        (text_of(ROWS + ROWS[:1]).replace("step", "age"), "line 10 goes back"),
        (text_of([]), "no row"),
        (text_of().replace("full", '"full', 1), "line 3 opens a quote"),
        ("x,action,cost\n" + "0,a,5\n0,a,\n" * 20, "If a blank means 0"),
        ("bus,x,action,cost\n" + "".join(f"{k // 4},1,a,0\n" for k in range(12)), "'bus' looks"),
        (text_of().encode("utf-16"), "not UTF-8"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=f"log.csv.*{message}"):
        read(text)


def test_an_accent_is_one_label_however_it_is_encoded(read):
    text = text_of().replace("idle", "arr\u00eat")
    assert contents(read(text.replace("\u00ea", "e\u0302", 1))) == contents(read(text))


def with_na(labels, count, reward_too=False):
    """100 rows, of which `count` have NA for their region."""
    rows = [[labels[k % 2] if k >= count else "NA", "go", "1.5"] for k in range(100)]
    rows[-1][-1] = "NA" if reward_too else "2"
    return text_of(rows, ["region", "action", "reward"])


def test_na_among_words_can_be_one(read):
    for text in (with_na(["EU", "APAC"], 1), with_na(["north", "south"], 30)):
        assert ("NA" in read(text).interface.columns[0].labels, read(text).left_out) == (True, {})
    assert read(with_na(["1", "2"], 30)).left_out == {"incomplete_rows": 30}
    assert read(with_na(["north", "south"], 1, True)).left_out == {"incomplete_rows": 2}


def test_a_doubtful_na_is_not_guessed(read):
    for text in (with_na(["EU", "APAC"], 1, True), with_na(["north", "south"], 1)):
        with pytest.raises(InputError, match="line 2: the region 'NA' may be a name"):
            read(text)
        assert "NA" in read(text, category_columns="region").interface.columns[0].labels
        assert "NA" not in read(text, missing="NA").interface.columns[0].labels


def test_other_marks_of_a_missing_value(read):
    text = text_of().replace("2.25", "-999.0").replace("replace", "?")
    for spelled in (text, text.replace(",", ";")):
        assert read(spelled, missing="?,-999").summary["incomplete_rows"] == 4
    log = read_log({"action": ["a", np.nan, "b", None], "reward": [1, 2, 3, 4]})
    assert log.interface.actions == ("a", "b")


def test_kinds_of_column_can_be_chosen(read):
    text = text_of().replace("step", "age")
    assert read(text).interface.readings == ("level",)
    chosen = read(text, number_columns="age", category_columns=["level"]).interface
    assert chosen.readings == ("age",)
    assert chosen.columns[1].labels == ("0.75", "1.5", "2.25", "1200.5")


@pytest.mark.parametrize("seed", range(5))
def test_no_window_crosses_a_gap(seed):
    """Each reading tells its own episode and step, so a window shows whether it is unbroken."""
    rng = np.random.default_rng(seed)
    episode, step = np.divmod(np.arange(1200), 30)
    stamp, reward, action = 100.0 * episode + step + 0.5, np.ones(1200), np.zeros(1200)
    for column in (stamp, reward, action):
        column[rng.random(1200) < 0.03] = np.nan
    kept = rng.permutation(1200)[:1100]
    columns = {"episode": episode, "step": step, "x": stamp, "action": action, "reward": reward}
    log = read_log({name: column[kept] for name, column in columns.items()}, 0.9)

    present = np.isin(np.arange(1200), kept) & ~np.isnan(stamp)
    complete = present & ~np.isnan(reward + action)
    assert log.summary["incomplete_rows"] == 1100 - complete.sum()
    for window in (0, 3):
        expected = [
            stamp[k]
            for k in range(1199)
            if step[k] < 29 and present[k + 1] and complete[k - min(window, step[k]) : k + 1].all()
        ]
        experience = log.experience(window)
        for steps in (experience.steps, log.open(rng, window).sample(10_000)):
            rows = np.flatnonzero(steps.kinds)
            assert steps.readings[rows, 0].tolist() == expected
            assert (steps.readings[rows + 1] == steps.readings[rows] + 1).all()
            windows = steps.windows(rows, window)
            assert (np.diff(windows.readings[..., 0])[windows.filled[:, :-1]] == 1).all()
            assert (windows.ages == steps.readings[rows, 0] % 100 - 0.5).all()


def test_marks_end_episodes_without_an_episode_column():
    marks = {"terminated": [0, 1, 0, 0, 0, 0], "truncated": [0, 0, 0, 1, 0, 0]}
    log = read_log({"action": [0] * 6, "reward": [1] * 6} | marks)
    assert log.records.ages.tolist() == [0, 1, 0, 1, 0, 1]
    assert log.summary["terminated_episodes"] == 1
