"""Adds vectors to the inputs of a transformers model's blocks."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

from steer_lm.blocks import block_input, find_blocks, text_config
from steer_lm.errors import InputError
from steer_lm.positions import PADDING, PositionTracker
from steer_lm.reach import longest_steered_text
from steer_lm.vectors import Vectors

_MARK = "_injected_vectors"


@contextmanager
def inject(model: Any, vectors: Vectors | None, rows_are_texts: bool = False) -> Iterator[None]:
    """Steer every call to `model` inside the block, and leave no trace after it.

    If each row of a batch is one text, a text too short or long to be steered is warned of.
    """
    with ExitStack() as hooks:
        tracker = None
        if vectors is not None:
            blocks = unsteered_blocks(model)
            vectors.check_fits(len(blocks), text_config(model.config).hidden_size)
            # A graph compiled earlier would never run hooks added now.
            hooks.enter_context(torch.compiler.set_stance("force_eager"))
            setattr(blocks, _MARK, vectors)
            hooks.callback(delattr, blocks, _MARK)
            tracker = PositionTracker(model, blocks, hooks)
            if rows_are_texts:
                longest = longest_steered_text(model.config, vectors)
                notice = partial(_notice_unsteered_rows, tracker, vectors.first_position, longest)
                hooks.enter_context(blocks[0].register_forward_pre_hook(notice))
            for layer, rows in vectors.rows.items():
                hook = _AddRows(rows, tracker)
                hooks.enter_context(blocks[layer].register_forward_pre_hook(hook, with_kwargs=True))
            hooks.enter_context(blocks[-1].register_forward_hook(_RefuseOverflow(tracker)))
        # An unsteered baseline that overflows would make any steering look good.
        if (tracker or model.dtype == torch.float16) and (head := model.get_output_embeddings()):
            hooks.enter_context(head.register_forward_hook(_RefuseOverflow(tracker)))
        yield


def _notice_unsteered_rows(
    tracker: PositionTracker, first_position: int, longest: float, *_: Any
) -> None:
    ends = tracker.positions.amax(dim=1)
    if ((ends != PADDING) & (ends < first_position)).any():
        warnings.warn(
            f"Steering starts at token {first_position + 1}, so a shorter prompt's answer begins "
            "unsteered. Put a sentence or examples before it, or use placement='front'.",
            stacklevel=1,
        )
    if (ends >= longest).any():
        warnings.warn(
            f"These layers carry the steering only {longest} tokens, so a longer prompt's answer "
            "is unsteered. Steer a lower layer.",
            stacklevel=1,
        )


def injected_vectors(model: Any) -> Vectors | None:
    return getattr(find_blocks(model), _MARK, None)


def unsteered_blocks(model: Any) -> nn.ModuleList:
    if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
        raise InputError("Prompt-tuning adapters shift every position, so they cannot be steered.")
    blocks = find_blocks(model)
    if hasattr(blocks, _MARK):
        raise InputError("This model is already being steered; leave that `with` block first.")
    return blocks


class _AddRows:
    def __init__(self, rows: torch.Tensor, tracker: PositionTracker) -> None:
        # Padding and every position past the vector read this last row.
        self._table = torch.cat([rows, torch.zeros_like(rows[:1])])
        self._tracker = tracker

    def __call__(
        self, block: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        hidden = block_input(args, kwargs)
        self._table = self._table.to(hidden.device)
        positions = self._tracker.positions.to(hidden.device)
        if positions.shape[1] != hidden.shape[1]:
            raise InputError("This model adds positions of its own, so it cannot be steered.")
        hidden = hidden + self._table[positions.clamp(max=len(self._table) - 1)].to(hidden.dtype)
        return ((hidden, *args[1:]), kwargs) if args else (args, kwargs | {"hidden_states": hidden})


class _RefuseOverflow:
    """Watches the last block, or the head, which also shows an overflow in the final norm."""

    def __init__(self, tracker: PositionTracker | None) -> None:
        self._tracker = tracker

    def __call__(self, module: nn.Module, args: Any, output: Any) -> None:
        values = output if isinstance(output, torch.Tensor) else output[0]
        is_sound = values.sum(dim=-1, dtype=torch.float32).isfinite()
        if is_sound.all():
            return
        if not self._tracker:
            raise InputError(f"This model overflows {values.dtype}; use a wider dtype.")
        # A head may be shown only the last positions.
        positions = self._tracker.positions[:, -values.shape[-2] :].to(values.device)
        if not (is_sound | (positions == PADDING)).all():
            raise InputError(
                f"Steering overflows {values.dtype}. Lower the strength, or use a wider dtype."
            )
