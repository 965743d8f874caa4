"""Settings of the whole process that gdpar changes while it works, safely among threads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock, RLock

from threadpoolctl import ThreadpoolController

SETTINGS = RLock()
"""Held while warning filters, or the settings of PyTensor, torch or Matplotlib, are changed. Two
threads that each put back what they found would leave one's change behind."""

_lock, _limit, _holders = Lock(), ExitStack(), 0


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be found

    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS on one thread until the last caller is done. The matrices are thin, so threads
    cost more than they save, and their number would change the rounding of results."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
