"""What every log reader returns: one run of one model on one task, as a long table of trials."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from irtbench.errors import InputError
from irtbench.tool.readers.cells import label
from irtbench.tool.readers.choices import USUAL_METRICS

# A date and time as it is written in a file's name.
STAMP = r"\d{4}-\d\d-\d\dT\d\d[-:_]\d\d[-:_]\d\d(?:\.\d+)?"
# Each setting as text. One that is absent has its default, and one that is None was not logged.
Settings = Mapping[str, str | None]


class Trial(NamedTuple):
    """One try at one item.

    Attributes:
        scores: by metric, as logged. A trial that lacks the metric that is read has failed.
        filter: lm-eval's answer filter, or HELM's split.
        fault: what went wrong, if anything. With a score beside it, the benchmark still counts the trial.
        answers: by metric, the option chosen or the answer extracted.
    """

    item: str
    scores: Mapping[str, Any]
    epoch: int = 1
    filter: str = "none"
    fault: str = ""
    answers: Mapping[str, str | None] = {}
    place: str = ""


class Question(NamedTuple):
    """`fingerprint` changes when the question does. If it is of the start only, `whole` is of all of it."""

    fingerprint: str | None = None
    whole: str | None = None
    text: str | None = None
    options: tuple[str, ...] | None = None
    key: str | None = None


class Suite(NamedTuple):
    """A group of tasks with a score of its own. `shares` weights them: by their sizes if `pooled`."""

    name: str
    shares: Mapping[str, float]
    pooled: bool
    score: float
    stderr: float | None = None


@dataclass(kw_only=True)
class Total:
    """What a log says of one metric: its own figure, and how it came by it.

    Attributes:
        aggregate: the name of the rule that gave `score`, if that is not a mean.
        reducer, reduced: the rule for an item's epochs, if that is not their mean, and each item's result.
        weights: by item, where they are not equal.
        subtasks: by item, where the score is the plain mean of the subtasks' scores.
        clusters: by item, where `stderr` is clustered.
    """

    score: float | None = None
    stderr: float | None = None
    higher_is_better: bool = True
    aggregate: str = ""
    reducer: str = ""
    reduced: Mapping[str, float] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    subtasks: Mapping[str, str] = field(default_factory=dict)
    clusters: Mapping[str, str] = field(default_factory=dict)
    suite: Suite | None = None


@dataclass(eq=False)
class Run:
    """One log's account of one model on one task.

    Attributes:
        source: the tool. Tools number their items differently, so a bank records it.
        stamp: sorts the reruns of a model by time.
        totals: by metric and filter.
        groups: the names of the groups of tasks that hold this one.
        planned: how many items the run was meant to have, and `planned_ids` which, if the log says.
        size: how many items the whole task has.
        unfinished: why the run did not come to its end, as in "has status 'error'".
        shuffled: whether the ids may be positions after a shuffle.
        sampled: whether irtbench drew the items, with unequal probabilities.
        named_by_path: whether the log names no model, so that another model's log may have the same name.
        variant, settings: what makes two runs of one name different systems: the checkpoint, and all else.
    """

    source: str
    path: Path
    model: str
    task: str
    trials: list[Trial]
    stamp: str = ""
    totals: dict[tuple[str, str], Total] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)
    usual_metrics: Sequence[str] = USUAL_METRICS
    usual_filters: Sequence[str] = ("strict-match", "test")
    groups: Sequence[str] = ()
    planned: int | None = None
    planned_ids: Sequence[str] = ()
    size: int | None = None
    unfinished: str = ""
    shuffled: bool = False
    sampled: bool = False
    named_by_path: bool = False
    shots: int | None = None
    variant: Settings = field(default_factory=dict)
    settings: Settings | None = None
    chat_template: bool | None = None
    stop_tokens: Any = None

    def __post_init__(self) -> None:
        self.model = label(self.model)
        if nameless := next((trial for trial in self.trials if not trial.item), None):
            raise InputError(f"{self.place(nameless)} has a result that names no item. Repair or remove it.")

    @property
    def has_scores(self) -> bool:
        return any(trial.scores for trial in self.trials)

    @property
    def fault(self) -> str:
        return self.unfinished or ("" if self.has_scores else "has no scores")

    @property
    def items(self) -> set[str]:
        return {trial.item for trial in self.trials}.union(self.planned_ids)

    def place(self, trial: Trial) -> str:
        return f"{self.path}, {trial.place}" if trial.place else str(self.path)

    def add_total(self, metric: str, score: float | None) -> None:
        self.totals[metric, "none"] = Total(score=score)

    def is_named(self, text: str) -> bool:
        return text in self.stamp or text in self.path.name


def numbered(trials: Iterable[Trial]) -> list[Trial]:
    """The trials, with each item's first as epoch 1, its second as epoch 2, and so on."""
    epochs: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    return [trial._replace(epoch=next(epochs[trial.item])) for trial in trials]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
