"""Steering for transformers models."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from steer_lm.blocks import block_input, find_blocks, input_device, text_config
from steer_lm.errors import InputError
from steer_lm.injection import inject, unsteered_blocks
from steer_lm.interception import StopForward
from steer_lm.recipes import build_vectors
from steer_lm.steering import Steering
from steer_lm.vectors import Vectors


@contextmanager
def steer(model: Any, tokenizer: Any = None, **options: Any) -> Iterator[Vectors | None]:
    """Steer `model` inside a `with` block, which receives the vectors in use.

        with steer(model, tokenizer, year=2005):
            model.generate(**inputs)

    The options are those of `steered_hf`. `vectors` may also be a `Vectors`, and needs no
    tokenizer.
    """
    if isinstance(options.get("vectors"), Vectors):
        if len(options) > 1:
            raise InputError("Vectors in memory take no other option; see `Vectors.adjusted`.")
        vectors = options["vectors"]
    else:
        steering = Steering.parse(**options)
        steering.check_model(model.name_or_path)
        if tokenizer is None and not (steering.vectors or steering.is_off):
            raise InputError("Building vectors from phrases needs the model's tokenizer.")
        vectors = build_vectors(HFReader(model, lambda text: tokenizer.encode(text)), steering)
    with inject(model, vectors, rows_are_texts=True):
        yield vectors


@dataclass(frozen=True)
class HFReader:
    model: Any
    tokenise: Callable[[str], list[int]]

    @property
    def depth(self) -> int:
        return len(find_blocks(self.model))

    @property
    def width(self) -> int:
        return text_config(self.model.config).hidden_size

    def encode(self, text: str) -> list[int]:
        return self.tokenise(text)

    def block_inputs(
        self, sequences: Sequence[list[int]], layers: Sequence[int]
    ) -> dict[int, torch.Tensor]:
        inputs: dict[int, torch.Tensor] = {}

        def keep(layer: int, block: Any, args: Any, kwargs: Any) -> None:
            inputs[layer] = block_input(args, kwargs).to("cpu", torch.float32, copy=True)
            if len(inputs) == len(layers):
                raise StopForward

        blocks = unsteered_blocks(self.model)
        with ExitStack() as stack, torch.no_grad(), suppress(StopForward):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            # Dropout would make the vectors random.
            for module in self.model.modules():
                if module.training:
                    module.training = False
                    stack.callback(setattr, module, "training", True)
            for layer in layers:
                hook = partial(keep, layer)
                stack.enter_context(blocks[layer].register_forward_pre_hook(hook, with_kwargs=True))
            self.model(
                input_ids=torch.tensor(sequences, device=input_device(self.model)), use_cache=False
            )
            raise InputError("This model does not call its blocks, so it cannot be steered.")
        return inputs
