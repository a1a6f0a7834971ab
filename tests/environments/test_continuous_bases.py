"""The bases over continuous windows."""

import numpy as np
import pytest

from shortmem import InputError, TooLargeError, WindowPolicy, load_policy
from shortmem.features import Layout, build_basis
from shortmem.features.coordinates import Coordinates
from shortmem.features.quantisers import Grid
from shortmem.interface import Column, Interface
from shortmem.sources.batches import take
from shortmem.steps import STEP, Steps

SPECS = [
    "uniform",
    "quantile:over=lags",
    "kmeans:bins=5,over=suffixes",
    "tiles",
    "tiles:span=2,tilings=3,actions=true",
    "fourier:count=20",
    "rbf:count=10",
    "readings",
    "readings:inputs=predictive",
    "fourier:count=5+quantile",
]
LENGTH = 50


def drifting(noise=0.0, episodes=80, seed=0):
    """A hidden AR(1) state, a noisy reading of it, a constant reading, and a random symbol."""
    rng = np.random.default_rng(seed)
    interface = Interface(("a", "b"), (Column("c", ("x", "y", "z")),), ("level", "stuck"))
    states = rng.standard_normal((episodes, LENGTH))
    for step in range(1, LENGTH):
        states[:, step] = 0.98 * states[:, step - 1] + np.sqrt(1 - 0.98**2) * states[:, step]
    steps = Steps.blank(interface, states.size)
    steps.readings[:, 0] = 1000 + states.ravel() + noise * rng.standard_normal(states.size)
    steps.readings[:, 1] = 7
    steps.symbols[:, 0], steps.actions[:] = rng.integers([[3], [2]], size=(2, states.size))
    steps.ages[:] = np.arange(states.size) % LENGTH
    steps.kinds[steps.ages < LENGTH - 1] = STEP
    return interface, steps, states.ravel()


def layout_for(window, **settings):
    interface, steps, _ = drifting(**settings)
    return Layout(interface, window, sample=lambda: steps)


def table(basis, steps, rows):
    return basis.encode(steps, np.asarray(rows)).matrix(basis.size).toarray()


@pytest.mark.parametrize("spec", SPECS)
def test_a_basis_saves_and_reads_only_its_window(spec, tmp_path):
    layout = layout_for(2)
    basis, steps = build_basis(spec, layout), layout.sample()
    basis.encode_batch(steps)
    whole = table(basis, steps, np.arange(len(steps)))
    WindowPolicy(layout.interface, basis, np.zeros((basis.size, 2))).save(tmp_path / "p.npz")
    loaded = load_policy(tmp_path / "p.npz").basis
    for row in (LENGTH, LENGTH + 1, LENGTH + 9):
        first = max(row - 2, LENGTH)
        alone = take(steps, slice(first, row + 1))
        assert table(loaded, alone, [row - first])[0] == pytest.approx(whole[row], abs=1e-5)
        assert table(loaded, steps, [row])[0] == pytest.approx(whole[row], abs=1e-5)
    assert len(np.unique(whole, axis=0)) > 10


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("reading", [-3e38, 0, 1e9])
def test_a_reading_out_of_range_has_features(spec, reading):
    layout = layout_for(1)
    basis, (_, steps, _) = build_basis(spec, layout), drifting(seed=1)
    steps.readings[:] = reading
    features = table(basis, steps, [0, 5])
    assert np.isfinite(features).all()
    assert (np.abs(features).sum(axis=1) > 0.99).all()


@pytest.mark.parametrize("spec", ["quantile", "kmeans:bins=3", "tiles"])
def test_a_basis_for_other_readings_is_refused(spec):
    layout = layout_for(1)
    other = Interface(layout.interface.actions, layout.interface.columns, ("level",))
    with pytest.raises(InputError, match="other"):
        build_basis(build_basis(spec, layout), Layout(other, 1))


def test_a_grid_agrees_with_numpy():
    rng = np.random.default_rng(0)
    edges = (np.sort(rng.normal(size=9)), np.zeros(0), np.array([0.0]))
    readings = np.vstack([3 * rng.normal(size=(200, 3)), [[edges[0][4], 0, 0]]])
    expected = [np.digitize(column, cuts) for column, cuts in zip(readings.T, edges, strict=True)]
    assert np.array_equal(Grid(edges).symbols(readings).T, expected)


def test_bins_have_equal_shares_or_equal_widths():
    layout = layout_for(0)
    readings = layout.sample().readings
    quantiles = build_basis("quantile:bins=4", layout).quantiser
    assert np.bincount(quantiles.symbols(readings)[:, 0]) == pytest.approx([1000] * 4, abs=3)
    edges = build_basis("uniform:bins=4", layout).quantiser.edges[0]
    assert np.diff(edges) == pytest.approx([np.ptp(readings[:, 0]) / 4] * 2, rel=1e-4)


def test_quantiles_part_a_reading_that_takes_two_values():
    layout = layout_for(0)
    readings = layout.sample().readings
    readings[:, 0] = np.arange(len(readings)) % 20 == 0
    symbols = build_basis("quantile:bins=4", layout).quantiser.symbols(readings)
    assert symbols[0, 0] != symbols[1, 0]


def test_whitened_coordinates_are_uncorrelated_with_unit_variance():
    layout = layout_for(3)
    steps = layout.sample()
    points = Coordinates.fit(layout, "whitened", True, 99).of(steps, np.arange(len(steps)))
    assert points.shape[1] == 4 + 4 * 2 + 3  # levels, symbols and actions, but not the constant
    assert np.cov(points.T, bias=True) == pytest.approx(np.eye(15), abs=1e-6)


def test_predictive_coordinates_come_close_to_the_kalman_filter():
    interface, steps, states = drifting(noise=1.0, episodes=400)
    coordinates = Coordinates.fit(
        Layout(interface, 12, sample=lambda: steps), "predictive", True, 9
    )
    rows = np.flatnonzero(steps.ages > 12)
    assert coordinates.count == 1
    error = 1 - np.corrcoef(coordinates.of(steps, rows)[:, 0], states[rows])[0, 1] ** 2
    best = 1.0
    for _ in range(100):
        best = 1 / (1 / (0.98**2 * best + 1 - 0.98**2) + 1)
    assert error == pytest.approx(best, abs=0.03)  # One reading alone leaves 0.5.


def test_fourier_features_approximate_a_gaussian_kernel():
    layout = layout_for(0)
    basis, steps = build_basis("fourier:count=8000,width=2", layout), layout.sample()
    rows = np.arange(0, 500, 50)
    waves, points = table(basis, steps, rows)[:, 1:], basis.coordinates.of(steps, rows)
    squares = ((points[:, None] - points) ** 2).sum(axis=2)
    assert 2 * waves @ waves.T == pytest.approx(np.exp(-squares / 2 / points.shape[1]), abs=0.05)


def test_nearer_readings_share_more_tiles():
    interface, steps = Interface(("a",), readings=("x",)), drifting()[1]
    steps.symbols, steps.readings = steps.symbols[:, :0], steps.readings[:, :1].copy()
    steps.readings[:, 0] = np.linspace(0, 1, len(steps))
    basis = build_basis("tiles:tilings=8,tiles=6", Layout(interface, 0, sample=lambda: steps))
    tiles = table(basis, steps, 2000 + 99 * np.arange(10))  # an eighth of a tile apart
    assert tiles @ tiles[0] == pytest.approx([8, 7, 6, 5, 4, 3, 2, 1, 0, 0], abs=1)


@pytest.mark.parametrize(
    ("spec", "error", "message"),
    [
        ("fourier:count=0", InputError, "count of 1 or more"),
        ("rbf:count=100000", TooLargeError, "limit"),
        ("tiles:tiles=1000", TooLargeError, "Lower tiles"),
        ("readings:inputs=white", InputError, "Did you mean 'whitened'"),
        ("uniform:bins=0", InputError, "1 or more bins"),
        ("quantile:over=tiles", InputError, "tabular, lags, suffixes"),
    ],
)
def test_bad_settings_are_named(spec, error, message):
    with pytest.raises(error, match=message):
        build_basis(spec, layout_for(1))
