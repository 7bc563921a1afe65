"""Follows each token's position through a model's calls, since its blocks are not all told."""

import inspect
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn
from transformers import Cache, PreTrainedModel

from steer_lm.errors import InputError

PADDING = -1
_STATE_ARGUMENTS = ("cache", "past_key_values", "cache_params", "state")


def generates_in_batches(config: Any) -> bool:
    """transformers' RWKV reads padding as text, and mixes up the states of a batch's rows."""
    return config.model_type != "rwkv"


class PositionTracker:
    def __init__(self, model: Any, blocks: nn.ModuleList, hooks: ExitStack) -> None:
        self._outermost: nn.Module | None = None
        self._positions: torch.Tensor | None = None
        self._config = model.config
        # Wrappers such as PEFT's skip the hooks of the model inside, so listen at every level.
        for module in model.modules():
            if isinstance(module, PreTrainedModel) and blocks in module.modules():
                hooks.enter_context(module.register_forward_pre_hook(self._enter, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(self._leave, always_call=True))

    @property
    def positions(self) -> torch.Tensor:
        """`[batch or 1, tokens]` for the call in progress. Padding is not counted."""
        if self._positions is None:
            raise RuntimeError("A steered block ran outside a call to its model.")
        return self._positions

    def _enter(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        # Ctrl-C skips `_leave`, so meeting the same module again also means a new call.
        if self._outermost in (None, module):
            self._outermost = module
            names = inspect.signature(module.forward).parameters if args else ()
            self._positions = self._locate(dict(zip(names, args, strict=False)) | kwargs)

    def _leave(self, module: nn.Module, *_: Any) -> None:
        if module is self._outermost:
            self._outermost = None

    def _locate(self, call: dict[str, Any]) -> torch.Tensor:
        tokens = call["inputs_embeds"] if call.get("input_ids") is None else call["input_ids"]
        count = tokens.shape[1]
        mask, given = call.get("attention_mask"), call.get("position_ids")
        state = next((call[name] for name in _STATE_ARGUMENTS if call.get(name) is not None), None)
        if len(tokens) > 1 and state is not None and not generates_in_batches(self._config):
            raise InputError(
                f"transformers mixes up the rows of a batch when {self._config.model_type} "
                "generates, with or without steering. Give it one prompt at a time."
            )
        if isinstance(mask, torch.Tensor) and mask.ndim == 2:
            return (mask.long().cumsum(dim=1) * mask.long() + PADDING)[:, -count:]
        if given is not None:
            # Multimodal models stack several kinds of position, text first.
            return (given[0] if given.ndim == 3 else given).view(-1, count)
        return torch.arange(count, device=tokens.device)[None] + self._tokens_seen(state)

    def _tokens_seen(self, state: Any) -> int | torch.Tensor:
        if state is None:
            return 0
        if isinstance(state, Cache):
            if not any(hasattr(layer, "has_previous_state") for layer in state.layers):
                return state.get_seq_length()
            if not state.has_previous_state():
                return 0
        # A recurrent model is given no mask after its first call, so go on from the last one.
        return self.positions[:, -1:] + 1
