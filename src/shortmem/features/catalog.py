"""Building a basis from what the user wrote, such as `lags:8+suffixes:2`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from shortmem import specs
from shortmem.errors import InputError
from shortmem.features.basis import Basis, Layout
from shortmem.features.continuous import fourier, rbf, readings
from shortmem.features.custom import Function, Matrix
from shortmem.features.indicators import lags, openings, suffixes, tabular
from shortmem.features.quantisers import kmeans, quantile, uniform
from shortmem.features.sums import sum_of
from shortmem.features.tiles import tiles

# Each builder takes a Layout, then its own settings by keyword.
BASES: dict[str, Callable[..., Basis]] = {
    builder.__name__: builder
    for builder in (
        tabular,
        lags,
        suffixes,
        openings,
        uniform,
        quantile,
        kmeans,
        tiles,
        fourier,
        rbf,
        readings,
    )
}
INDICATORS = ("tabular", "lags", "suffixes", "openings")


def build_basis(features: Any, layout: Layout) -> Basis:
    """Build a specification, a function of windows, a matrix, a Basis, or a list of these to add.

    A term of a specification may name its own window, which must fit in the layout's.
    """
    if isinstance(features, Basis):
        if not features.fits(layout.interface):
            raise InputError("these features were built for other observations or actions")
        basis = features.snapshot()
    elif isinstance(features, str) and "+" in features:
        basis = build_basis(features.split("+"), layout)
    elif isinstance(features, str):
        name, settings = specs.parse(features, bare="window")
        if layout.interface.readings and name in INDICATORS:  # They read symbols, so make some.
            name, settings = "quantile", settings | {"over": name}
        builder = specs.look_up("basis", name, BASES)
        own_layout = replace(layout, window=settings.pop("window", layout.window))
        specs.check_settings(name, builder, settings)
        basis = builder(own_layout, **settings)
    elif callable(features):
        basis = Function.over(layout, features)
    elif _is_sum(features):
        basis = sum_of([build_basis(term, layout) for term in features])
    else:
        basis = Matrix.over(layout, features)
    if basis.window > layout.window:
        raise InputError(
            f"the features read {basis.window} past steps, but the window is {layout.window}. "
            "Raise --window or leave it out."
        )
    return basis


def named_window(features: Any) -> int | None:
    """The longest window that `features` names itself, if any."""
    if isinstance(features, Basis):
        return features.window
    if isinstance(features, str):
        windows = [
            specs.parse(term, bare="window")[1].get("window") for term in features.split("+")
        ]
    else:
        windows = [named_window(term) for term in features] if _is_sum(features) else []
    return max((window for window in windows if isinstance(window, int)), default=None)


def _is_sum(features: Any) -> bool:
    return isinstance(features, list | tuple) and any(
        isinstance(term, str | Basis) or callable(term) for term in features
    )
