import pytest
import torch

from steer_lm.decoding import hardware


@pytest.mark.parametrize(
    ("groups", "files", "room"),
    [
        ("0::/", {"memory.max": "900\n", "memory.stat": "anon 200\nfile 600\n"}, 700),
        ("0::/", {"memory.max": "900", "memory.stat": "anon 901"}, 0),
        (
            "0::/job/step",
            {
                "job/memory.max": "500",
                "job/memory.stat": "anon 100",
                "job/step/memory.max": "max",
                "job/step/memory.stat": "anon 50",
            },
            400,
        ),
        (
            "5:cpu,cpuacct:/other\n4:memory:/docker/hidden\n0::/",
            {"memory/memory.limit_in_bytes": "800", "memory/memory.stat": "rss 1\ntotal_rss 300"},
            500,
        ),
    ],
)
def test_a_containers_limit_bounds_free_memory(tmp_path, monkeypatch, groups, files, room):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(hardware, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(hardware, "_GROUPS", tmp_path)
    assert hardware.free_memory(torch.device("cpu")) == room


def test_a_system_without_control_groups_has_all_its_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_OWN_GROUPS", tmp_path / "missing")
    assert hardware.free_memory(torch.device("cpu")) > 2**20
