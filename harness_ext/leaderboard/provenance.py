"""What an entry may say about a run: the model and machine, never a secret or a private path."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import urlsplit

from harness_ext.leaderboard.entry import Model, digest
from harness_ext.leaderboard.method import Steered
from steer_lm.steering import split_tuned_on

# Backends disagree on what the model's option is called.
NAME_OPTIONS = ("pretrained", "model", "model_name", "model_id", "path", "engine")
ADAPTER_OPTIONS = ("peft", "delta", "lora_local_path", "steer_path")
# A list of what is safe, because no list of what is secret could be complete.
PUBLIC_OPTIONS = (
    *ADAPTER_OPTIONS,
    "add_bos_token",
    "attn_implementation",
    "autogptq",
    "enable_thinking",
    "gguf_file",
    "gptqmodel",
    "kv_cache_dtype",
    "load_in_4bit",
    "load_in_8bit",
    "max_length",
    "max_model_len",
    "quantization",
    "subfolder",
    "tensor_parallel_size",
    "think_end_token",
    "tokenizer",
    "trust_remote_code",
)
_PRIVATE_PATH = re.compile(r"^[/~.$]|^[A-Za-z]:/|\\|://|(^|/)(home|Users)/")


def public_name(value: object) -> str:
    """A hub name as it is; a path or an address cut down to its last part."""
    text = str(value)
    if not _PRIVATE_PATH.search(text):
        return text
    path = urlsplit(text).path if "://" in text else text
    return PureWindowsPath(path).name or "unnamed"


def describe_model(
    backend: str, arguments: Mapping[str, Any], info: Mapping[str, Any], name: str | None = None
) -> Model:
    """From lm-eval's `--model`, its `--model_args`, and the adapter's `get_model_info()`."""
    ours = info.get("steer_lm") or {}
    named = (arguments[option] for option in NAME_OPTIONS if arguments.get(option))
    source = str(ours.get("pretrained") or next(named, info.get("model", backend)))
    options = {
        option: value if isinstance(value, int | float) else public_name(value)
        for option in PUBLIC_OPTIONS
        if (value := arguments.get(option)) is not None
    }
    adapters = [str(options[option]) for option in ADAPTER_OPTIONS if option in options]

    revision = ours.get("revision") or info.get("model_sha") or arguments.get("revision")
    if public_name(source) != source:
        # Two checkpoints that are both called `final` must not replace each other.
        revision = f"folder-{digest(source)[:8]}"
    dtype = ours.get("dtype") or info.get("model_dtype") or arguments.get("dtype")
    return Model(
        name=name or public_name(source),
        adapter=" + ".join(adapters) or None,
        revision=public_name(revision) if revision else None,
        dtype=str(dtype).removeprefix("torch.") if dtype else None,
        backend=backend,
        options=options,
    )


def describe_steering(record: Mapping[str, Any] | None, tuned_on: str | None) -> Steered | None:
    if record is None:
        return None
    recorded = record.get("tuned_on")
    # A label must not win a rank for steering that was chosen on test questions.
    tuned_on = recorded if "test" in split_tuned_on(recorded or "")[1] else tuned_on or recorded
    return Steered.model_validate({**record, "tuned_on": tuned_on and public_name(tuned_on)})


def describe_hardware(report: str) -> str | None:
    """The processor and accelerators named in a report of `torch.utils.collect_env`."""
    processor = re.search(r"^(?:Model name:|Name[:=]|(?=Apple M))\s*(.+)$", report, re.MULTILINE)
    cores = re.search(r"^CPU\(s\):\s*(\d+)", report, re.MULTILINE)
    cards = Counter(map(str.strip, re.findall(r"GPU \d+: ([^(\n]+)", report)))
    parts = [f"{count} × {card}" for card, count in cards.items()]
    parts += [processor[1].strip()] if processor else []
    parts += [f"{cores[1]} CPUs"] if cores else []
    return ", ".join(parts) or None
