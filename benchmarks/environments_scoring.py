"""When a policy counts as having reached a score. Both sides of a comparison use this."""

import numpy as np

SCREENING, SCORING = 20, 200  # fresh episodes


def score(play, target):
    """The mean return, and whether it reaches `target`. `play(count)` gives fresh returns.

    A few episodes first spare the full count for a policy that is clearly short of the target.
    """
    few = np.asarray(play(SCREENING))
    if few.mean() + few.std(ddof=1) / np.sqrt(SCREENING) < target:
        return float(few.mean()), False
    mean = float(np.mean(play(SCORING)))
    return mean, mean >= target
