"""What `sweep` and `tune` both say about the steering that they chose."""

import shlex
from pathlib import Path

from harness_ext.cli.terminal import print_line
from harness_ext.leaderboard.intervals import Interval
from harness_ext.leaderboard.text import gain_text


def print_borrowing(asked: str, used: str, splits: str) -> None:
    if asked == "custom" != used:
        print(
            f"The {used}'s questions stood in for yours. To choose on your own, give the file "
            f"a split column with {splits} questions."
        )


def print_doubt(gain_over_unsteered: Interval, questions: str) -> None:
    if gain_over_unsteered.low <= 0:
        print(
            f"On {questions} it is not clearly better than no steering: "
            f"{gain_text(gain_over_unsteered)}."
        )


def print_use(settings: Path) -> None:
    file = shlex.quote(str(settings))
    print_line(f"Use it with --settings {file}, or settings= in lm_eval's --model_args.")
