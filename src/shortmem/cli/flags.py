"""The arguments and flags that several commands share."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

Command = TypeVar("Command", bound=Callable[..., None])

Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="A built-in problem (tiger, t-maze:length=6), a model file, gym:ID or a log.",
    ),
]
Model = Annotated[
    str, Argument(metavar="MODEL", help="A built-in model, or a .pomdp or .pomdpx file.")
]
Policy = Annotated[
    str, Argument(metavar="POLICY", help="A saved policy, a controller's JSON file, or 'uniform'.")
]
SavedPolicy = Annotated[
    str, Argument(metavar="POLICY", help="A saved policy, or a controller's JSON file.")
]
MaxWindow = Annotated[int | None, Option(metavar="N", help="The longest window tried.")]
Window = Annotated[
    int | None,
    Option(metavar="N", help="Keep the newest observation and the N steps before it."),
]
Steps = Annotated[int | None, Option(metavar="K", help="A budget of steps.")]
Episodes = Annotated[int | None, Option(metavar="K", help="A budget of episodes.")]
Seconds = Annotated[float | None, Option(metavar="S", help="A budget of wall time.")]
Discount = Annotated[float | None, Option(metavar="B", help="In place of the source's own.")]
Horizon = Annotated[
    int | None,
    Option(metavar="H", help="Episodes of H actions, undiscounted unless --discount is given."),
]
Seed = Annotated[int, Option(metavar="K", help="Fixes every random choice.")]
Jobs = Annotated[int | None, Option(metavar="K", help="Cores to use.  [default: all]")]
Out = Annotated[Path | None, Option(metavar="FILE", help="Save the policy here, as .npz.")]
Plot = Annotated[
    Path | None, Option(metavar="FILE", help="Draw the result here, as .png, .svg or .pdf.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def experience_flags(
    window: Window = None,
    features: Annotated[
        str | None,
        Option(
            metavar="F",
            help="tabular, lags or suffixes; for readings also uniform, quantile, kmeans, tiles, "
            "fourier, rbf or readings; or a sum such as lags:8+suffixes:2.",
        ),
    ] = None,
    remember_rewards: Annotated[
        bool, Option("--remember-rewards", help="Keep past rewards in the window too.")
    ] = False,
    steps: Steps = None,
    episodes: Episodes = None,
    seconds: Seconds = None,
) -> None:
    """What a learner reads, and how much experience it gets."""


def update_flags(
    step_size: Annotated[
        str | None,
        Option(metavar="RULE", help="rescaled, 1/n, 1/t, a power such as t^-0.7, or a constant."),
    ] = None,
    trace: Annotated[float | None, Option(metavar="LAMBDA", help="The λ of λ-returns.")] = None,
) -> None:
    """How values are updated."""


def restart_flags(
    restart: Annotated[
        int | None, Option(metavar="K", help="Restart a model that never ends after K steps.")
    ] = None,
    one_trajectory: Annotated[
        bool, Option("--one-trajectory", help="Never restart, as in Kara's paper.")
    ] = False,
) -> None:
    """How an endless system is run."""


def source_flags(
    discount: Discount = None,
    horizon: Horizon = None,
    action_levels: Annotated[
        int | None, Option(metavar="K", help="Grid points along each axis of Box actions.")
    ] = None,
) -> None:
    """How a source is read."""


def with_flags(*groups: Callable[..., None]) -> Callable[[Command], Command]:
    """Give a command the parameters of each group. It receives them in its `**options`."""

    def extend(command: Any) -> Any:
        own = signature(command)
        parameters = [p for p in own.parameters.values() if p.kind != Parameter.VAR_KEYWORD]
        for group in groups:
            parameters += signature(group).parameters.values()
        command.__signature__ = own.replace(parameters=parameters)
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return extend
