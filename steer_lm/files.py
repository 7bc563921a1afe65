"""Reading users' files within a limit, and writing ours whole or not at all."""

import os
import uuid
from pathlib import Path

from steer_lm.errors import InputError

MAX_FILE_BYTES = 2**30
# These are streams even when the shell has pointed them at a file.
_OPEN_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/")


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than the limit of {limit / 2**20:g} MiB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers, other writers and a crash see either the old file or the whole new one.

    A link keeps its place and has its target written. A pipe or device is written to directly.
    """
    data = content.encode() if isinstance(content, str) else content
    try:
        if str(path).startswith(_OPEN_STREAMS) or (path.exists() and not path.is_file()):
            with path.open("ab") as stream:
                stream.write(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def keep_out_of_git(folder: Path) -> None:
    """Makes the folder, and shows that it can be written. A user's own rules stay as they are."""
    rules = folder / ".gitignore"
    write_atomically(rules, read_bytes(rules) if rules.exists() else "*\n")


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
