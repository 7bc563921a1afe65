"""The output folder of `lm_eval --log_samples` becomes entries."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Json, ValidationError

from harness_ext.facts.question import Question
from harness_ext.leaderboard.entry import Entry, Environment
from harness_ext.leaderboard.finetuned import describe_weights
from harness_ext.leaderboard.method import Method, Prompt
from harness_ext.leaderboard.provenance import (
    describe_hardware,
    describe_steering,
)
from harness_ext.leaderboard.record import ANONYMOUS, Labels, describe_task, make_entry
from harness_ext.leaderboard.store import refuse_entries_folder, save_entry
from harness_ext.task import GENERATION
from steer_lm.errors import InputError, explain
from steer_lm.files import read_text

# lm-eval stamps a results file and its samples files with the same time.
_STAMP = re.compile(r"_(\d{4}-\d\d-\d\dT[\d.-]+)\.json$")
_HOW = "lm_eval --log_samples --output_path RUN"


class _Doc(BaseModel):
    id: str
    question: str
    answers: Json[dict[int, tuple[str, ...]]]


class _Sample(BaseModel):
    doc_id: int
    doc: _Doc
    filtered_resps: tuple[str]


def submit(run: Path, out: Path, labels: Labels = ANONYMOUS) -> dict[Path, Entry]:
    """Save an entry for each of this project's tasks under `run`; a later run of one wins."""
    refuse_entries_folder(out)
    files = [run] if run.is_file() else run.rglob("*.json")
    stamped = sorted((found[1], file) for file in files if (found := _STAMP.search(file.name)))
    if not stamped:
        raise InputError(f"{run} holds no results of lm-eval. Make them with `{_HOW}`.")
    entries: list[Entry] = []
    for stamp, file in stamped:
        try:
            entries.extend(_entries_of(file, stamp, labels))
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"{file} is not a whole run of lm-eval ({cause}).") from None
    if not entries:
        raise InputError(f"{run} holds no run of a steer-lm task, such as almanac_relative.")
    return {save_entry(entry, out): entry for entry in entries}


def _entries_of(file: Path, stamp: str, labels: Labels) -> Iterator[Entry]:
    results = json.loads(read_text(file))
    config = results["config"]
    arguments = _as_options(config["model_args"])
    for name, task_config in results["configs"].items():
        metadata = task_config.get("metadata") or {}
        if not (record := metadata.get("steer_lm")):
            continue
        samples_file = file.with_name(f"samples_{name}_{stamp}.jsonl")
        samples = _read_samples(samples_file, results["n-samples"][name]["effective"])
        questions = [Question(each.doc.id, each.doc.question, each.doc.answers) for each in samples]
        positions = [sample.doc_id for sample in samples]
        steering = describe_steering(_steering(file, results, name), labels.tuned_on)
        date = datetime.fromtimestamp(results["date"], UTC)
        model, finetuning = describe_weights(
            _backend(results), arguments, config, labels.model_name, date
        )
        yield make_entry(
            model=model,
            method=Method.of(_prompt(record, task_config, results), steering, finetuning),
            task=describe_task(record, len(questions), metadata.get("data"), positions),
            years=range(record["years"][0], record["years"][1] + 1),
            questions=questions,
            predictions=[sample.filtered_resps[0] for sample in samples],
            environment=_environment(results),
            submitter=labels.submitter,
            date=date,
        )


def _as_options(arguments: str | Mapping[str, Any] | None) -> Mapping[str, Any]:
    """The command line records a mapping, and `simple_evaluate` whatever it was given."""
    if not isinstance(arguments, str):
        return arguments or {}
    from lm_eval.utils import simple_parse_args_string

    return simple_parse_args_string(arguments)


def _backend(results: Mapping[str, Any]) -> str:
    ours = results["config"].get("steer_lm")
    return f"steered_{ours['backend']}" if ours else results["model_source"]


def _steering(file: Path, results: Mapping[str, Any], task: str) -> Mapping[str, Any] | None:
    if not _backend(results).startswith("steered_"):
        return None
    ours = results["config"].get("steer_lm", {})
    if task in ours.get("steerings", {}):
        return ours["steerings"][task]
    # Answers from the cache never reach the adapter, and such a run has one steering throughout.
    if results["config"]["use_cache"] and "steering" in ours:
        return ours["steering"]
    raise InputError(f"{file} does not say whether {task} was steered. Run it again.")


def _prompt(
    record: Mapping[str, Any], task_config: Mapping[str, Any], results: Mapping[str, Any]
) -> Prompt:
    layout = "multiturn" if results.get("fewshot_as_multiturn") else "single-turn"
    return Prompt.model_validate(
        {
            "template": record["template"],
            "shots": record["shots"],
            "chat": layout if results.get("chat_template") is not None else None,
            "system_instruction": results.get("system_instruction"),
            "generation": _own_decoding(task_config["generation_kwargs"]),
        }
    )


def _own_decoding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """API backends take headers and keys here too, so other text shows only by its name."""
    declared = GENERATION | {"temperature": 0}
    return {
        name: value if name == "until" or isinstance(value, int | float) else "withheld"
        for name, value in settings.items()
        if value != declared.get(name)
    }


def _read_samples(file: Path, expected: int) -> list[_Sample]:
    if not file.is_file():
        raise InputError(f"{file} is missing. Predictions are kept by `{_HOW}`.")
    samples = []
    # Not `splitlines`, which also splits at separators that JSON leaves inside strings.
    for number, line in enumerate(read_text(file).split("\n"), start=1):
        try:
            samples += [_Sample.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise InputError(f"{file}, line {number}: {explain(error)}") from None
    if len(samples) != expected:
        raise InputError(f"{file} holds {len(samples)} predictions, but the run made {expected}.")
    if len({sample.doc_id for sample in samples}) < len(samples):
        raise InputError(f"{file} numbers two questions alike. Name each once in --samples.")
    return sorted(samples, key=lambda sample: sample.doc_id)


def _environment(results: Mapping[str, Any]) -> Environment:
    report = results.get("pretty_env_info", "")
    torch = re.search(r"^PyTorch version: (\S+)", report, re.MULTILINE)
    packages = {
        "steer-lm": version("steer-lm"),
        "lm-eval": results.get("lm_eval_version"),
        "transformers": results.get("transformers_version"),
        "torch": torch and torch[1],
    }
    known = {name: number for name, number in packages.items() if number}
    return Environment(packages=known, hardware=describe_hardware(report))
