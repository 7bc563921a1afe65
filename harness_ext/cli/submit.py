"""`steer-lm submit`."""

from pathlib import Path

from harness_ext.cli.entry_flags import DEFAULT_OUT, LabelFlags
from harness_ext.cli.terminal import print_line
from harness_ext.leaderboard.record import ANONYMOUS
from harness_ext.leaderboard.submit import submit as submit_run
from harness_ext.leaderboard.text import score_text


def submit(run: Path, /, *, out: Path = DEFAULT_OUT, labels: LabelFlags = ANONYMOUS) -> None:
    """Turn the output of lm_eval into leaderboard entries.

    Parameters
    ----------
    run
        The folder of `lm_eval --log_samples --output_path RUN`, or one results file in it.
    out
        Entries are written to OUT/entries.
    """
    for file, entry in submit_run(run, out, labels).items():
        marks = f" Ranked apart: {'; '.join(entry.marks)}." if entry.marks else ""
        print_line(f"{entry.title}: F1 {score_text(entry.metrics.f1)}.{marks}")
        print_line(f"  {file}")
