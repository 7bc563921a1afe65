"""Changing what a module does, for the length of a `with` block."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn


class StopForward(Exception):
    """Ends a forward pass at the last layer that is wanted."""


@contextmanager
def overriding_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    # accelerate keeps a `forward` of its own on the instance.
    own = vars(module).get("forward")
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        del vars(module)["forward"]
        if own:
            vars(module)["forward"] = own
