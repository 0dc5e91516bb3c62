"""The loop of a live test: draw an item, ask a free copy of the model's program, save what came of it.

An item without an answer is skipped, unless a rate limit or an outage was the cause.
"""

import contextlib
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from irtbench.errors import InputError, name_some
from irtbench.tool.live.program import NoAnswer, Pool, Program
from irtbench.tool.live.saved_test import Answer, LiveTest, Question, SavedTest, log_exposure

# Items drawn from the oldest unanswered one on, for each copy of the program. Answers count in the order
# drawn, so without this limit the whole benchmark could be run behind one slow item.
_DRAWS_AHEAD = 5
_MOST_TRIES = 8  # of an item, under a rate limit
_LONGEST_WAIT = 3600
_CHANCE_OF_A_STREAK = 1e-5


class Loop:
    """Keeps `parallel` questions under way, each in a thread of its own, until the test is done."""

    def __init__(
        self,
        test: LiveTest,
        pool: Pool,
        say: Callable[[str], None],
        parallel: int,
        max_failures: int,
        exposure_log: Path | None,
    ) -> None:
        self._test = test
        self._pool = pool
        self._say = say
        self._parallel = parallel
        self._exposure_log = exposure_log
        self._failures = _Failures(test.saved, max_failures)
        self._finished: queue.SimpleQueue[Answer | Exception] = queue.SimpleQueue()
        self._rate_limit_ends: dict[str | None, float] = defaultdict(float)  # by model
        self._said: set[str] = set()

    def run(self) -> Iterator[Answer]:
        """Yield each new answer or failure once it is saved. An outage pauses the test, by InputError."""
        self._ask_more()
        while self._pool.busy:
            answer = self._next_answer()
            self._check_protocol(self._pool.give_back(answer.question))
            self._failures.note(answer)
            self._test.record(answer)
            yield answer
            # Before a pause, the items under way are waited for: they may have run for an hour.
            if not self._failures.outage():
                self._ask_more()
        saved = self._test.saved
        nothing_scored = len(saved.skipped) == len(saved.answers)
        if failed := self._failures.outage() or nothing_scored and saved.skipped:
            self._pause(failed)

    def _ask_more(self) -> None:
        pool = self._pool
        while len(pool.busy) < self._parallel:
            question = self._test.next_question(pool.busy, _DRAWS_AHEAD * self._parallel)
            if question is None:
                return
            if not pool.busy:
                # One copy starts before the others, so that a wrong command fails only once.
                pool.idle(question.model).start()
                self._check_protocol(pool.idle(question.model))
            # A draw is saved before it is shown, so that a crash cannot replace it with another.
            self._test.save()
            self._failures.asking(question)
            # A daemon, so that irtbench can exit even if a process outside the program's group has its pipe.
            threading.Thread(target=self._work, args=(pool.take(question), question), daemon=True).start()

    def _work(self, program: Program, question: Question) -> None:
        try:
            self._finished.put(self._answer(program, question))
        except Exception as error:
            self._finished.put(error)

    def _answer(self, program: Program, question: Question) -> Answer:
        """What came of the question, with the cost of all its tries. A rate limit holds back every copy."""
        model, saved, costs = question.model, self._test.saved, []
        for _ in range(_MOST_TRIES):
            time.sleep(max(self._rate_limit_ends[model] - time.monotonic(), 0))
            try:
                program.start()
                if self._exposure_log:
                    log_exposure(self._exposure_log, saved, question)
                fields, wait = program.ask(question, saved.context), None
            except NoAnswer as failure:
                fields = {"correct": None, "problem": str(failure), "cost": failure.cost}
                wait = failure.retry_after
            if fields.get("cost") is not None:
                costs.append(fields["cost"])
            if wait is None or wait > _LONGEST_WAIT:
                break
            self._say(f"      Rate limit: waiting {wait:.0f} s.")
            self._rate_limit_ends[model] = max(self._rate_limit_ends[model], time.monotonic() + wait)
        return Answer.model_validate(question._asdict() | fields | {"cost": sum(costs) if costs else None})

    def _next_answer(self) -> Answer:
        """Wait for whichever question is answered or fails first."""
        while True:
            # Without a timeout, a signal that came just before the wait would be handled only after it.
            with contextlib.suppress(queue.Empty):
                outcome = self._finished.get(timeout=0.2)
                if isinstance(outcome, Exception):
                    raise outcome
                return outcome

    def _check_protocol(self, program: Program) -> None:
        """Refuse a program that obtains its answers otherwise than the saved ones, and say what is new."""
        protocol = dict(program.protocol)
        self._test.saved.add_protocol(protocol)
        facts = {f"{key} {value!r}" for key, value in protocol.items() if value is not None}
        if news := sorted(facts - self._said):
            self._say(f"{program.tool}: {', '.join(news)}.")
            self._said |= facts

    def _pause(self, failed: list[Question]) -> None:
        """Set these failures aside, to be asked on resuming as if for the first time, and stop."""
        saved, last = self._test.saved, failed[-1]
        problem = next(one.problem for one in saved.answers if one.question == last)
        saved.set_aside(failed, outage=True)
        self._test.save()
        whose = f" from {last.model!r}" if last.model else ""
        items = name_some(one.item for one in failed)
        raise InputError(
            f"The test is paused, for lack of an answer{whose} to item {items}. "
            f"The last problem: {problem}. Nothing was scored as wrong. Run the command again to resume."
        )


class _Failures:
    """Tells an outage of the program from items that fail by themselves.

    An outage is a streak of failures with no answer to anything asked after them. It needs `shortest`
    failures, and more where items often fail: its chance at the rate so far is under _CHANCE_OF_A_STREAK.
    """

    def __init__(self, saved: SavedTest, shortest: int) -> None:
        self._saved = saved
        self._shortest = shortest
        # Streaks are in the order of asking. Scattered time-outs all end last, and would look like one.
        self._turn: dict[Question, int] = {}
        self._last_answered: dict[str | None, int] = defaultdict(int)
        # By model: the failures since which nothing that was asked after them has been answered.
        self._recent: dict[str | None, list[Question]] = defaultdict(list)
        # An item that fails again after a pause may be the cause itself, and must not stop the test for ever.
        self._failed_before = {answer.question for answer in saved.retried}

    def asking(self, question: Question) -> None:
        self._turn[question] = len(self._turn) + 1

    def note(self, answer: Answer) -> None:
        model, turn = answer.model, self._turn[answer.question]
        if answer.correct is None:
            self._recent[model].append(answer.question)
        else:
            self._last_answered[model] = max(self._last_answered[model], turn)
            self._recent[model] = [one for one in self._recent[model] if self._turn[one] > turn]

    def outage(self) -> list[Question]:
        """The recent failures of a model that seems to be down, or none."""
        for model, failed in self._recent.items():
            streak = {one for one in failed if self._turn[one] > self._last_answered[model]}
            if (length := len(streak - self._failed_before)) >= self._shortest:
                tries = [one for one in self._saved.tries(model) if not one.outage]
                earlier = [one.correct is None for one in tries if one.question not in failed]
                if (sum(earlier) / max(len(earlier), 1)) ** length < _CHANCE_OF_A_STREAK:
                    return failed
        return []
