"""The loop of a live test: draw an item, ask a free copy of the model's program, save what came of it.

An item without an answer is skipped, unless a rate limit or an outage was the cause.
"""

import contextlib
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from irtbench.errors import InputError, name_some
from irtbench.tool.live.program import NoAnswer, Pool, Program
from irtbench.tool.live.saved_test import Answer, LiveTest, Question, log_exposure

# Items drawn from the oldest unanswered one on, for each copy of the program. Answers count in the order
# drawn, so without this limit the whole benchmark could be run behind one slow item.
_DRAWS_AHEAD = 5
_MOST_TRIES = 8  # of an item, under a rate limit
_LONGEST_WAIT = 3600
_CHANCE_OF_A_STREAK = 1e-5


@dataclass
class Loop:
    """Keeps `parallel` questions under way, each in a thread of its own, until the test is done."""

    test: LiveTest
    pool: Pool
    say: Callable[[str], None]
    parallel: int
    max_failures: int
    exposure_log: Path | None

    def __post_init__(self) -> None:
        self._finished: queue.SimpleQueue[Answer | Exception] = queue.SimpleQueue()
        self._said: set[str] = set()
        # Each of these is by model.
        self._rate_limit_ends: dict[str | None, float] = defaultdict(float)
        self._last_answered: dict[str | None, int] = defaultdict(int)
        self._recent_failures: dict[str | None, list[Question]] = defaultdict(list)

    def run(self) -> Iterator[Answer]:
        """Yield each new answer or failure once it is saved. An outage pauses the test, by InputError."""
        self._ask_more()
        while self.pool.busy:
            answer = self._next_answer()
            self._check_protocol(self.pool.give_back(answer.question))
            self.test.record(answer)
            yield answer
            self._update_failures(answer)
            # Before a pause, the items under way are waited for: they may have run for an hour.
            if not self._outage():
                self._ask_more()
        saved = self.test.saved
        nothing_scored = len(saved.skipped) == len(saved.answers)
        if failed := self._outage() or nothing_scored and saved.skipped:
            self._pause(failed)

    def _ask_more(self) -> None:
        pool, ahead = self.pool, _DRAWS_AHEAD * self.parallel
        while len(pool.busy) < self.parallel and (question := self.test.next_question(pool.busy, ahead)):
            if not pool.busy:
                # One copy starts before the others, so that a wrong command fails only once.
                pool.idle(question.model).start()
                self._check_protocol(pool.idle(question.model))
            # A draw is saved before it is shown, so that a crash cannot replace it with another.
            self.test.save()
            # A daemon, so that irtbench can exit even if a process outside the program's group has its pipe.
            threading.Thread(target=self._work, args=(pool.take(question), question), daemon=True).start()

    def _work(self, program: Program, question: Question) -> None:
        try:
            self._finished.put(self._answer(program, question))
        except Exception as error:
            self._finished.put(error)

    def _answer(self, program: Program, question: Question) -> Answer:
        """What came of the question, with the cost of all its tries. A rate limit holds back every copy."""
        model, costs = question.model, []
        for _ in range(_MOST_TRIES):
            time.sleep(max(self._rate_limit_ends[model] - time.monotonic(), 0))
            try:
                program.start()
                if self.exposure_log:
                    log_exposure(self.exposure_log, self.test.saved, question)
                fields, wait = program.ask(question, self.test.saved.context), None
            except NoAnswer as failure:
                fields = {"correct": None, "problem": str(failure), "cost": failure.cost}
                wait = failure.retry_after
            if fields.get("cost") is not None:
                costs.append(fields["cost"])
            if wait is None or wait > _LONGEST_WAIT:
                break
            self.say(f"      Rate limit: waiting {wait:.0f} s.")
            self._rate_limit_ends[model] = max(self._rate_limit_ends[model], time.monotonic() + wait)
        return Answer.model_validate(question._asdict() | fields | {"cost": sum(costs) if costs else None})

    def _next_answer(self) -> Answer:
        """Wait for whichever question is answered or fails first."""
        while True:
            # Without a timeout, a signal that came just before the wait would be handled only after it.
            with contextlib.suppress(queue.Empty):
                if isinstance(outcome := self._finished.get(timeout=0.2), Exception):
                    raise outcome
                return outcome

    def _check_protocol(self, program: Program) -> None:
        """Refuse a program that obtains its answers otherwise than the saved ones, and say what is new."""
        self.test.saved.add_protocol(program.protocol)
        facts = {f"{key} {value!r}" for key, value in program.protocol.items() if value is not None}
        if news := sorted(facts - self._said):
            self.say(f"{program.tool}: {', '.join(news)}.")
            self._said |= facts

    def _update_failures(self, answer: Answer) -> None:
        """A failure stays recent until a question that was drawn after it is answered."""
        model, turn = answer.model, self.test.turn[answer.question]
        if answer.correct is None:
            self._recent_failures[model].append(answer.question)
        else:
            self._last_answered[model] = max(self._last_answered[model], turn)
            self._recent_failures[model] = [
                one for one in self._recent_failures[model] if self.test.turn[one] > turn
            ]

    def _outage(self) -> list[Question]:
        """The recent failures of a model that seems to be down, or none.

        An outage is a streak of `max_failures` or more that is unlikely at the rate of failures so far. It is
        counted in the order of drawing: scattered time-outs all end last, and would look like one.
        """
        saved = self.test.saved
        for model, failed in self._recent_failures.items():
            streak = {one for one in failed if self.test.turn[one] > self._last_answered[model]}
            # An item that fails again after a pause may be the cause, and must not stop the test for ever.
            length = len(streak - {one.question for one in saved.retried})
            if length >= self.max_failures:
                tries = [one for one in saved.tries(model) if not one.outage and one.question not in failed]
                rate = sum(one.correct is None for one in tries) / max(len(tries), 1)
                if rate**length < _CHANCE_OF_A_STREAK:
                    return failed
        return []

    def _pause(self, failed: list[Question]) -> None:
        """Set these failures aside, to be asked on resuming as if for the first time, and stop."""
        saved, last = self.test.saved, failed[-1]
        problem = next(one.problem for one in saved.answers if one.question == last)
        saved.set_aside(failed, outage=True)
        self.test.save()
        whose = f" from {last.model!r}" if last.model else ""
        items = name_some(one.item for one in failed)
        raise InputError(
            f"The test is paused, for lack of an answer{whose} to item {items}. "
            f"The last problem: {problem}. Nothing was scored as wrong. Run the command again to resume."
        )
