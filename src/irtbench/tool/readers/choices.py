"""What the user asked a reader for, and the record of what it chose."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from irtbench.errors import InputError, name_some, warn
from irtbench.responses import as_list
from irtbench.tool.readers.cells import numbers

LAYOUTS = ("wide", "transposed", "long")
RUN_RULES = ("latest", "earliest", "merge", "all")
_EVERY_EPOCH = ("all", "mean")
# Where several metrics are logged, the first of these is read. `acc_norm` leads, as on the leaderboard.
USUAL_METRICS = (
    *("acc_norm", "acc", "mc1", "prompt_level_strict_acc", "final_number_exact_match"),
    *("math_equiv_chain_of_thought", "math_equiv", "exact_match"),
)


@dataclass(kw_only=True)
class Choices:
    """The options of `read_responses`, and what is gathered for `Responses` while reading."""

    task: Sequence[str] = ()
    metric: str | None = None
    filter: str | None = None
    run: str | None = None
    epoch: int | str | None = None
    threshold: float | None = None
    scale: tuple[float, float] | None = None
    layout: str | None = None
    model_column: Sequence[str] = ()
    item_column: Sequence[str] = ()
    details: bool = False
    prefer: Mapping[str, Any] = field(default_factory=dict)
    progress: bool = False
    notes: list[str] = field(default_factory=list)
    incomplete: dict[str, str] = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.task, self.prefer = as_list(self.task), self.prefer or {}
        self.model_column, self.item_column = as_list(self.model_column), as_list(self.item_column)
        if self.layout not in (None, *LAYOUTS):
            raise InputError(f"Unknown layout {self.layout!r}: choose from {', '.join(LAYOUTS)}.")
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(f"The threshold must be a finite number, not {self.threshold}.")
        if isinstance(self.epoch, str):
            text = self.epoch.strip().casefold()
            if text not in _EVERY_EPOCH and not text.removeprefix("-").isdecimal():
                raise InputError(f"--epoch takes a whole number or 'all' or 'mean', not {self.epoch!r}.")
            self.epoch = text if text in _EVERY_EPOCH else int(text)
        if self.scale is not None:
            if self.threshold is not None:
                raise InputError("Give --scale for partial credit or --threshold for pass or fail, not both.")
            limits = numbers(np.ravel(self.scale)).tolist()
            if len(limits) != 2 or not 0 < limits[1] - limits[0] < math.inf:
                raise InputError(
                    f"--scale takes the lowest possible score and then the highest, not {self.scale!r}."
                )
            self.scale = limits[0], limits[1]

    @property
    def all_trials(self) -> bool:
        """Whether every repeat of an answer is a trial, repeated rows included."""
        return self.epoch in _EVERY_EPOCH

    @property
    def all_epochs(self) -> bool:
        """Whether every epoch of a log is read. A threshold alone asks for right or wrong, so for one."""
        return self.all_trials or self.epoch is None and self.threshold is None

    @property
    def named_columns(self) -> list[str]:
        return [*self.model_column, *self.item_column]

    def tracked(self, paths: Sequence[Path]) -> Iterable[Path]:
        """The files, with a progress bar on a terminal once they have taken a while."""
        hidden = None if self.progress else True
        return tqdm(paths, "Reading", unit="file", delay=2, leave=False, disable=hidden)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def caution(self, sentence: str) -> None:
        """A note that a Python caller must not miss either."""
        if sentence not in self.notes:
            warn(sentence)
        self.note(sentence)

    def note_unused(self, where: str, *options: str) -> None:
        """Say which of these options were given, although `where` has nothing for them to choose from."""
        for option in options:
            if self.asked(option) is not None:
                self.note(f"{where} has nothing for --{option.replace('_', '-')}, so it is not used.")

    def asked(self, option: str) -> Any:
        """The one value of an option that was asked for, or None."""
        value = getattr(self, option)
        every = option in ("epoch", "run") and value in _EVERY_EPOCH
        return None if every or value == [] else value

    def wants(self, task: str, groups: Sequence[str] = ()) -> bool:
        """Whether --task leaves this task in, by its own name or that of a group that holds it."""
        return not self.task or _matches([task, *groups], self.task)

    def pick_tasks(self, found: Mapping[str, Sequence[str]], where: str) -> list[str]:
        """The tasks asked for; failing that the preferred ones, if present; failing that, all.

        `found` gives each task the groups that hold it.
        """
        offered = sorted(found)
        for pattern in self.task:
            if not any(_matches([task, *found[task]], [pattern]) for task in offered):
                raise InputError(f"{where} has no task {pattern!r}. Try --task {name_some(offered, 30)}.")
        patterns = self.task or as_list(self.prefer.get("task"))
        picked = [task for task in offered if _matches([task, *found[task]], patterns)] or offered
        if len(picked) < len(offered):
            self.note(f"Tasks not read: {name_some(sorted(set(offered) - set(picked)))} (see --task).")
        return picked

    def pick(self, option: str, offered: Sequence[str], usual: Sequence[str] = ()) -> str:
        """The `metric` or `filter` asked for, else the preferred, the usual or the first one on offer."""
        wishes = [getattr(self, option), *as_list(self.prefer.get(option))]
        usual_ones = (name for pattern in usual for name in offered if fnmatchcase(name, pattern))
        return next((wish for wish in wishes if wish in offered), next(usual_ones, offered[0]))


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    """By full name, by wildcard, or without Inspect's package, HELM's arguments or lighteval's shots."""
    return any(
        pattern in (name, name.partition(":")[0].rpartition("/")[2], *name.split("|"))
        or fnmatchcase(name, pattern)
        for name in names
        for pattern in patterns
    )
