"""Writing a file so that an interruption leaves the earlier one intact."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from uuid import uuid4

from gdpar.core.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete and on disk."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {str(path)!r}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {str(path)!r}: it is not a regular file.")
    draft = target.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)
