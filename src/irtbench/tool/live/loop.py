"""The loop of a live test: draw an item, ask a free copy of the program, save what came of it."""

import contextlib
import queue
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, Self

import pandas as pd

from irtbench.errors import InputError, name_some
from irtbench.tool.live.program import NoAnswer, Program, close_all
from irtbench.tool.live.saved_test import Answer, Event, Question, SavedTest

# Answers count in the order drawn. Without a limit, the whole benchmark could be run behind one slow item.
_LEAD = 5
# Failures in a row are an outage once they are this unlikely at the rate at which items have failed so far.
_CHANCE_OF_A_STREAK = 1e-5
_MOST_WAITS = 8
_LONGEST_WAIT = 3600
_ENDING_SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT")


class Pool:
    """Asks up to `size` questions at once, each of its own copy of a model's program.

    Leaving the `with` block ends them all. Inside it, a scheduler's SIGTERM and a closed terminal's SIGHUP
    raise KeyboardInterrupt as Ctrl-C does, unless they are ignored, as under `nohup`.

    Attributes:
        busy: the questions being asked, and the program that has each.
        context: what a program may need to know of the test, beside the question.
        on_showing: told each question before its program sees it.
    """

    def __init__(
        self, make_program: Callable[[str | None], Program], size: int, say: Callable[[str], None]
    ) -> None:
        self.size = size
        self.busy: dict[Question, Program] = {}
        self.context: dict[str, Any] = {}
        self.on_showing: Callable[[Question], None] = lambda question: None
        self._make_program = make_program
        self.say = say
        self._idle: dict[str | None, list[Program]] = defaultdict(list)
        self._limited_until: dict[str | None, float] = defaultdict(float)
        self._finished: queue.SimpleQueue[Answer | Exception] = queue.SimpleQueue()

    def free(self, model: str | None) -> Program:
        """The copy that will get the model's next question."""
        if not self._idle[model]:
            self._idle[model].append(self._make_program(model))
        return self._idle[model][-1]

    def ask(self, question: Question) -> None:
        """Put the question to a free program, without waiting."""
        program = self.busy[question] = self.free(question.model)
        self._idle[question.model].pop()

        def work() -> None:
            try:
                self._finished.put(self._answer(program, question))
            except Exception as error:
                self._finished.put(error)

        # A daemon, so that irtbench can exit even if a process outside the program's group holds its pipe.
        threading.Thread(target=work, daemon=True).start()

    def _answer(self, program: Program, question: Question) -> Answer:
        costs = []
        for _ in range(_MOST_WAITS):
            time.sleep(max(self._limited_until[question.model] - time.monotonic(), 0))
            try:
                program.prepare()
                self.on_showing(question)
                fields = program.ask(question, self.context)
                costs.append(fields.get("cost"))
                break
            except NoAnswer as failure:
                fields = {"correct": None, "problem": str(failure)}
                costs.append(failure.cost)
                if failure.retry_after is None or failure.retry_after > _LONGEST_WAIT:
                    break
                self.say(f"      Rate limit: waiting {failure.retry_after:.0f} s.")
                until = time.monotonic() + failure.retry_after
                self._limited_until[question.model] = max(self._limited_until[question.model], until)
        paid = [cost for cost in costs if cost is not None]
        return Answer.model_validate(question._asdict() | fields | {"cost": sum(paid) if paid else None})

    def next_answer(self) -> tuple[Answer, Program]:
        """Wait for whichever question is answered or fails first."""
        answer = None
        while answer is None:
            # Without a timeout, a signal that came just before the wait would be handled only after it.
            with contextlib.suppress(queue.Empty):
                answer = self._finished.get(timeout=0.2)
        if isinstance(answer, Exception):
            raise answer
        program = self.busy.pop(answer.question)
        self._idle[answer.model].append(program)
        return answer, program

    def keep_only(self, models: Collection[str]) -> None:
        """End the idle programs of other models, which may hold a GPU."""
        others = [model for model in self._idle if model not in models]
        close_all([], [program for model in others for program in self._idle.pop(model)])

    def __enter__(self) -> Self:
        numbers = [getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name)]
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        self._handlers = {number: signal.signal(number, signal.default_int_handler) for number in heeded}
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        busy = list(self.busy.values())
        idle = [program for programs in self._idle.values() for program in programs]
        try:
            close_all(*((busy + idle, []) if isinstance(error, KeyboardInterrupt) else (busy, idle)))
        finally:
            for number, handler in self._handlers.items():
                signal.signal(number, handler)


class Replay:
    """A test of `irtbench.sampling`, fed from a saved test: no try that was saved is ever made again.

    Attributes:
        events: all that the test has been told, in order.
        pending: the questions drawn that still need an answer, by the test's own name for each.
    """

    def __init__(self, test: Any, saved: SavedTest, known: Collection[Question], *, can_reopen: bool) -> None:
        self.test = test
        self.events = [Event("known", *question) for question in known]
        self.pending: dict[Any, Question] = {}
        self.draws: list[Question] = []
        self._epochs = Counter(question.item for question in known)
        self._tries: dict[Question, list[Answer]] = defaultdict(list)
        self._failed: dict[Question, Answer] = {}
        for answer in [*(saved.retried if can_reopen else []), *saved.answers]:
            self._tries[answer.question].append(answer)
        self._to_retry = Counter(answer.question for answer in saved.retried if can_reopen)

    @classmethod
    def resume(
        cls, start: Callable[[pd.Series | None], Any], saved: SavedTest, takes_known: bool, can_reopen: bool
    ) -> Self:
        """The test that `start(known)` makes, carried on from the saved one.

        Each draw depends on the answers before it, so the saved events are repeated in their order. If other
        settings or another release draw other items, the saved answers count as known instead, or else are
        used where their items come up.
        """
        scored = {answer.question: answer for answer in saved.answers if answer.correct is not None}

        def knowing(known: list[Question]) -> Any:
            scores = pd.Series({one.item: scored[one].correct for one in known}, dtype=float)
            return cls(start(scores if known else None), saved, known, can_reopen=can_reopen)

        known = [event.question for event in saved.events if event.kind == "known"]
        if saved.events and (takes_known or not known) and scored.keys() >= set(known):
            replay = knowing(known)
            if replay._retrace(saved.events):
                return replay
        # A retried item is not simply known: its first try may have been wrong.
        doubted = {answer.question for answer in saved.retried if not answer.outage}
        return knowing([one for one in scored if takes_known and one.epoch == 1 and one not in doubted])

    def _retrace(self, events: list[Event]) -> bool:
        """Whether the test draws what was drawn, for as long as it draws."""
        has_ended = False
        for event in events:
            question = event.question
            if event.kind == "draw" and not has_ended:
                has_ended = (drawn := self.draw()) is None
                if drawn not in (None, question):
                    return False
            elif event.kind == "reopen":
                self._reopen(question)
            elif event.kind in ("record", "skip") and question in self.pending.values():
                self._take_saved(question)
        self.catch_up()
        return self.test.done or not has_ended

    def has_questions(self) -> bool:
        """Whether anything is left that the saved test cannot answer."""
        self.catch_up()
        while not self.pending and self.draw():
            self.catch_up()
        return bool(self.pending)

    def draw(self) -> Question | None:
        for key in self.test.next_items(1):
            self._epochs[key] += 1
            model, item = key if isinstance(key, tuple) else (None, key)
            question = self.pending[key] = Question(item, self._epochs[key], model)
            self.draws.append(question)
            self.events.append(Event("draw", *question))
            return question
        return None

    def take(self, answer: Answer) -> None:
        question = answer.question
        del self.pending[_key(question)]
        if answer.correct is None:
            self.test.skip(_key(question), answer.cost)
            self._failed[question] = answer
        else:
            self.test.record(_key(question), answer.correct, answer.cost)
        self.events.append(Event("skip" if answer.correct is None else "record", *question))

    def catch_up(self) -> None:
        """Use the saved tries of pending questions, and reopen the failures that are to be asked again."""
        n_events = -1
        while n_events < (n_events := len(self.events)):
            for question in list(self.pending.values()):
                self._take_saved(question)
            for question in list(self._failed):
                self._reopen(question)

    def _take_saved(self, question: Question) -> None:
        if self._tries[question]:
            self.take(self._tries[question].pop(0))

    def _reopen(self, question: Question) -> None:
        if self._to_retry[question] and question in self._failed and _key(question) not in self.pending:
            self._to_retry[question] -= 1
            self.test.reopen(_key(question), outage=self._failed.pop(question).outage)
            self.pending[_key(question)] = question
            self.events.append(Event("reopen", *question))


def _key(question: Question) -> str | tuple[str, str]:
    return question.item if question.model is None else (question.model, question.item)


class Proctor:
    """Gives a test to the programs of a pool, and keeps the saved test up to date.

    An item without an answer is skipped. But a streak of failures, with no answer to anything asked after
    them, points at the program and not at the items. That is an outage: its items are set aside, to be asked
    on resuming as if for the first time, and InputError is raised.

    Args:
        max_failures: the shortest streak that is an outage. Where items often fail, it takes a longer one.
    """

    def __init__(self, replay: Replay, pool: Pool, saved: SavedTest, max_failures: int) -> None:
        self._replay = replay
        self._pool = pool
        self._saved = saved
        self._max_failures = max_failures
        self._said: set[str] = set()
        self._turns: dict[Question, int] = {}  # the order of asking, which time-outs do not end in
        self._last_answered: dict[str | None, int] = defaultdict(int)
        self._suspects: list[Question] = []
        # An item that fails again after a pause may be the cause itself, and must not stop the test for ever.
        self._failed_before = {answer.question for answer in saved.retried}

    def run(self) -> Iterator[Answer]:
        """Run the test to its end, and yield each new outcome once it is saved."""
        self._ask_more()
        while self._pool.busy:
            answer, program = self._pool.next_answer()
            self._agree(program)
            self._saved.answers.append(answer)
            self._note_failure(answer)
            self._replay.take(answer)
            self._save()
            yield answer
            # Before a pause, the items under way are waited for: they may have run for an hour.
            if not self._outage():
                self._ask_more()
        if outage := self._outage():
            raise self._pause(outage)
        if self._saved.answers and len(self._saved.skipped) == len(self._saved.answers):
            raise self._pause(self._saved.skipped)

    def _ask_more(self) -> None:
        while len(self._pool.busy) < self._pool.size and (question := self._next_question()):
            if not self._pool.busy:
                # One copy loads before the others, so that a wrong command fails once.
                self._pool.free(question.model).prepare()
                self._agree(self._pool.free(question.model))
            # A draw is saved before it is shown, so that a crash cannot replace it with another.
            self._save()
            self._turns[question] = len(self._turns) + 1
            self._pool.ask(question)

    def _next_question(self) -> Question | None:
        replay = self._replay
        while True:
            replay.catch_up()
            if waiting := [one for one in replay.pending.values() if one not in self._pool.busy]:
                return waiting[0]
            recent = replay.draws[1 - _LEAD * self._pool.size :]
            if not set(replay.pending.values()) <= set(recent) or replay.draw() is None:
                return None

    def _note_failure(self, answer: Answer) -> None:
        turn = self._turns[answer.question]
        if answer.correct is None:
            self._suspects.append(answer.question)
        else:
            self._last_answered[answer.model] = max(self._last_answered[answer.model], turn)
            self._suspects = [
                one for one in self._suspects if one.model != answer.model or self._turns[one] > turn
            ]

    def _outage(self) -> list[Question]:
        """The failures of a model that seems to be down."""
        for model in {question.model for question in self._suspects}:
            failed = [one for one in self._suspects if one.model == model]
            streak = [one for one in failed if self._turns[one] > self._last_answered[model]]
            length = len(set(streak) - self._failed_before)
            if length >= self._max_failures:
                tries = [*self._saved.answers, *self._saved.retried]
                earlier = [one for one in tries if one.model == model and not one.outage]
                outcomes = [one.correct is None for one in earlier if one.question not in failed]
                if (sum(outcomes) / max(len(outcomes), 1)) ** length < _CHANCE_OF_A_STREAK:
                    return failed
        return []

    def _agree(self, program: Program) -> None:
        protocol = dict(program.protocol)
        self._saved.agree(protocol)
        facts = {f"{key} {value!r}" for key, value in protocol.items() if value is not None}
        if news := sorted(facts - self._said):
            self._pool.say(f"{program.tool}: {', '.join(news)}.")
            self._said |= facts

    def _save(self) -> None:
        self._saved.events = self._replay.events
        self._saved.result = None
        self._saved.write()

    def _pause(self, failed: list[Question]) -> InputError:
        problem = next(one.problem for one in self._saved.answers if one.question == failed[-1])
        self._saved.retry(failed, outage=True)
        self._save()
        whose = f" from {failed[-1].model!r}" if failed[-1].model else ""
        items = name_some(one.item for one in failed)
        return InputError(
            f"The test is paused, for lack of an answer{whose} to item {items}. "
            f"The last problem: {problem}. Nothing was scored as wrong. Run the command again to resume."
        )
