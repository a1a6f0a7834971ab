"""A user's encoder or scikit-learn estimator, and what becomes of it in a saved policy.

- An unfitted clusterer proposes cuts at each level. The policy holds only linear scores.
- An unfitted transformer is fitted, in place, to a first sample of observations.
- An affine map, such as PCA or a scaler, is stored as its matrix.
- Any other function or fitted estimator is called on each observation, and is needed again to load.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shortmem.compiled import Floats, Ints
from shortmem.errors import InputError, ShortmemError
from shortmem.features.decoded import Encoder, Percept, Projection, apply_encoder, observed_numbers
from shortmem.interface import Interface
from shortmem.learning.golf.geometry import some
from shortmem.learning.golf.symbols import Clusterer
from shortmem.steps import Steps

CLUSTERED = 1000  # observations that a user's clusterer is shown
MOST_PROBED = 4096  # numbers in an observation, past which no matrix is sought


def read_encoder(
    encoder: Any, interface: Interface, sample: Callable[[], Steps]
) -> tuple[Percept, Clusterer | None]:
    if encoder is None:
        return Percept.over(interface), None
    name = getattr(encoder, "__name__", type(encoder).__name__)
    unfitted = _is_unfitted(encoder)
    if unfitted and hasattr(encoder, "fit_predict"):
        percept = Percept.over(interface)
        if not percept.width:
            raise InputError(
                f"{name} needs vectors to cluster, and these observations are discrete"
            )
        return percept, UserClusterer(encoder)
    usable = hasattr(encoder, "transform") or (
        not unfitted and (hasattr(encoder, "predict") or callable(encoder))
    )
    if not usable or isinstance(encoder, type):
        raise InputError(
            f"cannot use {name} as an encoder. Give a function of observations, a fitted "
            "estimator, or an unfitted clusterer or transformer, such as KMeans(3) or PCA(16)."
        )
    steps = sample()
    numbers = observed_numbers(steps, np.unique(steps.anchors))
    try:
        if unfitted:
            encoder.fit(numbers)
        result = apply_encoder(encoder, numbers)
    except ShortmemError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} failed on observations of the shape {numbers.shape}, with "
            f"{type(error).__name__}: {error}"
        ) from error
    shape = interface.column_sizes, len(interface.readings), False
    if result.ndim == 2 and hasattr(encoder, "transform") and (found := _affine(encoder, numbers)):
        return Projection(*shape, *found), None
    return Encoder(*shape, name, result.shape[1] if result.ndim == 2 else 0, encoder), None


def is_fitted_in_place(encoder: Any) -> bool:
    """Whether learning would change the user's own object."""
    return _is_unfitted(encoder) and not hasattr(encoder, "fit_predict")


def _is_unfitted(estimator: Any) -> bool:
    if not hasattr(estimator, "fit") or isinstance(estimator, type):
        return False
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return True
    except (TypeError, AttributeError):  # It is not scikit-learn's, so it is used as it is.
        pass
    return False


def _affine(transformer: Any, numbers: Floats) -> tuple[Floats, Floats] | None:
    """The matrix and offset that do what the transformer does, on the sample and well beyond it."""
    if numbers.shape[1] > MOST_PROBED:
        return None
    centre, reach = numbers.mean(axis=0), np.ptp(numbers, axis=0) + 1
    probes = np.vstack([centre, centre + np.diag(reach)])
    checks = np.vstack([numbers, centre - 10 * reach, centre + 10 * (numbers[:64] - centre)])
    try:
        with np.errstate(all="raise"):
            probed, wanted = (np.asarray(transformer.transform(x), float) for x in (probes, checks))
    except Exception:
        return None
    matrix = (probed[1:] - probed[0]) / reach[:, None]
    offset = probed[0] - centre @ matrix
    fits = np.allclose(checks @ matrix + offset, wanted, 1e-4, 1e-4 * wanted[: len(numbers)].std())
    return (matrix, offset) if fits else None


@dataclass
class UserClusterer:
    """Clusters some of the points, and gives the others the label of the nearest of those."""

    prototype: Any

    def __call__(self, points: Floats, rng: np.random.Generator) -> Ints:
        from sklearn.base import clone
        from sklearn.metrics import pairwise_distances_argmin

        estimator = clone(self.prototype)
        seeds = [key for key in estimator.get_params() if key.endswith("random_state")]
        estimator.set_params(**dict.fromkeys(seeds, int(rng.integers(2**31))))
        fitted = points[some(np.arange(len(points)), CLUSTERED, rng)]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Clusterers warn of duplicates, which are common here.
            try:
                labels = np.asarray(estimator.fit_predict(fitted))
            except ValueError as error:
                if len(fitted) < CLUSTERED:  # There may be fewer points than clusters.
                    return np.zeros(len(points), np.int64)
                raise InputError(f"{type(self.prototype).__name__} failed: {error}") from error
        if hasattr(estimator, "predict"):
            return estimator.predict(points)
        return labels[pairwise_distances_argmin(points, fitted)]
