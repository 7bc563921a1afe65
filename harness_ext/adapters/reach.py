"""Requests whose prompt ends before the steering starts, or too long after it."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.utils import normalize_gen_kwargs

from steer_lm.errors import InputError
from steer_lm.reach import count_layers_that_carry, longest_steered_text
from steer_lm.vectors import Vectors

logger = logging.getLogger(__name__)

# Spares tokenising every long prompt twice. Few tokenizers join words at all.
_MOST_WORDS_IN_A_TOKEN = 8
_ADVICE = "Put text first, as --num_fewshot and --system_instruction do, or use placement=front."


def check_reach(lm: Any, requests: Sequence[Instance], vectors: Vectors) -> None:
    _refuse_long_prompts(lm, requests, vectors)
    _check_short_prompts(lm, requests, vectors.first_position)


def _refuse_long_prompts(lm: Any, requests: Sequence[Instance], vectors: Vectors) -> None:
    if (longest := longest_steered_text(lm._config, vectors)) >= lm.max_length:
        return
    given = max((_lengths(lm, *request.args)[0] for request in requests), default=0)
    if given > longest:
        usable = count_layers_that_carry(lm._config, given - vectors.positions)
        advice = f"Steer layer {usable - 1} or a lower one" if usable else "Use fewer examples"
        raise InputError(
            f"From layer {vectors.layers[0]} up, this model carries the steering only {longest} "
            f"tokens, and a prompt has {given}. {advice}."
        )


def _check_short_prompts(lm: Any, requests: Sequence[Instance], first: int) -> None:
    """Count the answers that begin unsteered, and refuse a task that would be wholly unsteered."""
    start, most_words = f"Steering starts at token {first + 1}", _MOST_WORDS_IN_A_TOKEN * first
    short = 0
    is_reached: dict[str | None, bool] = defaultdict(bool)
    for request in requests:
        is_long = len(request.args[0].split(maxsplit=most_words)) > most_words
        given, scored = (first + 1, 1) if is_long else _lengths(lm, *request.args)
        short += given <= first
        is_reached[request.task_name] |= given + scored - 1 > first
    # A response cache keeps the rest of a task from us.
    if lm.cache_hook.dbdict is None:
        for task in (task for task in is_reached if task and not is_reached[task]):
            raise InputError(f"{start}, too late for every request of {task}. {_ADVICE}")
    if short:
        count = f"{short} of {len(requests)} answers"
        logger.warning("%s, so %s begin unsteered. %s", start, count, _ADVICE)


def _lengths(lm: Any, text: str, ending: str | dict[str, Any] | None = None) -> tuple[int, int]:
    """Of what is given, and of what is then scored or at most generated."""
    if isinstance(ending, dict):
        new_tokens = normalize_gen_kwargs(ending, lm.max_gen_toks)["max_gen_toks"]
        return len(lm.tok_encode(text)), new_tokens
    # A rolling loglikelihood, like a continuation of nothing, is scored behind one token.
    if ending is None or not text:
        return 1, len(lm.tok_encode(ending or text, add_special_tokens=False))
    given, scored = lm._encode_pair(text, ending)
    return len(given), len(scored)
