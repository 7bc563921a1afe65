"""Coordinate search with successive halving, and the check of its winner."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_ext.experiments.pooled import Pooled
from harness_ext.experiments.running.cell import UNSTEERED, Cell
from harness_ext.experiments.running.runner import CellRunner
from harness_ext.experiments.tune.neighbours import NEIGHBOURS
from harness_ext.task import Task
from steer_lm.errors import InputError
from steer_lm.steering import Steering, SteeringRecord

logger = logging.getLogger(__name__)

_WEAKER = (0.5, 0.25, 0.125)


@dataclass
class Search:
    runner: CellRunner
    searching: list[Task]
    """One for each year, earliest first: there a model's own year helps it least."""
    checking: list[Task]
    """Other questions, so that a winner's luck in the search does not count for it."""
    grid_size: int = field(default=1, init=False)
    """The number of steerings in a full grid of the values that were tried."""

    def score(self, steerings: Sequence[Steering], tasks: list[Task], title: str) -> list[Pooled]:
        rows = [[Cell(task, each.replace(year=task.year)) for task in tasks] for each in steerings]
        outcomes = self.runner.run([cell for row in rows for cell in row], title)
        return [Pooled.of(outcomes[cell] for cell in row) for row in rows]

    def resolve(self, steering: Steering) -> SteeringRecord:
        """For the last year, whose default strength is the weakest."""
        (record,) = self.runner.resolve([steering.replace(year=self.searching[-1].year)])
        assert record
        return record

    def climb(self, start: Steering) -> Steering:
        """Improve in turn each option that `start` leaves open."""
        best = start
        for name, neighbours in NEIGHBOURS.items():
            if getattr(start, name) is None:
                values = neighbours(self.resolve(best), self.runner.model.depth)
                rivals = [best.replace(**{name: value}) for value in values]
                rivals = list(filter(self._is_usable, rivals))
                self.grid_size *= 1 + len(rivals)
                best = self._halve(best, rivals, f"Trying {name}")
        return best

    def settle(self, start: Steering, winner: Steering) -> Steering | None:
        """`start`, unless `winner` is clearly better or `start` costs too much F1 max.

        None when even weak steering costs too much.
        """
        before, after = self.score([start, winner], self.checking, "Checking")
        is_better = after.gain_over(before).low > 0
        preferred = [winner, start] if is_better else [start, winner]
        if start.strength is None:
            strength = self.resolve(winner).strength
            preferred += [winner.replace(strength=strength * factor) for factor in _WEAKER]
        return next(filter(self._keeps_f1_max, preferred), None)

    def _halve(self, holder: Steering, rivals: list[Steering], title: str) -> Steering:
        """Each further year is spent on the better half of the rivals. A tie keeps `holder`."""
        for count in range(1, len(self.searching) + 1):
            entrants = [holder, *rivals]
            plain, *scores = self.score([UNSTEERED, *entrants], self.searching[:count], title)
            merit = {each: score.merit(plain) for each, score in zip(entrants, scores, strict=True)}
            rivals = sorted(rivals, key=merit.__getitem__, reverse=True)
            rivals = rivals[: math.ceil(len(rivals) / 2)]
        return max([holder, *rivals], key=merit.__getitem__)

    def _keeps_f1_max(self, steering: Steering) -> bool:
        plain, steered = self.score([UNSTEERED, steering], self.searching + self.checking, "Guard")
        return steered.keeps_f1_max(plain)

    def _is_usable(self, steering: Steering) -> bool:
        try:
            self.runner.resolve([steering.replace(year=task.year) for task in self.searching])
        except InputError as error:
            logger.warning("Leaving out one candidate. %s", error)
            return False
        return True
