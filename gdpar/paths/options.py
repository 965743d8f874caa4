"""Each path's own settings. They live apart so that naming one imports no backend."""

from gdpar.core.settings import Settings


class VcmOptions(Settings):
    """The spline path has no settings: `s(x, k=..., lam=...)` sets each smooth in the formula."""


OPTIONS: dict[str, type[Settings]] = {"vcm": VcmOptions}
