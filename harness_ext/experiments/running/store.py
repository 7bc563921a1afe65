"""Finished cells on disk, each named by a hash of everything that its answers depend on."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from harness_ext.leaderboard.entry import digest
from harness_ext.task import GENERATION, Task
from steer_lm.errors import InputError
from steer_lm.files import keep_out_of_git, read_text, write_atomically

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Key:
    model: str
    task: str
    vectors: str | None


class Rendered:
    """A task's prompts and fingerprint, worked out once for all of its cells."""

    def __init__(self, task: Task) -> None:
        self.prompts = task.prompts()
        self.fingerprint = digest([task.record(), task.limit, self.prompts, GENERATION])


class _Saved(BaseModel):
    format_version: Literal[1] = 1
    key: Key
    predictions: list[str]
    checksum: str

    @classmethod
    def of(cls, key: Key, predictions: list[str]) -> Self:
        return cls(key=key, predictions=predictions, checksum=digest(predictions))


@dataclass(frozen=True)
class CellStore:
    folder: Path

    def __post_init__(self) -> None:
        # A folder that cannot be written is refused before any model is loaded.
        keep_out_of_git(self.folder)

    def save(self, key: Key, predictions: list[str]) -> None:
        write_atomically(self._path(key), _Saved.of(key, predictions).model_dump_json())

    def load(self, key: Key) -> list[str] | None:
        if not (path := self._path(key)).exists():
            return None
        with suppress(ValidationError, InputError):
            saved = _Saved.model_validate_json(read_text(path))
            if saved == _Saved.of(key, saved.predictions):
                return saved.predictions
        logger.warning("%s is damaged. Its cell will be run again.", path)
        return None

    def _path(self, key: Key) -> Path:
        return self.folder / f"{digest(vars(key))}.json"
