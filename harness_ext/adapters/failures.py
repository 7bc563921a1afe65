"""Failures that users can expect become short messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError

from steer_lm.decoding.hardware import is_out_of_memory
from steer_lm.errors import InputError, explain


def check_folder_exists(model: str) -> None:
    """Otherwise a mistyped path is reported as a malformed name on the hub."""
    if model.startswith((".", "/", "~")) and not Path(model).exists():
        raise InputError(f"The model folder {model} does not exist.")


@contextmanager
def loading(part: str) -> Iterator[None]:
    """Missing files, cut-off files and unknown options become messages."""
    try:
        with explaining_memory(f"{part} does not fit; use a narrower dtype or more devices."):
            yield
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        text = explain(error) if isinstance(error, ValidationError) else str(error)
        cause = text.partition("\n")[0]
        raise InputError(f"{part} cannot be loaded: {cause}") from error
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise InputError(f"{str(error).split()[-1]} is not an option of this model.") from error


@contextmanager
def explaining_memory(advice: str) -> Iterator[None]:
    """For where no batch is left to shrink."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(f"Out of memory. {advice}") from error
