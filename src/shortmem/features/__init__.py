"""Windows, and the bases over them."""

from shortmem.features.basis import Basis, Features, Layout
from shortmem.features.catalog import BASES, build_basis
from shortmem.features.custom import all_windows
from shortmem.features.indicators import Indicators, lags, suffixes, tabular

__all__ = [
    "BASES",
    "Basis",
    "Features",
    "Indicators",
    "Layout",
    "all_windows",
    "build_basis",
    "lags",
    "suffixes",
    "tabular",
]
