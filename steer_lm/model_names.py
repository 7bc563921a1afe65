"""Whether something made for one model is being used with that model."""

from pathlib import PureWindowsPath

from steer_lm.training.record import TrainingRecord


def is_same_model(one: str, other: str) -> bool:
    """By the last part of each name, which a mirror or a folder of the same weights keeps."""
    names = {_last_name(one), _last_name(other)}
    # A model that was built in memory, or is the working folder, has no name to go by.
    return len(names) == 1 or bool(names & {"", "unnamed"})


def base_model(name: str) -> str:
    """The model that a folder from `steer-lm finetune` began as. Any other is its own base."""
    record = TrainingRecord.find(name) if name else None
    return record.model if record else name


def _last_name(name: str) -> str:
    # The hub's cache keeps a model in models--ORG--NAME/snapshots/COMMIT.
    parts = PureWindowsPath(name).parts or ("",)
    cached = [part.rpartition("--")[2] for part in parts if part.startswith("models--")]
    return (cached or parts)[-1].casefold()
