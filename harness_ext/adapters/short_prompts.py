"""Requests whose prompt ends before the steering starts."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lm_eval.api.instance import Instance

from steer_lm.errors import InputError
from steer_lm.vectors import Vectors

logger = logging.getLogger(__name__)

# Spares tokenising every long prompt twice. Few tokenizers join words at all.
_MOST_WORDS_IN_A_TOKEN = 8
_ADVICE = "Put text first, as --num_fewshot and --system_instruction do, or use placement=front."


def check_reach(lm: Any, requests: Sequence[Instance], vectors: Vectors) -> None:
    """Count the answers that begin unsteered, and refuse a task that would be wholly unsteered."""
    first = vectors.first_position
    start, most_words = f"Steering starts at token {first + 1}", _MOST_WORDS_IN_A_TOKEN * first
    short = 0
    is_reached: dict[str | None, bool] = defaultdict(bool)
    for request in requests:
        prompt, *rest = request.args
        # A rolling loglikelihood has no prompt, and always starts before the steering.
        is_long = not rest or len(prompt.split(maxsplit=most_words)) > most_words
        given, scored = (first + 1, None) if is_long else _lengths(lm, prompt, *rest)
        short += given <= first
        is_reached[request.task_name] |= scored is None or given + scored - 1 > first
    for task in (task for task in is_reached if task and not is_reached[task]):
        raise InputError(f"{start}, too late for every request of {task}. {_ADVICE}")
    if short:
        count = f"{short} of {len(requests)} answers"
        logger.warning("%s, so %s begin unsteered. %s", start, count, _ADVICE)


def _lengths(lm: Any, prompt: str, continuation_or_settings: Any) -> tuple[int, int | None]:
    """Of the prompt, and of the continuation if one is scored."""
    if not isinstance(continuation := continuation_or_settings, str):
        return len(lm.tok_encode(prompt)), None
    if not prompt:
        return 1, len(lm.tok_encode(continuation, add_special_tokens=False))
    given, scored = lm._encode_pair(prompt, continuation)
    return len(given), len(scored)
