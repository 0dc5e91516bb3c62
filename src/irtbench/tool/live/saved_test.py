"""How a live test is saved and resumed.

In order: the file's content; which file a command opens; how a test carries on from it; the exposure log.
"""

import json
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import pandas as pd
from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer, ValidationError

from irtbench.ability.adaptive import PublishedTest
from irtbench.errors import InputError, counted, warn
from irtbench.files import write_text
from irtbench.sampling.sampled_test import AccuracyTest

FORMAT = "irtbench-test"
VERSION = 3
_EXPOSURE = {"format": "irtbench-exposure", "version": 1}
_START_AGAIN = "For a new measurement, choose another --out."
_USUAL_MARGIN = 0.03  # `AccuracyTest`'s default

Settings = dict[str, Any]  # the arguments of a test's class


# The file's content


class Question(NamedTuple):
    """One asking of an item. Only a race names the `model`."""

    item: str
    epoch: int = 1
    model: str | None = None

    @property
    def key(self) -> str | tuple[str, str]:
        """The test's own name for it."""
        return self.item if self.model is None else (self.model, self.item)


class Event(NamedTuple):
    """Something that the test did or was told, and the question that it concerned."""

    kind: Literal["known", "draw", "record", "skip", "reopen"]
    item: str
    epoch: int = 1
    model: str | None = None

    @property
    def question(self) -> Question:
        return Question(*self[1:])

    def without_defaults(self) -> tuple:
        return self[:2] if self[2:] == (1, None) else self[:]


def _checked_score(score: Any) -> Any:
    if score is not None and not (isinstance(score, int | float) and 0 <= score <= 1):
        raise ValueError("it must be true, false or null, or a number from 0 to 1")
    return bool(score) if score in (0, 1) else score


class Answer(BaseModel, extra="allow"):
    """What came of one try. `correct` is None for a failure, which has a `problem`."""

    item: str
    correct: Annotated[bool | float | None, BeforeValidator(_checked_score)]
    epoch: int = Field(default=1, ge=1)
    model: str | None = None
    cost: float | None = Field(default=None, ge=0)
    problem: str | None = None
    outage: bool = False
    prompt_hash: str | None = None
    other_filters: dict[str, float] = {}

    @property
    def question(self) -> Question:
        return Question(self.item, self.epoch, self.model)


class SavedTest(BaseModel):
    """A model's answers so far, and what it takes to know that further answers belong with them.

    It is one JSON file, replaced whole after every draw and every answer.

    Attributes:
        command: a fingerprint, since a command line may hold an API key.
        protocol: how the answers were obtained: the task, shots, metric and so on.
        result: what was printed when the test finished. None while it is unfinished.
        answers: the latest try at each question, in the order received.
        retried: the failures that were set aside, so that their items were, or will be, asked again.
        events: the order in which the test drew its items and took their answers.
    """

    format: str
    version: int = Field(ge=1)
    model: str
    command: str
    bank: dict[str, Any]
    protocol: dict[str, Any]
    settings: Settings
    higher_is_better: bool = True
    weights: dict[str, float] | None = None
    result: list[dict[str, Any]] | None = None
    answers: list[Answer]
    retried: list[Answer] = []
    events: list[Annotated[Event, PlainSerializer(Event.without_defaults)]] = []
    path: Path = Field(default=Path(), exclude=True)
    _on_disk: bytes | None = None

    @classmethod
    def blank(cls, model: str, command: str, bank: dict[str, Any]) -> Self:
        empty: dict[str, Any] = {"protocol": {}, "settings": {}, "answers": []}
        return cls(format=FORMAT, version=VERSION, model=model, command=command, bank=bank, **empty)

    @property
    def log_dir(self) -> Path:
        return self.path.with_name(f"{self.path.stem}-logs")

    @property
    def context(self) -> dict[str, Any]:
        """What a program may need to know of the test, beside the question."""
        return {
            "epochs": self.settings.get("epochs", 1),
            "log_dir": str(self.log_dir.resolve()),
            "test": f"{self.command}-{self.settings['seed']}",
        }

    @property
    def skipped(self) -> list[Question]:
        return [answer.question for answer in self.answers if answer.correct is None]

    @property
    def is_finished(self) -> bool | None:
        """None if the file cannot tell: an ability test of version 1 does not say why it ended."""
        if self.version == VERSION:
            return self.result is not None
        if self.events:
            drawn = {event.item for event in self.events if event.kind == "draw"}
            return drawn <= {answer.item for answer in self.answers}
        n_scored = len(self.answers) - len(self.skipped)
        most = self.settings.get("max_items") or 0
        fewest = (self.settings.get("min_items") or 0) if self.settings.get("se") else most
        # Most of those tests reached their precision as soon as they were allowed to stop.
        return True if n_scored in (fewest, most) else False if n_scored < fewest else None

    def tries(self, model: str | None = None) -> list[Answer]:
        """Every try, or one model's in a race."""
        return [one for one in (*self.answers, *self.retried) if model in (None, one.model)]

    def cost(self, model: str | None = None) -> float:
        """The sum over `tries`. NaN if no reply had a cost."""
        costs = [one.cost for one in self.tries(model) if one.cost is not None]
        return math.fsum(costs) if costs else math.nan

    def add_protocol(self, protocol: dict[str, Any]) -> None:
        """Record how answers are obtained, unless the saved ones were obtained otherwise."""
        for key, value in protocol.items():
            if self.answers and self.protocol.get(key, value) != value:
                raise InputError(
                    f"The answers in {self.path} were obtained with {key} {self.protocol[key]!r}, "
                    f"and not {value!r}. {_START_AGAIN}"
                )
        self.protocol |= protocol

    def set_aside(self, questions: Collection[Question], *, outage: bool = False) -> None:
        """Move these failures to `retried`, so that their items are asked again."""
        failures = [answer for answer in self.answers if answer.question in questions]
        self.retried += [answer.model_copy(update={"outage": outage}) for answer in failures]
        self.answers = [answer for answer in self.answers if answer.question not in questions]

    def write(self) -> None:
        """Replace the file, unless it is no longer what we last read or wrote."""
        if _read(self.path) != self._on_disk:
            raise InputError(
                f"{self.path} was changed during the test, perhaps by a second irtbench. "
                "Give each test its own --out."
            )
        self.version = VERSION
        text = self.model_dump_json(exclude_defaults=True, indent=1) + "\n"
        write_text(self.path, text)
        self._on_disk = text.encode()


# Which file a command opens


def open_test(
    out: Path | None, new: SavedTest, stem: str, seed: int | None, *, named: bool, reopen: bool
) -> tuple[SavedTest, Path | None]:
    """The saved test to carry on, or else `new`; and the path of an earlier test that was passed over.

    Without `out`, the tests of one command are STEM.json, STEM-2.json and so on. Only the last can be
    resumed, and only if it is unfinished (or has skipped items to `reopen`) and has no other seed.

    Args:
        stem: `cat-` or `race-`, and a hash of the command and the benchmark.
        named: whether the user gave the model's name, which vouches for a changed command.
    """
    path, following = (out, out) if out else _last_and_next(stem)
    new.path, new._on_disk = path, _read(path)
    if new._on_disk is None:
        return new, None
    old = _parse(new._on_disk, path)
    same_seed = seed in (None, old.settings.get("seed"))
    if not old.answers:
        # Nothing was scored, so a repaired command may go on with the same draws.
        if same_seed and old.bank == new.bank and old.version == VERSION:
            new.settings, new.events, new.retried = old.settings, old.events, old.retried
        return new, None
    has_more_to_ask = old.is_finished is False or reopen and old.skipped
    if not out and not (same_seed and has_more_to_ask):
        new.path, new._on_disk = following, None
        return new, path

    if old.bank != new.bank:
        other = old.bank.get("name") or "a list of ids"
        raise InputError(f"{path} is a test on another bank ({other}). {_START_AGAIN}")
    if old.model != new.model if named else old.command != new.command:
        raise InputError(
            f"{path} is a test under another command or name. {_START_AGAIN} If this is the same model, "
            'give --name with the file\'s "model".'
        )
    if not same_seed:
        raise InputError(
            f"{path} was drawn with seed {old.settings.get('seed')}. To carry it on, leave out --seed. "
            f"{_START_AGAIN}"
        )
    old.command = new.command
    return old, None


def _last_and_next(stem: str) -> tuple[Path, Path]:
    numbers = (re.fullmatch(rf"{stem}-([0-9]+)", path.stem) for path in Path().glob(f"{stem}-*.json"))
    last = max((int(found[1]) for found in numbers if found), default=1)
    return Path(f"{stem}-{last}.json" if last > 1 else f"{stem}.json"), Path(f"{stem}-{last + 1}.json")


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


class _Limits(BaseModel, strict=True):
    """The saved settings that are read back."""

    seed: int = Field(0, ge=0)
    min_items: int | None = None
    max_items: int | None = None
    margin: float | None = None
    se: float | None = None


def _parse(content: bytes, path: Path) -> SavedTest:
    remedy = "Repair it, or choose another --out."
    try:
        fields = json.loads(content)
        # Refuses NaN and unpaired surrogates, which could be read but never written back.
        json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved test, or is a damaged one. {remedy}")
    if isinstance(version := fields.get("version"), int) and version > VERSION:
        raise InputError(f"{path} is a saved test of version {version}. Upgrade irtbench to open it.")
    try:
        saved = SavedTest.model_validate(fields)
        _Limits.model_validate(saved.settings)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {_first_fault(error)}. {remedy}") from None
    if len({answer.question for answer in saved.answers}) < len(saved.answers):
        raise InputError(f"{path} is damaged: each answer needs an item of its own. {remedy}")
    if saved.version < VERSION:
        # Version 2 kept only the events of a failure that was asked again, or that paused the test.
        saved.retried = [Answer(item=one.item, correct=None) for one in saved.events if one.kind == "reopen"]
        paused = {one.item for one in saved.events if one.kind == "skip"} - {
            one.item for one in saved.answers
        }
        saved.retried += [Answer(item=item, correct=None, outage=True) for item in sorted(paused)]
    saved.path, saved._on_disk = path, content
    return saved


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    parts = [f"entry {part + 1}" if isinstance(part, int) else repr(part) for part in fault["loc"]]
    place = " of ".join(reversed(parts))
    if fault["type"] == "missing":
        return f"{place} is missing"
    reason = fault["msg"].removeprefix("Value error, ").lower()
    return f"{place} cannot be {json.dumps(fault['input'])[:60]} ({reason})"


# How a test carries on from it


def resume(
    saved: SavedTest, start: Callable[[Settings], Any], goal: Settings, *, retry_skipped: bool
) -> "LiveTest":
    """The test that `start(goal)` makes, carried on from the saved one, which may be blank.

    A finished test is refused unless this one asks something new: it would pass for a new measurement.
    """
    fresh = start(goal)
    if isinstance(fresh, PublishedTest) and any(isinstance(one.correct, float) for one in saved.answers):
        raise InputError(f"{saved.path} has partial credit, which a preset cannot take.")
    retried = saved.skipped if retry_skipped else []
    saved.set_aside(retried)
    live_test = _carry_on(saved, start, goal, takes_known=isinstance(fresh, AccuracyTest))
    if saved.answers and not retried and saved.is_finished is not False:
        is_new_goal = fresh.settings != saved.settings if saved.version == VERSION else _is_more(goal, saved)
        if not is_new_goal or live_test.next_question() is None:
            raise InputError(
                f"{saved.path} is a finished test, with nothing left to ask, and the model may have changed "
                f"since. {_START_AGAIN} To carry it on, ask for more, as with a tighter --margin."
            )
    saved.settings = live_test.test.settings
    return live_test


def _carry_on(
    saved: SavedTest, start: Callable[[Settings], Any], goal: Settings, *, takes_known: bool
) -> "LiveTest":
    """Repeat the saved events in their order, since each draw depends on the answers before it.

    Under other settings or another release, other items may be drawn. The saved answers then count as known
    beforehand or, in a test that takes no known answers, are used when their items come up.
    """
    scored = {answer.question: answer for answer in saved.answers if answer.correct is not None}

    def knowing(known: list[Question]) -> LiveTest:
        settings = dict(goal)
        if known:
            settings["known"] = pd.Series({one.item: scored[one].correct for one in known}, dtype=float)
        if known and "budget" in goal:
            settings["budget"] -= sum(scored[one].cost or 0 for one in known)
            if settings["budget"] <= 0:
                raise InputError(f"The answers in {saved.path} have used the --budget: raise it.")
        return LiveTest(start(settings), saved, known)

    known = [event.question for event in saved.events if event.kind == "known"]
    if saved.events and (takes_known or not known) and scored.keys() >= set(known):
        live_test = knowing(known)
        if live_test.retrace():
            return live_test
    # A retried item is not simply known: its first try may have been wrong.
    doubted = {answer.question for answer in saved.retried if not answer.outage}
    return knowing([one for one in scored if takes_known and one.epoch == 1 and one not in doubted])


def _is_more(goal: Settings, saved: SavedTest) -> bool:
    """Whether the goal asks for more than a test of version 1 or 2 did, whose settings were other ones."""
    then = saved.settings
    if saved.is_finished is None or goal.keys() & {"within", "epochs"}:
        return True
    if "margin" in then and not goal.keys() & {"se", "preset"}:
        goal = {"margin": _USUAL_MARGIN} | goal
    tighter = any(goal[key] < (then.get(key, math.inf) or 0) for key in goal.keys() & {"margin", "se"})
    length = max(then.get("max_items") or 0, len(saved.answers))
    longer = max(goal.get("max_items", 0), goal.get("min_items", 0)) > length
    return tighter or longer or goal.get("preset", then.get("preset")) != then.get("preset")


class LiveTest:
    """A `ShortTest` joined to its saved test: new answers are saved, and no saved try is ever made again.

    Attributes:
        turn: each question's place in the order of drawing, from 1.
    """

    def __init__(self, test: Any, saved: SavedTest, known: Collection[Question]) -> None:
        self.test = test
        self.saved = saved
        self.turn: dict[Question, int] = {}
        self._events = [Event("known", *question) for question in known]
        self._times_drawn = Counter(question.key for question in known)
        self._pending: dict[Any, Question] = {}  # by key
        # The saved tries that the test has not been told. A preset's test cannot retry a failed item.
        self._untold = {answer.question: answer for answer in saved.answers}
        self._untold_retried: dict[Question, list[Answer]] = defaultdict(list)
        for failure in [] if isinstance(test, PublishedTest) else saved.retried:
            self._untold_retried[failure.question].append(failure)
        self._to_reopen: dict[Question, Answer] = {}

    def next_question(self, under_way: Collection[Question] = (), ahead: float = math.inf) -> Question | None:
        """A question that has no saved answer and is not `under_way`, or None if there is none for now.

        At most `ahead` items are drawn from the oldest unanswered one on.
        """
        while True:
            self._catch_up()
            if waiting := [one for one in self._pending.values() if one not in under_way]:
                return waiting[0]
            if any(len(self.turn) - self.turn[one] + 1 >= ahead for one in self._pending.values()):
                return None
            if self._draw() is None:
                return None

    def record(self, answer: Answer) -> None:
        """Take a new answer or failure, and save it even if the test is interrupted over it."""
        self.saved.answers.append(answer)
        try:
            self._tell(answer)
        finally:
            self.save()
        if answer.correct is not None and math.isnan(self.saved.cost()):  # A crash has no cost to report.
            self.test.check_costs()

    def save(self) -> None:
        self.saved.events, self.saved.result = self._events, None
        self.saved.write()

    def retrace(self) -> bool:
        """Repeat the saved events. False if the test draws other items than it did, or in another order."""
        has_stopped = False  # as under a wider margin
        for event in self.saved.events:
            question = event.question
            if event.kind == "draw" and not has_stopped:
                has_stopped = (drawn := self._draw()) is None
                if drawn not in (None, question):
                    return False
            elif event.kind == "reopen":
                self._reopen(question)
            elif event.kind in ("record", "skip") and question in self._pending.values():
                self._tell_saved(question)
        self._catch_up()
        return self.test.done or not has_stopped

    def _draw(self) -> Question | None:
        for key in self.test.next_items(1):
            self._times_drawn[key] += 1
            model, item = key if isinstance(key, tuple) else (None, key)
            question = self._pending[key] = Question(item, self._times_drawn[key], model)
            self.turn[question] = len(self.turn) + 1
            self._events.append(Event("draw", *question))
            return question
        return None

    def _tell(self, answer: Answer) -> None:
        question = self._pending.pop(answer.question.key)
        if answer.correct is None:
            self.test.skip(question.key, answer.cost)
        else:
            self.test.record(question.key, answer.correct, answer.cost)
        self._events.append(Event("skip" if answer.correct is None else "record", *question))

    def _tell_saved(self, question: Question) -> None:
        """Tell the test the question's next saved try: first those that were set aside, then the last."""
        if failures := self._untold_retried[question]:
            self._to_reopen[question] = failures.pop(0)
            self._tell(self._to_reopen[question])
        elif question in self._untold:
            self._tell(self._untold.pop(question))

    def _reopen(self, question: Question) -> None:
        if question in self._to_reopen and question.key not in self._pending:
            self.test.reopen(question.key, outage=self._to_reopen.pop(question).outage)
            self._pending[question.key] = question
            self._events.append(Event("reopen", *question))

    def _catch_up(self) -> None:
        """Use saved tries for the pending questions, and reopen what was set aside, until nothing changes."""
        n_events = None
        while n_events != len(self._events):
            n_events = len(self._events)
            for question in list(self._pending.values()):
                self._tell_saved(question)
            for question in list(self._to_reopen):
                self._reopen(question)


# The exposure log: which model was shown which item, one JSON line each. Tests may share a log.


def check_exposure_log(path: Path) -> None:
    """Refuse a file that is something else, and warn of damaged lines, which are left as they are."""
    content = _read(path) or b""
    if content and b"irtbench-exposure" not in content[:100]:
        raise InputError(f"{path} exists and is not an exposure log: choose another --exposure-log.")
    if damaged := [number for number, line in enumerate(content.split(b"\n"), 1) if not _is_entry(line)]:
        warn(f"{path} has {counted(len(damaged), 'damaged line')}, first at line {damaged[0]}.")


def _is_entry(line: bytes) -> bool:
    try:
        return not line.strip() or {*_EXPOSURE, "time", "model", "bank", "item"} <= json.loads(line).keys()
    except (ValueError, AttributeError, RecursionError):
        return False


def log_exposure(path: Path, saved: SavedTest, question: Question) -> None:
    time = datetime.now(UTC).isoformat(timespec="seconds")
    shown = {"model": question.model or saved.model, "bank": saved.bank["name"], "item": question.item}
    line = json.dumps({**_EXPOSURE, "time": time, **shown}).encode() + b"\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("a+b") as file:
            if file.tell():  # A kill may have cut the last line short.
                file.seek(-1, os.SEEK_END)
                line = line if file.read(1) == b"\n" else b"\n" + line
            # A single write in append mode, so that lines of simultaneous tests do not mix.
            file.write(line)
    except OSError as error:  # A full disk names no file.
        raise OSError(error.errno, error.strerror, str(path)) from None
