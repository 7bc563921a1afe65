"""Steering vectors, and their safetensors file."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from pydantic import ValidationError
from safetensors import SafetensorError

from steer_lm.errors import InputError, explain
from steer_lm.files import read_bytes, write_atomically
from steer_lm.steering import SteeringRecord, changed_since_tuning, format_layers

FORMAT_VERSION = "1"
_METADATA_KEY = "steer_lm"


@dataclass(frozen=True, eq=False)
class Vectors:
    rows: Mapping[int, torch.Tensor]
    """By layer, `[positions, hidden]`. Row t is added to that block's input at position t."""
    origin: Mapping[str, Any] = field(default_factory=dict)
    """How they were made, as fields of `SteeringRecord`."""

    def __post_init__(self) -> None:
        if not self.rows:
            raise InputError("vectors need at least one layer")
        for layer, rows in self.rows.items():
            if rows.ndim != 2 or not rows.numel() or not rows.is_floating_point():
                raise InputError(
                    f"layer.{layer} must be floats of shape [positions, hidden], "
                    f"not {rows.dtype} {list(rows.shape)}"
                )
            if not rows.float().isfinite().all():
                raise InputError(f"layer.{layer} holds NaN or infinity")
        in_order = {
            layer: self.rows[layer].detach().to("cpu", torch.float32, copy=True).contiguous()
            for layer in sorted(self.rows)
        }
        object.__setattr__(self, "rows", in_order)

    @property
    def layers(self) -> tuple[int, ...]:
        return tuple(self.rows)

    @property
    def positions(self) -> int:
        return max(len(rows) for rows in self.rows.values())

    @cached_property
    def first_position(self) -> int:
        """What follows a text of this many tokens or fewer is predicted as if unsteered."""
        steered = (int(t) for rows in self.rows.values() for t in rows.any(dim=1).nonzero())
        return min(steered, default=0)

    @cached_property
    def hash(self) -> str:
        """Of the values alone, so that metadata does not change it."""
        digest = hashlib.sha256()
        for layer, rows in self.rows.items():
            digest.update(f"layer.{layer}{list(rows.shape)}".encode())
            digest.update(rows.numpy().tobytes())
        return digest.hexdigest()

    def record(self) -> SteeringRecord:
        measured = {"layers": format_layers(self.layers), "vector_hash": self.hash}
        return SteeringRecord.model_validate({**self.origin, **measured})

    def adjusted(self, layers: tuple[int, ...] | None, strength: float | None) -> Self:
        """Only `layers`, multiplied by `strength`."""
        if missing := set(layers or ()) - self.rows.keys():
            raise InputError(
                f"layers={format_layers(tuple(sorted(missing)))} is not in the vectors, "
                f"which hold {format_layers(self.layers)}."
            )
        scale = 1.0 if strength is None else strength
        rows = {layer: self.rows[layer] * scale for layer in layers or self.layers}
        record = self.record()
        origin = {**self.origin, "strength": record.strength * scale}
        if record.tuned_on and (scale != 1 or rows.keys() != self.rows.keys()):
            origin["tuned_on"] = changed_since_tuning(record.tuned_on)
        return type(self)(rows, origin)

    def check_fits(self, depth: int, width: int) -> None:
        for layer, rows in self.rows.items():
            if rows.shape[1] != width:
                raise InputError(
                    f"vectors are {rows.shape[1]} wide and this model's hidden size is {width}; "
                    "they were made for another model."
                )
            if not 0 <= layer < depth:
                raise InputError(f"vectors hold layer {layer}; this model has 0 to {depth - 1}.")

    def to_bytes(self) -> bytes:
        origin = json.dumps({"format_version": FORMAT_VERSION, **self.origin})
        tensors = {f"layer.{layer}": rows for layer, rows in self.rows.items()}
        return safetensors.torch.save(tensors, {_METADATA_KEY: origin})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        rows = {}
        for name, tensor in safetensors.torch.load(content).items():
            if not (match := re.fullmatch(r"layer\.(0|[1-9]\d*)", name)):
                raise InputError(f"the tensor {name} is not named like layer.4")
            rows[int(match[1])] = tensor
        # safetensors offers a buffer's tensors but not its metadata.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        origin = dict(json.loads((header.get("__metadata__") or {}).get(_METADATA_KEY, "{}")))
        if (version := origin.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise InputError(f"its format {version} needs a newer steer-lm")
        return cls(rows, origin)

    def save(self, path: str | Path) -> None:
        write_atomically(Path(path), self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        content = read_bytes(Path(path))
        try:
            vectors = cls.from_bytes(content)
            vectors.record()
        except (SafetensorError, ValueError, TypeError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise InputError(f"vectors={path} is not a vector file: {cause}.") from None
        return vectors
