"""What the machine is good at, and how much of it is free."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import psutil
import torch
from torch import nn

from steer_lm.interception import overriding_forward

# MKL, which torch uses, is up to twice as slow as oneDNN on fewer rows.
_MANY_ROWS = 400
_FEW_ROWS = range(6, 33)


def free_memory(device: torch.device) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().available
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator raises a bare RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        "can't allocate memory" in str(error)
    )


def cpu_has_fast_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


@contextmanager
def fast_linear_layers(model: nn.Module) -> Iterator[None]:
    """Multiply float32 matrices in the way that is fastest for their number of rows."""
    with ExitStack() as stack:
        if torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available():
            for layer in filter(_is_plain_cpu_linear, model.modules()):
                stack.enter_context(overriding_forward(layer, partial(_linear, layer)))
        yield


def _is_plain_cpu_linear(layer: nn.Module) -> bool:
    if type(layer) is not nn.Linear or "forward" in vars(layer):
        return False
    weight = layer.weight
    return type(weight) is nn.Parameter and weight.is_cpu and weight.dtype == torch.float32


def _linear(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    rows = inputs.shape[:-1].numel()
    if not 0 < rows < _MANY_ROWS:
        return nn.functional.linear(inputs, layer.weight, layer.bias)
    onednn = torch.ops.mkldnn._linear_pointwise.default
    if rows not in _FEW_ROWS:
        return onednn(inputs, layer.weight, layer.bias, "none", [], "")
    # oneDNN repacks its second operand on every call, so that had better be the small one.
    product = onednn(layer.weight, inputs.reshape(rows, -1), None, "none", [], "").T
    product = product.contiguous().view(*inputs.shape[:-1], -1)
    return product if layer.bias is None else product.add_(layer.bias)
