import os
import resource
import signal
from pathlib import Path

import pytest

from steer_lm import InputError
from steer_lm.files import keep_out_of_git, read_bytes, write_atomically


def test_a_write_that_runs_out_of_room_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    path = tmp_path / "entry.json"
    write_atomically(path, "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(InputError, match="Cannot write"):
            write_atomically(path, "new" * 1000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "big").write_bytes(bytes(2**20 + 1))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_bytes(tmp_path / "big", limit=2**20)


def test_a_link_stays_and_its_target_is_written(tmp_path):
    (tmp_path / "link").symlink_to("target")
    for content in ("created", "replaced"):
        write_atomically(tmp_path / "link", content)
        assert (tmp_path / "target").read_text() == content


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_atomically(pipe, "report")
        assert reader.read() == "report"
    assert pipe.is_fifo()


def test_a_stream_that_was_pointed_at_a_file_keeps_what_it_holds(tmp_path):
    with (tmp_path / "summary").open("a") as stream:
        print("earlier", file=stream, flush=True)
        write_atomically(Path(f"/dev/fd/{stream.fileno()}"), "report")
    assert (tmp_path / "summary").read_text() == "earlier\nreport"


def test_a_folder_is_kept_out_of_git_unless_it_has_rules_of_its_own(tmp_path):
    keep_out_of_git(tmp_path / "cells")
    rules = tmp_path / "cells" / ".gitignore"
    assert rules.read_text() == "*\n"
    rules.write_text("*.png\n")
    keep_out_of_git(tmp_path / "cells")
    assert rules.read_text() == "*.png\n"
