"""What a live test keeps on disk: the saved test, and the exposure log."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, ValidationError

from irtbench.errors import InputError, counted, warn
from irtbench.files import write_text

FORMAT = "irtbench-test"
VERSION = 3
_EXPOSURE = {"format": "irtbench-exposure", "version": 1}
START_AGAIN = "For a new measurement, choose another --out."


class Question(NamedTuple):
    """One asking of an item. Only a race names the `model`."""

    item: str
    epoch: int = 1
    model: str | None = None


class Event(NamedTuple):
    kind: Literal["known", "draw", "record", "skip", "reopen"]
    item: str
    epoch: int = 1
    model: str | None = None

    @property
    def question(self) -> Question:
        return Question(*self[1:])


def _checked_score(score: Any) -> Any:
    if score is not None and not (isinstance(score, int | float) and 0 <= score <= 1):
        raise ValueError("it must be true, false or null, or a number from 0 to 1")
    return bool(score) if score in (0, 1) else score


class Answer(BaseModel):
    """What came of one try. `correct` is None for a failure, which has a `problem`."""

    model_config = ConfigDict(extra="allow")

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

    @cached_property
    def line(self) -> str:
        return json.dumps(self.model_dump(exclude_defaults=True), ensure_ascii=False)


class SavedTest(BaseModel):
    """A model's answers so far, and what it takes to know that further answers belong with them.

    It is one JSON file, replaced whole after every draw and every answer.

    Attributes:
        command: a fingerprint, since a command line may hold an API key.
        answers: what stands for each question, in the order received.
        retried: the failures whose items were, or are to be, asked again.
        events: the order in which the test drew its items and took their answers.
        result: what was printed when the test finished. None while it is unfinished.
    """

    version: int = Field(ge=1)
    model: str
    command: str
    bank: dict[str, Any]
    protocol: dict[str, Any]
    settings: dict[str, Any]
    higher_is_better: bool = True
    weights: dict[str, float] | None = None
    result: list[dict[str, Any]] | None = None
    answers: list[Answer]
    retried: list[Answer] = []
    events: list[Event] = []
    _path: Path = PrivateAttr()
    _on_disk: bytes | None = PrivateAttr(None)

    @classmethod
    def blank(cls, model: str, command: str, bank: dict[str, Any]) -> Self:
        return cls(
            version=VERSION, model=model, command=command, bank=bank, protocol={}, settings={}, answers=[]
        )

    @property
    def path(self) -> Path:
        return self._path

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

    def cost(self, model: str | None = None) -> float:
        """Of every try, or of one model's in a race. NaN if no reply had a cost."""
        tries = [one for one in (*self.answers, *self.retried) if model in (None, one.model)]
        costs = [one.cost for one in tries if one.cost is not None]
        return math.fsum(costs) if costs else math.nan

    def agree(self, protocol: dict[str, Any]) -> None:
        """Record how answers are obtained, unless the saved ones were obtained otherwise."""
        for key, value in protocol.items():
            if self.answers and self.protocol.get(key, value) != value:
                raise InputError(
                    f"The answers in {self.path} were obtained with {key} {self.protocol[key]!r}, "
                    f"and not {value!r}. {START_AGAIN}"
                )
        self.protocol |= protocol

    def retry(self, questions: Iterable[Question], *, outage: bool = False) -> None:
        """Set these failures aside, so that their items are asked again."""
        again = set(questions)
        failures = [answer for answer in self.answers if answer.question in again]
        self.retried += [answer.model_copy(update={"outage": outage}) for answer in failures]
        self.answers = [answer for answer in self.answers if answer.question not in again]

    def write(self) -> None:
        if _read(self.path) != self._on_disk:
            raise InputError(
                f"{self.path} was changed during the test, perhaps by a second irtbench. "
                "Give each test its own --out."
            )
        self.version = VERSION
        head = self.model_dump(exclude_defaults=True, exclude={"answers", "events"})
        events = [event if event[2:] != (1, None) else event[:2] for event in self.events]
        # This runs twice for each answer, so an answer is turned into its line only once.
        text = '{},\n"answers": [\n{}\n],\n"events": {}}}\n'.format(
            json.dumps({"format": FORMAT} | head, ensure_ascii=False).removesuffix("}"),
            ",\n".join(answer.line for answer in self.answers),
            json.dumps(events, ensure_ascii=False),
        )
        write_text(self.path, text)
        self._on_disk = text.encode()


def open_test(
    out: Path | None, new: SavedTest, stem: str, seed: int | None, *, named: bool, reopen: bool
) -> tuple[SavedTest, Path | None]:
    """The saved test to carry on, or else `new`; and the path of an earlier test that was passed over.

    Without `out`, the tests of one command are STEM.json, STEM-2.json and so on. Only the last can be
    resumed, and only if it is unfinished (or has skipped items to `reopen`) and has no other seed.

    Args:
        named: whether the user gave the model's name, which vouches for a changed command.
    """
    path, following = (out, out) if out else _last_and_next(stem)
    content = _read(path)
    if content is not None:
        old = _parse(content, path)
        old._path, old._on_disk = path, content
        same_seed = seed in (None, old.settings.get("seed"))
        if not old.answers:
            # Nothing was scored, so a repaired command may go on with the same draws.
            if same_seed and old.bank == new.bank and old.version == VERSION:
                new.settings, new.events, new.retried = old.settings, old.events, old.retried
        elif out or same_seed and (old.is_finished is False or reopen and old.skipped):
            _check_same_test(old, new, named=named, same_seed=same_seed)
            return old, None
        else:
            new._path = following
            return new, path
    new._path, new._on_disk = path, content
    return new, None


def _last_and_next(stem: str) -> tuple[Path, Path]:
    numbers = (re.fullmatch(rf"{stem}-([0-9]+)", path.stem) for path in Path().glob(f"{stem}-*.json"))
    last = max((int(found[1]) for found in numbers if found), default=1)
    return Path(f"{stem}-{last}.json" if last > 1 else f"{stem}.json"), Path(f"{stem}-{last + 1}.json")


def _check_same_test(old: SavedTest, new: SavedTest, *, named: bool, same_seed: bool) -> None:
    if old.bank != new.bank:
        other = old.bank.get("name") or "a list of ids"
        raise InputError(f"{old.path} is a test on another bank ({other}). {START_AGAIN}")
    if old.model != new.model if named else old.command != new.command:
        raise InputError(
            f"{old.path} is a test under another command or name. {START_AGAIN} If this is the same model, "
            'give --name with the file\'s "model".'
        )
    if not same_seed:
        raise InputError(
            f"{old.path} was drawn with seed {old.settings.get('seed')}. To carry it on, leave out --seed. "
            f"{START_AGAIN}"
        )
    old.command = new.command


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _parse(content: bytes, path: Path) -> SavedTest:
    remedy = "Repair it, or choose another --out."
    try:
        fields = json.loads(content)
        # Refuses NaN and half characters, which could be read but never written back.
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
        saved.retried = _forgotten_failures(saved)
    return saved


def _forgotten_failures(saved: SavedTest) -> list[Answer]:
    """Version 2 kept only the events of a failure that was asked again, or that paused the test."""
    reopened = [event.item for event in saved.events if event.kind == "reopen"]
    skipped = {event.item for event in saved.events if event.kind == "skip"}
    paused = sorted(skipped - {answer.item for answer in saved.answers})
    return [Answer(item=item, correct=None) for item in reopened] + [
        Answer(item=item, correct=None, outage=True) for item in paused
    ]


class _Limits(BaseModel, strict=True):
    """The saved settings that are read back."""

    seed: int = Field(0, ge=0)
    min_items: int | None = None
    max_items: int | None = None
    margin: float | None = None
    se: float | None = None


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    parts = [f"entry {part + 1}" if isinstance(part, int) else repr(part) for part in fault["loc"]]
    place = " of ".join(reversed(parts))
    if fault["type"] == "missing":
        return f"{place} is missing"
    reason = fault["msg"].removeprefix("Value error, ").lower()
    return f"{place} cannot be {json.dumps(fault['input'])[:60]} ({reason})"


def exposure_log(path: Path, saved: SavedTest) -> Callable[[Question], None]:
    """A function that notes which model was shown which item, one JSON line each. Tests may share a log.

    Refuses a file that is something else, and warns of damaged lines, which it leaves as they are.
    """
    content = _read(path) or b""
    if content and b"irtbench-exposure" not in content[:100]:
        raise InputError(f"{path} exists and is not an exposure log: choose another --exposure-log.")
    if damaged := [number for number, line in enumerate(content.split(b"\n"), 1) if not _is_entry(line)]:
        warn(f"{path} has {counted(len(damaged), 'damaged line')}, first at line {damaged[0]}.")

    def add(question: Question) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        shown = {"model": question.model or saved.model, "bank": saved.bank["name"], "item": question.item}
        line = json.dumps({**_EXPOSURE, "time": time, **shown}).encode() + b"\n"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("a+b") as file:
                if file.tell():
                    file.seek(-1, os.SEEK_END)
                    line = line if file.read(1) == b"\n" else b"\n" + line
                # A single write in append mode, so that lines of simultaneous tests do not mix.
                file.write(line)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None

    return add


def _is_entry(line: bytes) -> bool:
    try:
        return not line.strip() or {*_EXPOSURE, "time", "model", "bank", "item"} <= json.loads(line).keys()
    except (ValueError, AttributeError, RecursionError):
        return False
