import json
import os
import signal
import subprocess
import sys

import pytest

import shortmem
from shortmem import cli


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["shortmem", *arguments])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return ending.value.code, *capsys.readouterr()

    return run_command


def test_learn_then_evaluate(run):
    status, out, _ = run("learn", "machine-repair", "--steps", "50000", "--out", "p.npz", "--json")
    learned = json.loads(out)
    assert status == 0
    assert {"value", "interval", "window", "steps", "episodes", "learn_seconds"} <= set(learned)
    evaluated = json.loads(run("evaluate", "machine-repair", "p.npz", "--json")[1])
    uniform = json.loads(run("evaluate", "machine-repair", "uniform", "--json")[1])
    assert evaluated["value"] == pytest.approx(learned["value"], rel=1e-9)
    assert 0 < learned["value"] < uniform["value"]  # These are costs.


@pytest.mark.parametrize(
    "command",
    [
        "plan tiger --seconds 0.1",
        "certify tiger uniform --seconds 0.1",
        "simulate tiger uniform --episodes 2 --out log.csv",
        "evaluate tiger uniform",
    ],
)
def test_commands_share_their_flags(run, command):
    shared = [*command.split(), "--seed", "1", "--discount", "0.5", "--horizon", "3", "--json"]
    assert run(*shared, "--jobs", "1")[0] == 0
    assert "--jobs must be 1 or more" in run(*shared, "--jobs", "0")[2]


def test_info(run):
    info = json.loads(run("info", "t-maze:length=6", "--json")[1])
    assert (info["states"], info["actions"], info["observations"]) == (15, 4, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "tigre"], "Did you mean 'tiger'"),
        (["info", "missing.pomdp"], "missing.pomdp"),
        (["info", "t-maze:length=long"], "length must be a whole number"),
        (["info", "t-maze:size=3"], "'size'"),
        (["evaluate", "tiger", "missing.npz"], "missing.npz"),
        (["evaluate", "tiger", "uniform", "--window", "2"], "cannot honour --window"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_names_are_not_read_as_markup(run, tmp_path):
    shortmem.save_model(shortmem.models.problems.tiger(), tmp_path / "[bold]x.pomdp")
    assert "[bold]x" in run("info", "[bold]x.pomdp")[1]


def test_ctrl_c_saves_the_best_policy_so_far(run, monkeypatch, tmp_path):
    learn = shortmem.learn

    def interrupted(*arguments, progress, **options):
        def press_ctrl_c(fraction, value):
            if (
                value is not None
                and signal.getsignal(signal.SIGINT) is not signal.default_int_handler
            ):
                os.kill(os.getpid(), signal.SIGINT)

        return learn(*arguments, progress=press_ctrl_c, **options)

    monkeypatch.setattr(shortmem, "learn", interrupted, raising=False)
    (tmp_path / "tiger-unfinished-1.npz").write_text("someone else's")
    status, out, err = run("learn", "tiger", "--steps", str(10**12), "--json")
    assert status == 130
    assert json.loads(out)["out"] == "tiger-unfinished-2.npz"
    assert "Stopped early" in err
    assert shortmem.evaluate("tiger", "tiger-unfinished-2.npz").value > -606  # the uniform policy's


def test_help_imports_nothing_heavy():
    code = "import sys, shortmem.cli; print({'numpy', 'numba', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
