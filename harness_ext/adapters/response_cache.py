"""Keeps `--use_cache` from mixing up runs.

Its keys hold only the request, and hits never reach the model. So each combination of model and
steering gets a table of its own in the cache's database.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_WITHOUT_EFFECT_ON_ANSWERS = ("batch_size", "max_batch_size", "token")


def use_own_table(database: Any, run: Mapping[str, Any]) -> None:
    """`run` holds everything but the request that an answer depends on."""
    database.tablename = f"steer_lm_{fingerprint(run)}"
    database.conn.execute(
        f"CREATE TABLE IF NOT EXISTS {database.tablename} (key TEXT PRIMARY KEY, value BLOB)"
    )


def fingerprint(run: Mapping[str, Any]) -> str:
    """Changes with any option that can change an answer, and with any folder that one names."""
    if run.get("subfolder"):
        run = {**run, "subfolder": Path(run["pretrained"], str(run["subfolder"]))}
    facts = {
        name: [str(value), _file_stamps(value)]
        for name, value in run.items()
        if name not in _WITHOUT_EFFECT_ON_ANSWERS
    }
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _file_stamps(value: object) -> list[tuple[str, int, int]]:
    """A checkpoint folder can be overwritten and keep its name."""
    # To pathlib, empty text names the working folder.
    if not value or not isinstance(value, str | Path) or not Path(value).is_dir():
        return []
    kinds = (".safetensors", ".bin", ".gguf", ".json", ".model")
    files = sorted(file for file in Path(value).iterdir() if file.suffix in kinds)
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
