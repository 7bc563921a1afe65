"""What the steered adapters share. It goes before an engine's own adapter in their bases."""

import logging
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from lm_eval.api.instance import Instance
from lm_eval.api.model import TemplateLM
from lm_eval.models.utils import normalize_gen_kwargs

from harness_ext.adapters.failures import check_folder_exists, explaining_memory
from harness_ext.adapters.model_spec import DEFAULT_MODEL
from harness_ext.adapters.options import parse_model_args, split_options
from harness_ext.adapters.reach import check_reach
from harness_ext.adapters.response_cache import use_own_table
from harness_ext.task import GENERATION, Task
from steer_lm.blocks import text_config
from steer_lm.errors import InputError
from steer_lm.reach import count_layers_that_carry
from steer_lm.recipes import Reader, build_vectors, load_vectors
from steer_lm.steering import Steering, SteeringRecord
from steer_lm.vectors import Vectors

logger = logging.getLogger(__name__)

SAMPLING = GENERATION | {"do_sample": True, "temperature": 1.0, "top_k": 0, "top_p": 1.0}
# From the steered positions to the end of a few-shot prompt, with some to spare.
_USUAL_DISTANCE = 200
_FOR_LESS_MEMORY = "Use batch_size=1, shorter prompts, a narrower dtype or more devices."


class SteeredLM(TemplateLM):
    BACKEND: ClassVar[str]
    _config: Any

    def __init__(self, pretrained: Any = None, **options: Any) -> None:
        self.steering, self._engine_args = split_options(options, self._engine_options())
        if pretrained is None:
            logger.warning("No pretrained model was named; using %s.", DEFAULT_MODEL)
        self._source = DEFAULT_MODEL if pretrained is None else pretrained
        if isinstance(self._source, str):
            check_folder_exists(self._source)
        self.steering.check_model(self._name)
        self._vectors_by_year: dict[int | None, Vectors | None] = {}
        self._records: dict[str, dict[str, Any] | None] = {}
        super().__init__(pretrained=self._source, **self._engine_args)

    @classmethod
    @abstractmethod
    def _engine_options(cls) -> Collection[str]:
        """Names that are known not to be slips for ours."""

    @property
    @abstractmethod
    def reader(self) -> Reader: ...

    @abstractmethod
    def _injecting(self, vectors: Vectors | None) -> AbstractContextManager[object]:
        """Inside this, the engine is steered by `vectors` and by nothing else."""

    @abstractmethod
    def _describe_engine(self) -> dict[str, str | None]:
        """The `dtype` and `device` in use."""

    @classmethod
    def create_from_arg_string(
        cls, arg_string: str, additional_config: dict[str, Any] | None = None
    ) -> Self:
        return cls.create_from_arg_obj(parse_model_args(arg_string or ""), additional_config)

    @classmethod
    def create_from_arg_obj(
        cls, arg_dict: dict[str, Any], additional_config: dict[str, Any] | None = None
    ) -> Self:
        flags = {k: v for k, v in (additional_config or {}).items() if v is not None}
        return cls(**flags | arg_dict)

    def _check_fits(self, config: Any) -> None:
        """For an engine to call as soon as it has the config, before it loads any weights."""
        text = text_config(config)
        self.steering.check_depth(text.num_hidden_layers)
        if self.steering.vectors:
            load_vectors(self.steering).check_fits(text.num_hidden_layers, text.hidden_size)

    @property
    def steerable_depth(self) -> int:
        """Leaves out the top layers if nothing added to them would reach an answer."""
        return count_layers_that_carry(self._config, _USUAL_DISTANCE) or self.reader.depth

    def steer(self, steering: Steering) -> SteeringRecord | None:
        """Use `steering` from now on. If it is refused, the earlier one stays."""
        steering.check_model(self._name)
        vectors = build_vectors(self.reader, steering)
        self.steering, self._vectors_by_year = steering, {steering.year: vectors}
        self.set_cache_hook(self.cache_hook)
        return vectors.record() if vectors else None

    def vectors(self, task_year: int | None = None) -> Vectors | None:
        """The vectors for a task about `task_year`. The steering's own year comes first."""
        year = self.steering.year or task_year
        if year not in self._vectors_by_year:
            if year is None and self.steering.needs_year:
                raise InputError(
                    "This task has no target year. Add one to --model_args, as in year=2005, "
                    "or turn steering off with recipe=none."
                )
            wanted = self.steering.replace(year=year)
            self._vectors_by_year[year] = vectors = build_vectors(self.reader, wanted)
            logger.info("Steering: %s", vectors.record() if vectors else "none")
        return self._vectors_by_year[year]

    def answer(self, task: Task, progress: bool = False) -> list[str]:
        """The predictions that `lm_eval` makes on `task`."""
        return self.complete(task.prompts(), task.year, progress)

    def complete(
        self, prompts: Sequence[str], task_year: int | None = None, progress: bool = False
    ) -> list[str]:
        requests = _generation_requests(prompts, GENERATION, task_year)
        return self.generate_until(requests, disable_tqdm=not progress)

    def reusing_layers(self) -> AbstractContextManager[object]:
        """For prompts that are answered many times in a row, with only the steering changed."""
        return nullcontext()

    def sample(self, prompts: Sequence[str], seed: int) -> list[str]:
        """One answer to each prompt, drawn at temperature 1. Repeat a prompt to get more."""
        from transformers import set_seed

        set_seed(seed)
        return self.generate_until(_generation_requests(prompts, SAMPLING, None))

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        if not self.steering.is_off:
            for prompt, settings in (request.args for request in requests):
                new_tokens = normalize_gen_kwargs(settings, self.max_gen_toks)["max_gen_toks"]
                self._refuse_to_cut(prompt, self.max_length - new_tokens)
        return self._run_steered(super().generate_until, requests, disable_tqdm)

    def loglikelihood(
        self, requests: list[Instance], disable_tqdm: bool = False
    ) -> list[tuple[float, bool]]:
        if not self.steering.is_off:
            for context, continuation in (request.args for request in requests):
                self._refuse_to_cut(context + continuation, self._max_scored_length)
        return self._run_steered(super().loglikelihood, requests, disable_tqdm)

    def loglikelihood_rolling(
        self, requests: list[Instance], disable_tqdm: bool = False
    ) -> list[float]:
        return self._run_steered(super().loglikelihood_rolling, requests, disable_tqdm)

    @property
    def _max_scored_length(self) -> int:
        """The most tokens that the engine scores uncut. The last is never an input."""
        return self.max_length + 1

    def _refuse_to_cut(self, text: str, limit: int) -> None:
        # Special tokens aside, no text has more tokens than bytes.
        if len(text.encode()) + 4 > limit and (length := len(self.tok_encode(text))) > limit:
            raise InputError(
                f"A prompt of {length} tokens does not fit in the {max(limit, 0)} left for it, and "
                "cutting its start would move the steering. Use fewer examples or a larger "
                "max_length."
            )

    def _run_steered(
        self, method: Callable[..., list[Any]], requests: list[Instance], disable_tqdm: bool
    ) -> list[Any]:
        by_year: dict[int | None, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            doc = request.doc if isinstance(request.doc, dict) else {}
            by_year[doc.get("target_year")].append(index)
        # Any task without a year is refused before another has taken its time.
        vectors_by_year = {year: self.vectors(year) for year in by_year}
        groups = {year: [requests[index] for index in by_year[year]] for year in by_year}
        for year, vectors in vectors_by_year.items():
            if vectors:
                check_reach(self, groups[year], vectors)
                if year and (steered_to := vectors.record().year) not in (None, year):
                    logger.warning("Steering to %d, but the task is about %d.", steered_to, year)
        results: dict[int, Any] = {}
        for year, indices in by_year.items():
            group, vectors = groups[year], vectors_by_year[year]
            with explaining_memory(_FOR_LESS_MEMORY), self._injecting(vectors):
                results.update(zip(indices, method(group, disable_tqdm=disable_tqdm), strict=True))
            for task_name in {request.task_name for request in group} - {None}:
                self._records[task_name] = vectors.record().model_dump() if vectors else None
        return [results[index] for index in range(len(requests))]

    def set_cache_hook(self, cache_hook: Any) -> None:
        if cache_hook.dbdict is not None:
            if self.steering.needs_year and self.steering.year is None:
                raise InputError("--use_cache needs the year in --model_args, as in year=2005.")
            if not isinstance(self._source, str):
                raise InputError("use_cache needs pretrained to be a name or a folder.")
            vectors = self.vectors()
            steering = {"vectors": vectors and vectors.hash}
            use_own_table(cache_hook.dbdict, self._engine_args | self._describe() | steering)
        super().set_cache_hook(cache_hook)

    def get_model_info(self) -> dict[str, Any]:
        """Merged into the results' `config`.

        `steering` is that of every task, unless each was steered to its own year.
        """
        info: dict[str, Any] = getattr(super(), "get_model_info", dict)()
        is_fixed = self.steering.year is not None or not self.steering.needs_year
        vectors = self.vectors() if is_fixed else None
        steerings = {
            "steering": vectors and vectors.record().model_dump(),
            "steerings": self._records,
        }
        return info | {"steer_lm": self._describe() | steerings}

    @property
    def _name(self) -> str:
        return str(getattr(self._source, "name_or_path", self._source))

    def _describe(self) -> dict[str, str | None]:
        source = {"pretrained": self._name, "revision": self._commit(self._name)}
        return {**source, "backend": self.BACKEND, **self._describe_engine()}

    def _commit(self, name: str) -> str | None:
        """The hub's cache names each snapshot's folder after its commit. A folder has none."""
        place = {k: str(v) for k, v in self._engine_args.items() if k in ("revision", "cache_dir")}
        with suppress(HFValidationError):
            config = try_to_load_from_cache(name, "config.json", **place)
            if isinstance(config, str) and not Path(name).is_dir():
                return Path(config).parent.name
        return None


def _generation_requests(
    prompts: Sequence[str], settings: dict[str, Any], year: int | None
) -> list[Instance]:
    return [
        Instance("generate_until", {"target_year": year}, (prompt, settings), index)
        for index, prompt in enumerate(prompts)
    ]
