"""Keeps BLAS on one thread while gdpar works."""

from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be found

    return ThreadpoolController()


def one_thread() -> Any:
    """The matrices are thin, so threads cost more than they save, and their number would
    change the rounding of results."""
    return _controller().limit(limits=1, user_api="blas")
