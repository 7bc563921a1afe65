"""Engines that cannot go on."""

import shutil

import pytest
import torch
from lm_eval.api.instance import Instance
from transformers import AutoModelForCausalLM

from steer_lm.errors import InputError


def test_an_engine_without_the_memory_to_start_is_a_message(wide_checkpoint, start_vllm):
    with (
        pytest.raises(InputError, match=r"out of memory .* kv_cache_memory_bytes"),
        start_vllm(wide_checkpoint(), kv_cache_memory_bytes=2**50),
    ):
        pass


def test_float16_overflow_on_one_prompt_alone_is_refused(
    wide_checkpoint, start_vllm, tokenizer, prompts, tmp_path
):
    folder = shutil.copytree(wide_checkpoint(), tmp_path / "model")
    model = AutoModelForCausalLM.from_pretrained(folder)
    model.get_input_embeddings().weight.data[tokenizer.encode("~")] = torch.inf
    model.save_pretrained(folder)
    with start_vllm(str(folder), dtype="float16", year=2005) as lm:
        settings = {"max_gen_toks": 3}
        sound = Instance("generate_until", {}, (prompts[0], settings), 0)
        assert lm.generate_until([sound]) != [""]
        assert (
            lm.loglikelihood([Instance("loglikelihood", {}, (prompts[0], " Paris"), 0)])[0][0] < 0
        )
        for method, rest in [(lm.generate_until, settings), (lm.loglikelihood, " Paris")]:
            with pytest.raises(InputError, match="A prompt overflows"):
                method([Instance("", {}, (prompts[0] + "~", rest), 0)])
