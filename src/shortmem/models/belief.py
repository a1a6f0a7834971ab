"""The Bayes filter: the law of the hidden state, given all that was done and seen.

After action a and observation o, a belief b becomes

    b'(s') ∝ O(o | a, s') · Σ_s T(s' | a, s) · b(s).

Actions and observations are given by name or by index. Evidence of probability 0 raises
`ImpossibleEvidenceError`.
"""

from collections.abc import Iterable, Sequence
from numbers import Integral

from numpy.typing import ArrayLike
from scipy import sparse

from shortmem.compiled import Floats
from shortmem.errors import InputError, unknown
from shortmem.models.checks import as_belief
from shortmem.models.pomdp import POMDP


class ImpossibleEvidenceError(InputError):
    """An observation that the model rules out, given what came before."""


def start_belief(model: POMDP, first_observation: int | str | None = None) -> Floats:
    """The belief before the first action. A model with a first observation needs it."""
    if model.first_emissions is None:
        if first_observation is not None:
            raise InputError(f"{model.name} shows no observation before the first action")
        return model.start.copy()
    if first_observation is None:
        raise InputError(f"{model.name} shows an observation before the first action; give it")
    return _conditioned(model, model.start, model.first_emissions, first_observation, "come first")


def observation_probabilities(model: POMDP, belief: ArrayLike, action: int | str) -> Floats:
    """The chance of each observation after `action`."""
    chosen = _index(action, model.actions, "action")
    return _predicted(model, belief, chosen) @ model.emission_matrix(chosen)


def update_belief(
    model: POMDP, belief: ArrayLike, action: int | str, observation: int | str
) -> Floats:
    """The belief after taking `action` and then seeing `observation`."""
    chosen = _index(action, model.actions, "action")
    prior, occasion = _predicted(model, belief, chosen), f"follow {model.actions[chosen]!r} here"
    return _conditioned(model, prior, model.emission_matrix(chosen), observation, occasion)


def belief_after(
    model: POMDP,
    history: Iterable[tuple[int | str, int | str]],
    first_observation: int | str | None = None,
) -> Floats:
    """The belief after a history of (action, observation) pairs."""
    belief = start_belief(model, first_observation)
    for step, (action, observation) in enumerate(history, start=1):
        try:
            belief = update_belief(model, belief, action, observation)
        except InputError as error:
            raise type(error)(f"step {step}: {error}") from None
    return belief


def _predicted(model: POMDP, belief: ArrayLike, action: int) -> Floats:
    return as_belief(belief, model.n_states, "belief") @ model.transition_matrix(action)


def _conditioned(
    model: POMDP, prior: Floats, emissions: sparse.csr_array, observation: int | str, occasion: str
) -> Floats:
    seen = _index(observation, model.observations, "observation")
    joint = prior * emissions[:, [seen]].toarray().ravel()
    if not joint.any():
        raise ImpossibleEvidenceError(
            f"in {model.name}, the observation {model.observations[seen]!r} cannot {occasion}"
        )
    return joint / joint.sum()


def _index(given: int | str, names: Sequence[str], what: str) -> int:
    if isinstance(given, str):
        if given not in names:
            raise unknown(what, given, names)
        return names.index(given)
    if not isinstance(given, Integral) or not 0 <= given < len(names):
        raise InputError(f"an {what} is a name or an index below {len(names)}, not {given!r}")
    return int(given)
