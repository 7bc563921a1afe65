"""Requests that end before the steering starts, and so would be answered unsteered."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from steer_lm.errors import InputError
from steer_lm.vectors import Vectors

logger = logging.getLogger(__name__)

# Spares tokenising every long prompt twice. Few tokenizers join words at all.
_MOST_WORDS_IN_A_TOKEN = 8


@dataclass(frozen=True)
class ShortPrompts:
    allowed: bool

    def __post_init__(self) -> None:
        if not isinstance(self.allowed, bool):
            raise InputError(f"allow_short_prompts={self.allowed} is neither true nor false.")

    def check(self, lm: Any, arguments: Sequence[tuple[Any, ...]], vectors: Vectors) -> None:
        """Refuse a prompt whose answer begins unsteered, or a continuation that is wholly so.

        A continuation that the steering reaches part of the way is how whole sentences are scored.
        """
        short, refused, first_position = 0, [], vectors.first_position
        most_words = _MOST_WORDS_IN_A_TOKEN * first_position
        for prompt, *rest in arguments:
            # A rolling loglikelihood has no prompt, and always starts before the steering.
            if rest and len(prompt.split(maxsplit=most_words)) <= most_words:
                given, scored = _lengths(lm, prompt, *rest)
                if given <= first_position:
                    short += 1
                if given + scored - 1 <= first_position:
                    refused.append(prompt)
        start = f"Steering starts at token {first_position + 1}"
        if refused and not self.allowed:
            raise InputError(
                f"{start}, too late for {len(refused)} of {len(arguments)} requests, such as "
                f"{refused[0]!r}. Put text first with --num_fewshot or --system_instruction, use "
                "placement=front, or accept unsteered answers there with allow_short_prompts=true."
            )
        if short:
            logger.warning("%s, so %d of %d answers begin unsteered.", start, short, len(arguments))


def _lengths(lm: Any, prompt: str, continuation_or_settings: Any) -> tuple[int, int]:
    """Of the prompt, and of what is scored. A generated answer is set by its first token."""
    if not isinstance(continuation := continuation_or_settings, str):
        return len(lm.tok_encode(prompt)), 1
    if not prompt:
        return 1, len(lm.tok_encode(continuation, add_special_tokens=False))
    given, scored = lm._encode_pair(prompt, continuation)
    return len(given), len(scored)
