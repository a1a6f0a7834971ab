"""How large a model may be."""

from numbers import Integral

from shortmem.errors import InputError, TooLargeError

MAX_STATES = 5_000_000
MAX_ACTIONS = 10_000
MAX_OBSERVATIONS = 1_000_000
MAX_ROWS = 20_000_000  # states × actions
MAX_ENTRIES = 100_000_000  # non-zero entries of one table
MAX_HORIZON = 1_000_000


def check_sizes(states: int, actions: int, observations: int) -> None:
    """Refuse sizes past the limits. Readers call this before they allocate."""
    for count, limit, what in [
        (states, MAX_STATES, "states"),
        (actions, MAX_ACTIONS, "actions"),
        (observations, MAX_OBSERVATIONS, "observations"),
        (states * actions, MAX_ROWS, "pairs of a state and an action"),
    ]:
        if count < 1:
            raise InputError(f"a model cannot have {count} {what}")
        if count > limit:
            raise TooLargeError(f"{count:,} {what} are more than the limit of {limit:,}")


def check_objective(discount: float, horizon: int | None) -> None:
    if not 0 <= discount <= 1:
        raise InputError(f"the discount must be between 0 and 1, not {discount}")
    if horizon is not None and not isinstance(horizon, Integral):
        raise InputError(f"the horizon must be a whole number, not {horizon!r}")
    if horizon is not None and not (1 <= horizon <= MAX_HORIZON and horizon == int(horizon)):
        raise InputError(
            f"the horizon must be a whole number from 1 to {MAX_HORIZON:,}, not {horizon}"
        )


def check_entries(count: int) -> None:
    if count > MAX_ENTRIES:
        raise TooLargeError(f"a table with {count:,} entries is past the limit of {MAX_ENTRIES:,}")
