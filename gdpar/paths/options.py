"""Each path's own settings. They live apart so that naming one imports no backend."""

from pydantic import Field, FiniteFloat, PositiveInt

from gdpar.core.settings import Settings


class VcmOptions(Settings):
    """The spline path has no settings: `s(x, k=..., lam=...)` sets each smooth in the formula."""


class Prior(Settings):
    """A normal prior or, with `df`, a Student t. On a standard deviation it is cut off at zero."""

    mean: FiniteFloat = 0.0
    scale: FiniteFloat = Field(gt=0)
    df: FiniteFloat | None = Field(default=None, gt=0)


class BayesOptions(Settings):
    """Settings of the Bayesian path."""

    priors: dict[str, Prior] = Field(default_factory=dict)
    """By name: a row of `fit.coef` or `fit.theta_ref`, a parameter such as "sigma" (on its link
    scale), "unit sd", "group sd", or a smooth's "s(x) sd"."""
    chains: int = Field(default=4, ge=2)
    draws: int | None = Field(default=None, ge=10)
    """A chain. By default 500, or 1,000 where sufficient statistics make them cheap."""
    tune: PositiveInt = 150
    target_accept: float = Field(default=0.8, gt=0, lt=1)
    retry: bool = True
    """Whether chains that mix poorly are run once more, for longer and with shorter steps."""
    progress: bool = True
    """Whether a long fit shows its progress on a terminal or in a notebook."""


class HyperOptions(Settings):
    """Settings of the network path."""

    seeds: int = Field(default=5, ge=5)
    hidden: tuple[PositiveInt, ...] = Field(default=(32, 32), min_length=1)
    """The width of each hidden layer."""
    learning_rate: FiniteFloat = Field(default=0.01, gt=0)
    weight_decay: FiniteFloat = Field(default=0.3, ge=0)
    """AdamW's, at 1,000 rows. Like a prior, it counts for less the more rows there are."""
    batch_size: PositiveInt = 128
    max_steps: PositiveInt = 20_000
    patience: PositiveInt = 200
    """Training stops after this many steps, or a quarter of all so far, without a held-out gain."""
    device: str = "cpu"
    """A torch device, such as "cuda"."""
    progress: bool = True
    """Whether a long fit shows its progress on a terminal or in a notebook."""


OPTIONS: dict[str, type[Settings]] = {
    "vcm": VcmOptions,
    "bayes": BayesOptions,
    "hyper": HyperOptions,
}
