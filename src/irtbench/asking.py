"""What every short test has in common: it hands out items, takes their scores, and says when it is done."""

import math
from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from typing import Any, Generic, Self, TypeVar

import numpy as np
from tqdm import tqdm

from irtbench.errors import InputError, checked_count, name_some

Key = TypeVar("Key", bound=Hashable)

EVERY_ITEM = "every item asked"
LIMIT_REACHED = "item limit"
_ANSWERS_WITHOUT_COST = 5  # a first few costs may be unknown


class ShortTest(Generic[Key]):
    """The record of a test. A key is an item's id or, in a race, a model and an item.

    Items may be handed out in batches and answered in any order. They count in the order drawn, so that
    quick answers are not favoured. The same `events` in a new test with the same `settings` resume it.

    A kind of test defines `_draw` and `_count`.
    """

    def __init__(self, budget: float | None = None) -> None:
        if budget is not None and not (_is_amount(budget) and budget > 0):
            raise InputError(f"budget must be a number above 0, not {budget!r}.")
        self._budget = budget
        # A step is a draw's place in the order drawn.
        self._keys: list[Key] = []  # by step
        self._scores: list[float] = []  # by step, and NaN if it is pending or was skipped
        self._pending: dict[Key, int] = {}  # the step of each key that awaits its answer
        self._retried: set[int] = set()  # the steps whose first try failed, but not in an outage
        self._n_counted = 0  # the steps before the first that is pending
        self._costs: list[float] = []
        self._events: list[tuple[Any, ...]] = []
        self._reason = ""  # to stop, which holds once nothing is pending

    def _draw(self, most: int) -> list[Key]:
        """Up to `most` new keys."""
        raise NotImplementedError

    def _count(self, start: int) -> str:
        """Take in the scores from `start` up to `_n_counted`, and give the reason to stop, or ""."""
        raise NotImplementedError

    def _key(self, given: Any) -> Any:
        """The key that a caller means. Ids are text, and may be given as numbers."""
        return str(given)

    def run(self, ask: Callable[[Key], Any]) -> Self:
        """Ask until the test is done, and return it.

        `ask` takes an item id. It returns a score from 0 to 1, None for no answer, or a dict with that
        `score` and its `cost`. If it raises, the item stays pending, and `run` can be called again.
        """
        with tqdm(unit=" answers", delay=2, leave=False, disable=None) as progress:
            while not self.done:
                key = self.next_item()
                self._take(key, ask(key))
                self.check_costs()
                if progress.update():
                    progress.set_postfix_str(repr(self))
        return self

    def _take(self, key: Key, reply: Any) -> None:
        if isinstance(reply, Mapping) and "score" not in reply:
            raise InputError(f"The reply to {key!r} has no 'score', only {name_some(reply)}.")
        score, cost = (reply["score"], reply.get("cost")) if isinstance(reply, Mapping) else (reply, None)
        if score is None or (isinstance(score, Real) and math.isnan(score)):
            self.skip(key, cost)
        else:
            self.record(key, score, cost)

    def check_costs(self) -> None:
        """Refuse a budget that cannot hold. Call it after a new answer: saved ones may rightly lack costs."""
        if self._budget is not None and not self._costs and self.n_items >= _ANSWERS_WITHOUT_COST:
            raise InputError(
                'A budget needs costs: give each reply a "cost", beside "correct" or, in Python, "score".'
            )

    @property
    def done(self) -> bool:
        return self.stop_reason is not None

    @property
    def stop_reason(self) -> str | None:
        """Why the test ended, or None while it runs."""
        if self._pending:
            return None
        return self._reason or (None if self._affordable() else "budget spent")

    @property
    def pending(self) -> list[Key]:
        """What was drawn and is not yet recorded or skipped, oldest first."""
        return sorted(self._pending, key=self._pending.__getitem__)

    def next_item(self) -> Key:
        """The oldest pending item, or else a new one."""
        if self.done:
            raise InputError(f"The test has ended ({self.stop_reason}): check `done` before asking for more.")
        return (self.pending or self.next_items(1))[0]

    def next_items(self, n: int) -> list[Key]:
        """Up to `n` new items. There are none if the test must first have the pending answers, or is done."""
        most = min(checked_count(n, "The number of items", least=1), self._affordable())
        keys = self._draw(int(most)) if most and not self._reason else []
        for key in keys:
            self._pending[key] = len(self._keys)
            self._keys.append(key)
            self._scores.append(math.nan)
            self._events.append(("draw", key))
        return keys

    def record(self, item: Key, correct: bool | float, cost: float | None = None) -> None:
        """Take a pending item's score: True, False, or a number from 0 to 1, such as a mean over trials."""
        if not isinstance(correct, Real | np.bool_) or not 0 <= correct <= 1:
            raise InputError(
                f"The score of item {item!r} must be True, False or a number from 0 to 1, not {correct!r}. "
                "Use `skip` for an item that could not be answered."
            )
        self._resolve(self._key(item), float(correct), cost)
        self._events.append(("record", self._key(item), float(correct)))

    def skip(self, item: Key, cost: float | None = None) -> None:
        """Give up on a pending item. A sampled test allows for it being wrong or right."""
        self._resolve(self._key(item), math.nan, cost)
        self._events.append(("skip", self._key(item)))

    def reopen(self, item: Key, outage: bool = False) -> None:
        """Make a skipped item pending again. The draws since then stay as they were.

        Tries that are going wrong tend to crash, so the interval goes on allowing for the first having been
        wrong. It does not after an `outage`, which had nothing to do with the answer.
        """
        key = self._key(item)
        steps = [step for step, one in enumerate(self._keys) if one == key and math.isnan(self._scores[step])]
        if key in self._pending or not steps:
            raise InputError(f"Item {item!r} was not skipped, so it cannot be reopened.")
        self._pending[key] = steps[-1]
        if not outage:
            self._retried.add(steps[-1])
        self._events.append(("outage" if outage else "reopen", key))

    @property
    def n_items(self) -> int:
        """The number of scores recorded."""
        return int((~np.isnan(self._scores)).sum())

    @property
    def n_skipped(self) -> int:
        return len(self._scores) - self.n_items - len(self._pending)

    @property
    def cost(self) -> float:
        """The sum of the costs given, those of skipped items too. NaN if none was."""
        return math.fsum(self._costs) if self._costs else math.nan

    @property
    def events(self) -> list[tuple[Any, ...]]:
        """In order: ("record", item, score), and (kind, item) for "draw", "skip", "reopen" and "outage"."""
        return list(self._events)

    def _affordable(self) -> float:
        """How many more items the budget is likely to cover, at the mean cost so far."""
        if self._budget is None or not self.cost > 0:
            return math.inf
        covered = (self._budget - self.cost) * len(self._costs) / self.cost
        return max(math.floor(covered + 1e-9) - len(self._pending), 0)

    def _resolve(self, key: Key, score: float, cost: float | None) -> None:
        if key not in self._pending:
            waiting = (
                f"for item {name_some(self.pending)}" if self._pending else "for no item: draw one first"
            )
            raise InputError(f"Item {key!r} is not pending. The test is waiting {waiting}.")
        if cost is not None and not _is_amount(cost):
            raise InputError(f"The cost of item {key!r} must be a number of 0 or more, not {cost!r}.")
        step = self._pending.pop(key)
        self._scores[step] = score
        if cost is not None:
            self._costs.append(float(cost))
        # A reopened item may lie among the counted ones, where it stands as a skip until it is answered.
        start = self._n_counted
        self._n_counted = min(
            (one for one in self._pending.values() if one >= start), default=len(self._keys)
        )
        if step < self._n_counted:
            self._reason = self._count(start)


def checked_lengths(min_items: int | None, max_items: int | None, usual: tuple[int, int]) -> tuple[int, int]:
    """The fewest and the most items of a test. A `usual` limit makes way for one that is given."""
    fewest = None if min_items is None else checked_count(min_items, "min_items", least=1)
    most = max(usual[1], fewest or 1) if max_items is None else checked_count(max_items, "max_items", least=1)
    if fewest is not None and fewest > most:
        raise InputError(f"min_items ({fewest}) cannot exceed max_items ({most}).")
    return fewest or min(usual[0], most), most


def checked_se(se: float | None) -> float:
    if se is not None and not _is_amount(se):
        raise InputError(f"se must be a positive number, or 0 for a fixed length, not {se!r}.")
    return float(se or 0)


def checked_exposure(share: float | None) -> float:
    if share is not None and not (_is_amount(share) and 0 < share <= 1):
        raise InputError(f"max_exposure is a share above 0 and at most 1, not {share!r}.")
    return float(share or 1)


def checked_margin(margin: float, name: str, *, may_be_zero: bool = False) -> float:
    if not (_is_amount(margin) and margin < 0.5 and (margin > 0 or may_be_zero)):
        least = "from 0" if may_be_zero else "above 0"
        raise InputError(
            f"{name} is a share {least} and below 0.5, such as 0.03 for 3 points, not {margin!r}."
        )
    return float(margin)


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf
