"""Entries on disk: one file each, in a folder's `entries/`."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from harness_ext.leaderboard.entry import Entry
from harness_ext.leaderboard.text import some
from steer_lm.errors import InputError, explain
from steer_lm.files import read_text, write_atomically

MAX_ENTRY_BYTES = 2**27
_NOT_ENTRIES = ("leaderboard.json", "entry.schema.json")


def save_entry(entry: Entry, folder: Path) -> Path:
    """Write `entry` under `folder/entries`, in place of an earlier run of the same thing."""
    words = [entry.model.name.rsplit("/", 1)[-1], entry.task.dataset, entry.task.year]
    name = "_".join(slug(str(word)) for word in [*words, entry.method.label, entry.slot[:8]])
    path = folder / "entries" / f"{name}.json"
    write_atomically(path, _as_json(entry))
    return path


def prepare_folder(folder: Path) -> None:
    """Refuse now, not after a long run, a folder that cannot take entries or make a board."""
    refuse_entries_folder(folder)
    try:
        (folder / "entries").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    load_entries(_json_files(folder / "entries"))


def refuse_entries_folder(folder: Path) -> None:
    """Whatever is written there is hidden from, or hides, the board of the folder above."""
    if folder.resolve().name == "entries" and _json_files(folder):
        raise InputError(
            f"{folder} is for entries alone; name the folder above it, {folder.resolve().parent}."
        )


def slug(text: str) -> str:
    """A piece of a file name that is safe on every system."""
    return re.sub(r"[^A-Za-z0-9.]+", "-", text)[:60].strip("-.") or "unnamed"


def _as_json(entry: Entry) -> str:
    """One prediction a line, so that a diff of two runs shows the answers that changed."""
    head = entry.model_dump_json(indent=1, exclude={"predictions"}).removesuffix("\n}")
    lines = ",\n  ".join(json.dumps(dict(row), ensure_ascii=False) for row in entry.predictions)
    return f'{head},\n "predictions": [\n  {lines}\n ]\n}}\n'


def entry_files(path: Path) -> list[Path]:
    """`path` itself, or the entries of a results folder or of a plain folder."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{path} does not exist.")
    if not (files := _json_files(path / "entries" if (path / "entries").is_dir() else path)):
        raise InputError(f"{path} holds no entries; `steer-lm compare` and `submit` write them.")
    return files


def _json_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*.json") if file.name not in _NOT_ENTRIES)


def read_entry(path: Path) -> Entry:
    """The entry as written, edited or not."""
    try:
        return Entry.model_validate_json(read_text(path, MAX_ENTRY_BYTES), strict=True)
    except ValidationError as error:
        findings = some(explain(error).split("; "), "; ")
        raise InputError(f"{path} is not an entry: {findings}") from None


def damage(entry: Entry) -> list[str]:
    """What is wrong with an entry on its face, before any question is looked up."""
    problems = []
    counts = Counter(prediction.id for prediction in entry.predictions)
    if repeated := [question for question, count in counts.items() if count > 1]:
        problems.append(f"repeated questions: {some(repeated)}")
    if len(entry.predictions) != entry.task.questions:
        problems.append(
            f"task.questions is {entry.task.questions}, "
            f"but there are {len(entry.predictions)} predictions"
        )
    if entry.id != entry.content_id():
        problems.append("its id does not match its content, so it was edited after it was made")
    return problems


def load_entries(paths: Path | Iterable[Path]) -> list[Entry]:
    """The entries in files and folders. A damaged one is an error, never left out."""
    entries = {}
    for path in [paths] if isinstance(paths, Path) else paths:
        for file in entry_files(path):
            entry = read_entry(file)
            if problems := damage(entry):
                raise InputError(f"{file} is damaged: {'; '.join(problems)}.")
            entries[entry.id] = entry
    return list(entries.values())
