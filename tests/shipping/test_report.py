import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from shipped_policies import HOSTILE, LOG, MODEL, NAMED, SENSORS, controller, window_policy

import shortmem
from shortmem import Controller, Mixture, WindowPolicy, cli
from shortmem.features import all_windows
from shortmem.models.problems import tiger
from shortmem.reporting.behaviour import sample_windows
from shortmem.reporting.placement import place
from shortmem.reporting.plots import plot_policy
from shortmem.reporting.responses import response
from shortmem.reporting.rules import summarise
from shortmem.reporting.sketch import sketch_of
from shortmem.reporting.terminal import print_result
from shortmem.sources import ModelSource, new_generator

SHOWN = [name.replace("\n", "\\n") for name in HOSTILE]
NOTES = {
    "source": HOSTILE[0],
    "method": "auto",
    "value": 1.5,
    "interval": (1.25, 1.75),
    "optimal": (1.600009, 2.000001),
    "gap": 0.750001,
    "steps": 3000,
    "learn_seconds": 0.5,
    "seed": 3,
    "chosen": {HOSTILE[0]: HOSTILE[0]},
    "settings": {"steps": 3000, "features": HOSTILE[2], "remember_rewards": True},
    "curve": ((1000, 0.1), (2000, 1.0), (3000, 1.4)),
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.ids, self.addresses, self.texts = set(), set(), [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.ids.add(dict(attributes).get("id"))
        self.addresses += [value for key, value in attributes if key.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_command(command):
        monkeypatch.setattr(sys, "argv", [*shlex.split(command), "--json"])
        with pytest.raises(SystemExit, match="0"):
            cli.main()
        return json.loads(capsys.readouterr().out)

    return run_command


def page_of(policy, folder, **options):
    shortmem.report(policy, out=folder / "page.html", **options)
    return Page((folder / "page.html").read_text(encoding="utf-8"))


def two_ahead():
    """The optimal controller for the tiger: listen until one side is heard twice more."""
    interface = tiger().interface
    listen, left, right = map(interface.actions.index, ("listen", "open-left", "open-right"))
    successors = [[1, 2], [3, 0], [0, 4], [0, 0], [0, 0]]
    return Controller.deterministic(interface, [listen, listen, listen, right, left], successors)


@pytest.mark.parametrize(
    ("make", "parts"),
    [
        (lambda: controller(NAMED, 30, 2), {"graph", "nodes"}),
        (lambda: window_policy(LOG, "readings", 1, "softmax"), {"readings", "rules"}),
        (lambda: window_policy(NAMED, "lags", 8, horizon=12, rewards=True), {"rules"}),
    ],
)
def test_the_page_is_self_contained_and_names_stay_text(make, parts, tmp_path):
    page = page_of(replace(make(), notes=NOTES), tmp_path)
    assert page.ids & {"graph", "nodes", "readings", "rules", "memory", "certificate"} == parts
    assert "curve" in page.ids
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert all(address.startswith("#") for address in page.addresses)
    assert sum(name in page.text for name in SHOWN) >= 3
    assert "at most 0.751 optimum 1.6 to 2.0001" in page.text  # Bounds are rounded outward.
    assert (tmp_path / "page.html").stat().st_size < 200_000
    command = next(text for text in page.texts if text.startswith("shortmem learn"))
    flags = ["--steps", "3000", "--features", HOSTILE[2], "--remember-rewards", "--seed", "3"]
    assert shlex.split(command)[2:] == [HOSTILE[0], *flags]


def test_chromium_shows_the_page_and_runs_nothing(tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("there is no chromium on the PATH")
    page_of(replace(controller(NAMED, 30, 1), notes=NOTES), tmp_path)
    # Without its security policy, the page would run any script that a name had smuggled in.
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    html = re.sub("<meta http-equiv[^>]*>", "", html)
    probe = """<script>document.body.dataset.seen = JSON.stringify({
        scripts: document.scripts.length,
        heading: document.querySelector("h1").textContent,
        overflow: document.documentElement.scrollWidth - innerWidth,
        figures: [...document.querySelectorAll("svg")].map(svg => svg.clientHeight),
        requests: performance.getEntriesByType("resource").length})</script>"""
    (tmp_path / "probed.html").write_text(html + probe, encoding="utf-8")
    flags = [
        "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update", "--dump-dom",
        "--window-size=520,900", f"--user-data-dir={tmp_path / 'profile'}",
    ]  # fmt: skip
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    address = (tmp_path / "probed.html").as_uri()
    dom = subprocess.run([chromium, *flags, address], capture_output=True, check=True, timeout=120)
    seen = json.loads(unescape(re.search('data-seen="(.*?)"', dom.stdout.decode())[1]))
    assert (seen["scripts"], seen["requests"], seen["heading"]) == (1, 0, HOSTILE[0])
    assert seen["overflow"] <= 0
    assert [height > 150 for height in seen["figures"]] == [True, True]


def test_a_model_adds_the_certificate_and_the_memory_curve(run, tmp_path):
    shortmem.export(two_ahead(), out="tiger.json")
    result = run(
        "shortmem report tiger.json --source tiger --seconds 1 --max-window 1 --out a.html"
    )
    assert result["value"] == pytest.approx(19.37137, abs=1e-5)
    page = Page((tmp_path / "a.html").read_text(encoding="utf-8"))
    assert {"graph", "certificate", "memory"} <= page.ids
    assert "Value 19.371 exact" in page.text


def test_a_mixture_shows_its_best_member(tmp_path):
    members = controller(MODEL, 1, 1), controller(MODEL, 2, 1)
    page = page_of(Mixture(MODEL, members, [0.5, 0.5], best=1), tmp_path)
    assert "Memory 2 nodes" in page.text
    assert "Value unknown" in page.text


def test_a_sketch_has_the_controllers_links_and_their_true_chances():
    sketch = sketch_of(two_ahead(), ModelSource(tiger()), new_generator(0))
    links = {(n.number, k.target): k for n in sketch.drawn for k in n.links}
    left, right = ["tiger-left"], ["tiger-right"]
    assert sketch.whole
    assert {pair: link.labels for pair, link in links.items()} == {
        (0, 1): left, (0, 2): right, (1, 3): left, (1, 0): right, (2, 0): left, (2, 4): right,
        (3, 0): [], (4, 0): [],
    }  # fmt: skip
    assert links[1, 3].chance == pytest.approx(0.85**2 + 0.15**2, abs=0.03)


def test_a_large_controller_is_pruned_to_what_is_likely():
    small = two_ahead()
    successors = np.vstack([small.successors[:, :2], np.full((500, 2), 9)])
    padded = Controller.deterministic(small.interface, [*small.actions, *[0] * 500], successors)
    sketch = sketch_of(padded, ModelSource(tiger()), new_generator(0))
    assert (sketch.whole, sorted(node.number for node in sketch.drawn)) == (False, [0, 1, 2, 3, 4])
    assert sketch.coverage == pytest.approx(1)


def test_a_ring_is_laid_out_without_crossings():
    ring = [3, 0, 5, 1, 6, 2, 4]
    arrows = list(zip(ring, np.roll(ring, 1), strict=True))
    points = (place(7, arrows, 3, np.array([6.0, 4.0])) - [3, 2]) @ [1, 1j]
    turns = np.angle(points[ring] / np.roll(points[ring], 1))
    assert (turns > 0).all() or (turns < 0).all()


def test_the_rules_recover_a_policy_that_repeats_an_old_cue():
    windows = all_windows(MODEL, 2)
    policy = WindowPolicy.from_table(MODEL, np.eye(3)[windows.observations[:, 0]], windows)
    sample, actions = sample_windows(policy, None, new_generator(0))
    summary = summarise(policy, sample, actions)
    found = {(*rule.conditions, *rule.actions) for rule in summary.rules[:2]}
    assert found == {
        (("observation 2 steps ago", "is", (label,)), (action, 1.0))
        for action, label in enumerate(["low", "high"])
    }
    assert summary.agreed > 0.95 * summary.steps


def test_the_response_to_a_reading_switches_at_the_policys_threshold():
    policy = window_policy(SENSORS, "readings", 0)
    policy.weights[:] = 0
    policy.weights[2, 4] = 1  # Action 4 if the second reading is above its mean, or else 0.
    windows, _ = sample_windows(policy, None, new_generator(0))
    places, chances = response(policy, windows, 1)
    assert (chances[:, 4] == (places > policy.basis.coordinates.centre[1])).all()
    assert np.ptp(response(policy, windows, 0)[1], axis=0).max() == 0


def test_printed_bounds_are_rounded_outward(capsys):
    print_result({"optimal": [1.0000019, 2.0000011], "bounds": [{"bound": 0.1234561}]})
    printed = capsys.readouterr().out
    assert "1 to 2.00001" in printed
    assert "0.123457" in printed


def test_a_saved_cost_is_called_one(tmp_path):
    policy = shortmem.learn("machine-repair", method="q-learning", steps=3000).policy
    assert "Value, as a cost" in page_of(policy, tmp_path).text


def test_a_plot_keeps_names_as_text(tmp_path):
    plot_policy(replace(controller(NAMED, 2, 1), notes=NOTES), tmp_path / "a.SVG")
    drawing = ElementTree.parse(tmp_path / "a.SVG")
    assert drawing.getroot().tag.endswith("svg")
    assert not drawing.findall(".//{*}script")


def test_plan_draws_a_plot(run, tmp_path):
    run("shortmem plan tiger --gap 0.01 --plot tiger.png")
    assert (tmp_path / "tiger.png").read_bytes().startswith(b"\x89PNG")


def test_learn_draws_a_plot_and_the_pages_command_repeats_the_run(run, tmp_path):
    flags = "--method q-learning --window 1 --steps 3000 --seed 5"
    run(f"shortmem learn t-maze:length=2 {flags} --out a.npz --plot a.pdf")
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    page = page_of("a.npz", tmp_path)
    run(next(text for text in page.texts if text.startswith("shortmem learn")) + " --out b.npz")
    assert np.array_equal(*(shortmem.load_policy(name).weights for name in ("a.npz", "b.npz")))
    with pytest.raises(shortmem.InputError, match=r"name it \.png"):
        shortmem.learn("tiger", plot="a.txt")


def test_the_readmes_picture_can_be_made(tmp_path, monkeypatch):
    examples = Path(__file__).parents[2] / "examples"
    monkeypatch.syspath_prepend(examples)
    monkeypatch.setattr(sys, "argv", ["tiger_picture.py", str(tmp_path), "--small"])
    with matplotlib.rc_context():
        runpy.run_path(str(examples / "tiger_picture.py"))
    assert (tmp_path / "tiger.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "page.pdf"}, r"name it \.html"),
        ({"out": "missing/page.html"}, "cannot write"),
        ({"out": "page.html", "discount": 0.9}, "--discount needs --source"),
        ({"out": "page.html", "source": "t-maze"}, "observation|action"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(shortmem.InputError, match=message):
        shortmem.report(two_ahead(), **options)
    assert not list(tmp_path.iterdir())
