"""Files as the first release wrote them. A later release must still open each one whole."""

from pathlib import Path

import torch
from safetensors.torch import save_file

from harness_ext.facts.subset import Subset
from harness_ext.leaderboard.store import load_entries
from steer_lm import Steering, Vectors


def test_entry_1():
    (entry,) = load_entries(Path(__file__).parent / "stored" / "entry-1.json")
    assert entry.id == entry.content_id()
    assert entry.details == "contrast, layers 4-10, strength 1, after “Note: the year is”"
    assert len(entry.predictions) == entry.task.questions


def test_vector_file_1(tmp_path):
    origin = '{"format_version": "1", "year": 2005, "recipe": "contrast", "strength": 0.6}'
    save_file({"layer.4": torch.ones(2, 3)}, tmp_path / "file", {"steer_lm": origin})
    record = Vectors.load(tmp_path / "file").record()
    assert (record.year, record.recipe, record.strength) == (2005, "contrast", 0.6)
    assert record.vector_hash.startswith("f24eae7f056b1159")


def test_settings_file_1(tmp_path):
    (tmp_path / "file").write_text(
        '{"format_version": 1, "model": "org/model",'
        ' "steering": {"layers": [4, 5], "strength": 2.0, "tuned_on": "almanac/dev"}}'
    )
    expected = Steering.parse(
        layers="4-5", strength=2, tuned_on="almanac/dev", tuned_for="org/model"
    )
    assert Steering.parse(settings=tmp_path / "file") == expected


def test_subset_file_1(tmp_path):
    (tmp_path / "file").write_text(
        '{"format_version": 1, "dataset": "taqa", "chosen_by": "org/model", "ids": ["7", "8"]}'
    )
    assert Subset.load(tmp_path / "file") == Subset(
        dataset="taqa", chosen_by="org/model", ids=("7", "8")
    )
