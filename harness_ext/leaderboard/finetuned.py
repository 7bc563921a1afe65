"""A run on a folder from `steer-lm finetune` is fine-tuning of its base model, not a new model."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from harness_ext.leaderboard.entry import Model
from harness_ext.leaderboard.method import FineTuned
from harness_ext.leaderboard.provenance import describe_model, public_name
from steer_lm.errors import InputError
from steer_lm.model_names import is_same_model
from steer_lm.training.record import TrainingRecord

_WEIGHTS_OPTIONS = ("peft", "lora_local_path", "pretrained")
_COMMIT = re.compile("[0-9a-f]{40}")


def describe_weights(
    backend: str,
    arguments: Mapping[str, Any],
    info: Mapping[str, Any],
    name: str | None = None,
    ran_at: datetime | None = None,
) -> tuple[Model, FineTuned | None]:
    """Like `describe_model`, with any fine-tuning told apart from the model it started from."""
    ours = info.get("steer_lm") or {}
    sources = {"pretrained": ours.get("pretrained"), **arguments}
    folders = {option: str(sources[option]) for option in _WEIGHTS_OPTIONS if sources.get(option)}
    found = [(option, r) for option in folders if (r := TrainingRecord.find(folders[option]))]
    if not found:
        return describe_model(backend, arguments, info, name), None
    if len(found) > 1:
        raise InputError("An entry cannot describe one fine-tuning on top of another.")
    [(option, record)] = found
    if ran_at and record.date > ran_at:
        raise InputError(f"{folders[option]} was trained after this run. Evaluate it again.")
    if option == "pretrained":
        base = {"pretrained": record.model, "revision": record.revision}
        info = {**info, "model_sha": None, "steer_lm": {**ours, **base}}
    rest = {other: value for other, value in arguments.items() if other != option}
    model = describe_model(backend, rest, info, name)
    if option != "pretrained":
        _check_base(record, folders[option], model, [model.name, folders.get("pretrained")])
    return model, _describe(record, folders[option])


def _check_base(record: TrainingRecord, folder: str, model: Model, names: list[str | None]) -> None:
    """An adapter loads onto any model of the right shape."""
    if not any(name and is_same_model(record.model, name) for name in names):
        raise InputError(
            f"{folder} was trained on {record.model}, but ran on {model.name}. Run it on that "
            "model, or if this is a copy of it, say so with --model-name."
        )
    revisions = {record.revision, model.revision}
    if len(revisions) > 1 and all(_COMMIT.fullmatch(each or "") for each in revisions):
        raise InputError(
            f"{folder} was trained on another revision of {record.model}. "
            f"Run it with revision={record.revision}."
        )


def _describe(record: TrainingRecord, folder: str) -> FineTuned:
    # The epoch that was kept differs by year, and would split the method's row on the board.
    settings = record.settings.model_dump(exclude={"warmup"}, exclude_none=True)
    return FineTuned(
        year=record.year,
        data=record.data,
        data_hash=record.data_hash,
        lora=record.is_lora,
        settings=settings | {"questions": len(record.question_ids), "selection": record.selection},
        weights=public_name(Path(folder).absolute()),
        weights_hash=record.weights_hash,
        seconds=record.seconds,
        tuned_on=record.tuned_on,
    )
