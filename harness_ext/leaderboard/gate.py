"""The regression gate: pairs a baseline's entries with a candidate's, question by question."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from harness_ext.leaderboard.entry import Entry, Prediction
from harness_ext.leaderboard.intervals import Interval
from harness_ext.leaderboard.store import load_entries
from harness_ext.scores import METRICS
from steer_lm.errors import InputError, check_choice

DEFAULT_MARGIN = 1.0


class Verdict(Enum):
    """From worst to best. The values are exit codes."""

    REGRESSION = 1
    INCOMPARABLE = 2
    TOO_NOISY = 3
    PASS = 0

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Rule:
    metric: str = "f1"
    margin: float = DEFAULT_MARGIN
    """The drop that is allowed, in points from 0 to 100."""
    exact: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "metric", check_choice("metric", self.metric, METRICS))
        if not 0 <= self.margin <= 100:
            raise InputError(f"margin={self.margin} must be from 0 to 100 points.")


@dataclass(frozen=True)
class Outcome:
    baseline: Entry
    candidate: Entry | None
    verdict: Verdict
    reason: str
    change: Interval | None = None
    changed: list[tuple[Prediction, Prediction]] = field(default_factory=list)
    """The answers that differ, before and after, the largest loss first."""


@dataclass(frozen=True)
class Report:
    rule: Rule
    outcomes: list[Outcome]
    new: list[Entry]
    """Candidates that no baseline covers."""

    @property
    def verdict(self) -> Verdict:
        return min((outcome.verdict for outcome in self.outcomes), key=list(Verdict).index)


def check(baseline: Path, candidate: Path, rule: Rule | None = None) -> Report:
    """Judge every baseline entry. Two files are compared whatever their models and methods."""
    rule = rule or Rule()
    old, new = load_entries(baseline), load_entries(candidate)
    pairs = [(old[0], new[0])] if baseline.is_file() and candidate.is_file() else pair(old, new)
    paired = {entry.id for both in pairs for entry in both if entry}
    outcomes = [judge(before, after, rule) for before, after in pairs]
    return Report(rule, outcomes, [entry for entry in new if entry.id not in paired])


def _role(entry: Entry) -> Hashable:
    method, task = entry.method, entry.task
    return task.dataset, task.year, method.kind, method.prompt.template, bool(method.steering)


# From strict to loose: a candidate may change the settings, the model, or both.
_LIKENESSES: tuple[Callable[[Entry], Hashable], ...] = (
    lambda entry: entry.slot,
    lambda entry: (_role(entry), entry.model.label, entry.method.label, entry.details),
    lambda entry: (_role(entry), entry.method.label, entry.details),
    lambda entry: entry.title,
    lambda entry: (_role(entry), entry.method.label),
    _role,
)


def pair(
    baselines: Sequence[Entry], candidates: Sequence[Entry]
) -> list[tuple[Entry, Entry | None]]:
    """Each baseline with the candidates most like it, or with None. A candidate serves once."""
    matches: dict[str, list[Entry]] = {entry.id: [] for entry in baselines}
    # A copy of a baseline proves nothing, so it stands in only where no new run does.
    copies = {entry.id: entry for entry in candidates if entry.id in matches}
    free = [entry for entry in candidates if entry.id not in copies]
    for likeness in _LIKENESSES:
        waiting = defaultdict(list)
        for entry in baselines:
            if not matches[entry.id]:
                waiting[likeness(entry)].append(entry)
        offered, free = free, []
        for entry in offered:
            alike = waiting[likeness(entry)]
            (matches[alike[0].id] if len(alike) == 1 else free).append(entry)
    pairs: list[tuple[Entry, Entry | None]] = []
    for entry in baselines:
        # A folder that was used twice holds the old run too, which must not shield the new one.
        found = matches[entry.id] + [other for other in free if other.title == entry.title]
        stand_in = None if _role(entry) in map(_role, free) else copies.get(entry.id)
        pairs += [(entry, match) for match in found] if found else [(entry, stand_in)]
    return pairs


def judge(baseline: Entry, candidate: Entry | None, rule: Rule) -> Outcome:
    if candidate is None:
        return Outcome(baseline, None, Verdict.INCOMPARABLE, "no candidate fits it alone")
    if baseline.exam != candidate.exam:
        return Outcome(baseline, candidate, Verdict.INCOMPARABLE, _mismatch(baseline, candidate))

    better = -1 if rule.metric == "abstain" else 1
    changed = sorted(
        (pair for pair in baseline.paired_with(candidate) if pair[0] != pair[1]),
        key=lambda pair: better * (getattr(pair[1], rule.metric) - getattr(pair[0], rule.metric)),
    )
    change = candidate.gain_over(baseline, rule.metric)
    drop = -100 * better * change.mean
    worse = f"{rule.metric} is worse by {drop:.1f} points, beyond the margin of {rule.margin:g}"
    if not changed:
        verdict, reason = Verdict.PASS, "every answer is the same"
    elif rule.exact:
        verdict, reason = Verdict.REGRESSION, "the answers are not identical"
    elif drop <= rule.margin or math.isclose(drop, rule.margin):
        verdict, reason = Verdict.PASS, "within the margin" if drop > 0 else "no worse"
    elif change.low <= 0 <= change.high:
        verdict, reason = Verdict.TOO_NOISY, f"{worse}, but the interval includes zero"
    else:
        verdict, reason = Verdict.REGRESSION, worse
    return Outcome(baseline, candidate, verdict, reason, change, changed)


def _mismatch(baseline: Entry, candidate: Entry) -> str:
    for name in ("dataset", "year", "split", "version", "subset_hash", "data_hash", "questions"):
        before, after = getattr(baseline.task, name), getattr(candidate.task, name)
        if before != after:
            return f"the task's {name} differs: {before!s:.12} against {after!s:.12}"
    return "they answer different questions"
