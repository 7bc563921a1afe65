import csv
import json
import uuid

import pytest
import yaml
from huggingface_hub import parse_eval_result_entries


@pytest.fixture
def entries(entry_of):
    return [entry_of(range(20)), entry_of(steering={}), entry_of(steering={}, limit=50)]


@pytest.fixture
def out(entries, folder_of, steer_lm, tmp_path):
    assert (
        steer_lm("export", folder_of(*entries), "--out", tmp_path, "--hub-dataset", "o/d")[0] == 0
    )
    return tmp_path


def test_csv_has_a_row_an_entry_with_intervals_and_marks(entries, out):
    with (out / "leaderboard.csv").open(newline="") as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    for entry in entries:
        figures = [float(rows[entry.id][name]) for name in ("f1", "f1_low", "f1_high")]
        assert figures == list(dict(entry.metrics.f1).values())
    assert [rows[entry.id]["marks"] for entry in entries] == ["", "", "limited to 50 questions"]


def test_every_eval_ever_files_are_laid_out_and_named_as_its_datastore_wants(entries, out):
    files = list(out.glob("data/steer-lm/org/model/*.json"))
    assert [uuid.UUID(file.stem).version for file in files] == [4, 4, 4]
    logs = [json.loads(file.read_bytes()) for file in files]
    assert {log["schema_version"] for log in logs} == {"0.3.0"}
    results = {r["evaluation_result_id"]: r for log in logs for r in log["evaluation_results"]}
    steered = results[f"{entries[1].id}/f1"]
    assert steered["evaluation_name"] == "almanac_2010_steering"
    assert steered["score_details"]["score"] == entries[1].metrics.f1.mean
    assert results[f"{entries[1].id}/abstain"]["metric_config"]["lower_is_better"]


def test_the_hub_reads_back_each_method_as_a_task_of_its_own(entries, out):
    content = (out / "hf/org/model/.eval_results/almanac.yaml").read_bytes()
    results = {each.task_id: each for each in parse_eval_result_entries(yaml.safe_load(content))}
    assert set(results) == {
        "almanac_2010_relative",
        "almanac_2010_steering",
        "almanac_2010_steering_limited-to-50-questions",
    }
    steered = results["almanac_2010_steering"]
    assert steered.value == pytest.approx(100 * entries[1].metrics.f1.mean, abs=0.005)
    assert steered.dataset_id == "o/d"


def test_two_settings_of_one_method_are_two_tasks(entry_of, folder_of, steer_lm, tmp_path):
    folder = folder_of(entry_of(steering={}), entry_of(steering={"strength": 9}))
    assert steer_lm("export", folder, "--out", tmp_path, "--format", "hf")[0] == 0
    content = (tmp_path / "hf/org/model/.eval_results/almanac.yaml").read_bytes()
    assert len({each.task_id for each in parse_eval_result_entries(yaml.safe_load(content))}) == 2


def test_only_the_format_asked_for_is_written(entries, folder_of, steer_lm, tmp_path):
    folder = folder_of(*entries)
    assert steer_lm("export", folder, "--out", tmp_path, "--format", "xls")[0] == 2
    assert steer_lm("export", folder, "--out", tmp_path, "--format", "csv")[0] == 0
    assert [file.name for file in tmp_path.iterdir()] == ["leaderboard.csv"]
