"""An evolution strategy for a vector whose direction alone matters.

It samples mirrored pairs from a Gaussian, then moves the mean and the covariance toward the better
half, as the rank-μ update of CMA-ES does. Only ranks count, and tied members share theirs. The
spread never falls below a small share of the mean, so that noisy scores cannot freeze it.
"""

import numpy as np

from shortmem.compiled import Floats

MOST_CORRELATED = 200  # with more numbers than this, each has a variance and no covariances
FASTEST_RATE = 0.15
LEAST_SPREAD = 0.03
GUESS_SPREAD = 0.4
AVERAGING = 0.7


class Evolution:
    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.mean = np.zeros(size)
        self.direction = np.zeros(size)  # a running average of the mean, which is less noisy
        self.covariance = (np.eye(size) if size <= MOST_CORRELATED else np.ones(size)) / size

    def start_at(self, guess: Floats) -> None:
        """Forget the search so far, and look around `guess`."""
        if guess.any():
            self.mean = guess / np.linalg.norm(guess)
            self.direction = self.mean.copy()
            unit = np.eye(len(guess)) if self.covariance.ndim == 2 else np.ones(len(guess))
            self.covariance = GUESS_SPREAD**2 * unit / len(guess)

    def sample(self, pairs: int) -> Floats:
        """(2 · pairs, size)"""
        noise = self.rng.standard_normal((pairs, len(self.mean)))
        if self.covariance.ndim == 1:
            moves = noise * np.sqrt(self.covariance)
        else:
            moves = noise @ np.linalg.cholesky(self.covariance).T
        return self.mean + np.stack([moves, -moves], axis=1).reshape(2 * pairs, -1)

    def update(self, members: Floats, scores: Floats) -> None:
        count, size = members.shape
        _, levels, ties = np.unique(-scores, return_inverse=True, return_counts=True)
        if len(ties) == 1:
            return
        by_rank = np.maximum(np.log(count / 2 + 0.5) - np.log(np.arange(count) + 1), 0)
        shares = (np.add.reduceat(by_rank / by_rank.sum(), np.cumsum(ties) - ties) / ties)[levels]
        moves = members - self.mean
        self.mean = self.mean + shares @ moves
        length = max(float(np.linalg.norm(self.mean)), 1e-100)
        self.direction += (1 - AVERAGING) * (self.mean / length - self.direction)

        floor, evidence = (LEAST_SPREAD * length) ** 2 / size, 1 / (shares @ shares)
        if self.covariance.ndim == 1:
            target, rate = shares @ moves**2 + floor, 0.5 * evidence / size
        else:
            target, rate = (moves.T * shares) @ moves + floor * np.eye(size), 8 * evidence / size**2
        self.covariance += min(rate, FASTEST_RATE) * (target - self.covariance)
        # Only the direction matters, so keep the numbers near 1.
        scale = np.sqrt(length**2 + self.covariance.max())
        self.mean, self.covariance = self.mean / scale, self.covariance / scale**2
