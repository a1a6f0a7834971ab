"""The flags of the episodic learners: ucbvi, golf, olive and is-rl."""

from typing import Annotated, Any

from typer import Option


def _option(metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text)


def episodic_flags(
    return_range: Annotated[
        str | None,
        _option("LOW,HIGH", "Episodic methods: what an episode can pay from any step on."),
    ] = None,
    epsilon: Annotated[
        float | None,
        _option(
            "E", "golf, olive: the accuracy, as a share of the returns' range.  [default: 0.1]"
        ),
    ] = None,
    delta: Annotated[
        float | None, _option("D", "ucbvi, golf, olive: the chance of failure.  [default: 0.05]")
    ] = None,
    radius: Annotated[
        str | None, _option("R", "golf: practical, theorem or a number.  [default: practical]")
    ] = None,
    collection: Annotated[
        str | None, _option("C", "golf: guided, or paper for Algorithm 1's own.  [default: guided]")
    ] = None,
    epochs: Annotated[int | None, _option("K", "golf: stop after K epochs.")] = None,
    start_episodes: Annotated[
        int | None, _option("K", "golf: the episodes that estimate start values, K_est.")
    ] = None,
    plain: Annotated[bool, _option(None, "golf: take no uniform actions.", "--plain")] = False,
    single_policy: Annotated[
        bool, _option(None, "golf: return one policy, not the mixture.", "--single-policy")
    ] = False,
    bonus: Annotated[
        str | None, _option("B", "ucbvi: bernstein or hoeffding.  [default: bernstein]")
    ] = None,
    bonus_scale: Annotated[
        float | None, _option("C", "ucbvi: 1 is what theory asks for.  [default: 0.1]")
    ] = None,
    stationary: Annotated[
        bool, _option(None, "ucbvi: pool the counts of all steps.", "--stationary")
    ] = False,
    replan: Annotated[
        int | None, _option("K", "ucbvi: plan every K episodes.  [default: as counts double]")
    ] = None,
    latent_states: Annotated[
        int | None, _option("S", "is-rl: states at each step.  [default: the model's]")
    ] = None,
) -> None:
    """How the learners of Efroni et al. explore."""
