"""The comparison of two fits that users hold."""

from gdpar.core.comparison import Steps
from gdpar.render.comparison import comparison_text


class Comparison(Steps):
    """The four steps and their `outcome`. Print it."""

    def __str__(self) -> str:
        return comparison_text(self)

    __repr__ = __str__
