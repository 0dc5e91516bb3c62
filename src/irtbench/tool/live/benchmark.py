"""What a live test measures: its items, weights and direction, from a bank, a baseline's run or the task."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from irtbench.bank.bank import Bank
from irtbench.bank.matching import match_items, preferences
from irtbench.errors import InputError, counted, name_some, warn
from irtbench.responses import Responses, as_list
from irtbench.tool.readers.cells import header_key, label
from irtbench.tool.readers.files import File, read_text
from irtbench.tool.readers.tables import columns
from irtbench.tool.readers.tables.sheets import open_sheet

_ID_COLUMNS = (*columns.ITEM, *columns.ITEM_TEXT, "id")
_TABLES = (".xlsx", ".parquet", ".pq")
_LINES_ABOVE_HEADER = 10
# A baseline that has this share of the items lacks the rest. One with fewer was run on a part by choice.
_NEARLY_ALL = 0.9


@dataclass(frozen=True, kw_only=True)
class Task:
    """What the harness or Inspect says of the task that it has loaded, as a log of a full run would.

    Attributes:
        epochs: how many times the task asks each item, and `reducer` how it then scores the item.
        log_dir: the folder that the command names for its logs.
    """

    items: list[str]
    protocol: dict[str, Any]
    fingerprints: dict[str, Any] = field(default_factory=dict)
    weights: pd.Series | None = None
    higher_is_better: bool = True
    epochs: int = 1
    reducer: str = "mean"
    log_dir: str | None = None


@dataclass(frozen=True)
class Benchmark:
    """All that is known of the benchmark.

    Attributes:
        ids: the items, if the user listed them.
        baseline: one model's run.
        metric, filter, threshold: how the user asked that answers be scored.
    """

    bank: Bank | None = None
    ids: list[str] | None = None
    baseline: Responses | None = None
    lower_is_better: bool = False
    trust_ids: bool = False
    metric: str | None = None
    filter: str | None = None
    threshold: float | None = None
    task: Task | None = None

    @property
    def listed(self) -> list[str] | None:
        """The items that are known without loading a task."""
        if self.bank is not None:
            return list(self.bank.benchmark_items)
        if self.ids is not None or self.baseline is None:
            return self.ids
        tried = ~np.isnan(self.baseline.values[0])
        if self.baseline.failed is not None:
            tried |= self.baseline.failed[0] > 0
        return list(self.baseline.items[tried | (tried.mean() >= _NEARLY_ALL)])

    @property
    def items(self) -> list[str]:
        """The bank's or the ids; else the baseline's, if it was run on a part by choice; else the task's."""
        listed = self.listed
        whole = self.task.items if self.task and not (self.bank or self.ids) else None
        if whole and (listed is None or self._why_partial or len(listed) >= _NEARLY_ALL * len(whole)):
            return whole
        if listed is None:
            raise InputError("Say which items there are: give --bank BANK, or --ids FILE with one id a line.")
        return listed

    @property
    def weights(self) -> pd.Series | None:
        """Those of the task, the baseline or the bank: the first of these that weighs the items unequally."""
        given = (one.weights for one in (self.task, self.baseline, self.bank) if one is not None)
        weights = next((one for one in given if one is not None), None)
        return None if weights is None else weights.reindex(self.items, fill_value=weights.mean())

    @property
    def higher_is_better(self) -> bool:
        said = (one.higher_is_better for one in (self.task, self.baseline, self.bank) if one is not None)
        return all(said) and not self.lower_is_better

    @property
    def scoring(self) -> dict[str, Any]:
        """The arguments that make a test measure the benchmark's own score."""
        return {"weights": self.weights, "higher_is_better": self.higher_is_better}

    def epochs(self, asked: int | None, *, as_one_answer: bool) -> int:
        """How many times to ask each item: as `asked`, or else as often as an Inspect task does.

        Inspect's epochs are asked one at a time only if it averages them. Otherwise, and where saved answers
        were obtained `as_one_answer`, a single asking runs them all.
        """
        task = self.task
        if task and asked and (task.reducer != "mean" or asked == 1 < task.epochs):
            raise InputError(f"Inspect reduces epochs by {task.reducer} here: give --epochs after --.")
        return asked or (task.epochs if task and task.reducer == "mean" and not as_one_answer else 1)

    @property
    def baseline_scores(self) -> pd.Series | None:
        """Under the baseline's name. NaN where it has no score, or had another question."""
        if self.baseline is None:
            return None
        scores = self.baseline.to_frame().iloc[0].astype(float).drop(self._changed_questions())
        return scores.reindex(self.items)

    @property
    def baseline_accuracy(self) -> float:
        scores = self.baseline_scores
        assert scores is not None
        weights = None if self.weights is None else self.weights[scores.notna()]
        return np.average(scores.dropna(), weights=weights)

    def pick(self, option: str, offered: list[str], usual: Iterable[str]) -> str:
        """The `metric` or `filter` asked for; else the baseline's, the bank's, a usual one or the first."""
        if (asked := getattr(self, option)) is not None and asked not in offered:
            raise InputError(f"No {option} is {asked!r}. Choose --{option} from {name_some(offered)}.")
        baselines = self._baseline_values(option)
        if baselines and set(baselines).isdisjoint(offered) and not self.trust_ids:
            raise InputError(
                f"The baseline was scored by {option} {name_some(baselines)}, but the task has "
                f"{name_some(offered)}. Choose a --{option} that both have."
            )
        banks = [] if self.bank is None else as_list(preferences(self.bank)[option])
        return next(one for one in [asked, *baselines, *banks, *usual, *offered] if one in offered)

    def with_task(self, task: Task | None) -> Self:
        """The benchmark as the command gives it, after refusing or warning of whatever does not fit."""
        whole = replace(self, task=task)
        if task is not None:
            check_protocol(self.bank, task.protocol, trust_ids=self.trust_ids, marks=task.fingerprints)
            whole._check_baseline_against(task)
            if absent := sorted(set(self.listed or ()).difference(task.items)):
                raise InputError(
                    f"The task has no item {name_some(absent)}. Its {len(task.items):,} ids are "
                    f"{name_some(task.items, 3)}. Check the command's task against the bank, ids or baseline."
                )
            if len(task.items) > len(whole.items):
                warn(
                    f"The task has {len(task.items):,} items, and the test draws from {len(whole.items):,} "
                    "of them. The result is for those."
                )
        elif self.bank and self.bank.ids_verified is False and not self.trust_ids:
            warn(f"The item ids of bank {self.bank.name!r} are not verified against any dataset's order.")
        elif (why := self._why_partial) and not (self.bank or self.ids):
            raise InputError(f"The baseline cannot say which items there are: {why}. Give --bank or --ids.")
        if (scores := whole.baseline_scores) is not None and (lacking := scores.isna().sum()):
            warn(f"The baseline has no score on {counted(lacking, 'item')}, which widens the limits.")
        elif self.baseline is not None and self.baseline.models[0] in self.baseline.incomplete:
            raise InputError(f"The baseline may be an older run: {self._why_partial}. Name the run to use.")
        return whole

    @property
    def _why_partial(self) -> str:
        """Why the baseline's items may be only some of the benchmark's, if they may."""
        if self.baseline is None:
            return ""
        is_sample = self.baseline.models[0] in self.baseline.protocol.get("sampled", [])
        return self.baseline.incomplete.get(self.baseline.models[0], "it is a short test" * is_sample)

    def _baseline_values(self, key: str) -> list[str]:
        """The baseline's values for this part of the protocol, if it is a log."""
        protocol = {} if self.baseline is None else self.baseline.protocol
        return list(map(str, as_list(protocol.get(key)))) if "source" in protocol else []

    def _check_baseline_against(self, task: Task) -> None:
        # The harness logs no template for an endpoint, which has its own.
        for key in ("source", "task", "shots", *([] if task.protocol.get("endpoint") else ["chat_template"])):
            theirs, ours = self._baseline_values(key), list(map(str, as_list(task.protocol.get(key))))
            if ours and not set(theirs) <= set(ours):
                difference = f"The baseline has {key} {name_some(theirs)}, but the command {name_some(ours)}."
                if key in ("source", "task") and not self.trust_ids:
                    raise InputError(f"{difference} Choose with --task, or give --trust-ids.")
                warn(difference)
        if 2 * len(changed := self._changed_questions()) > len(self.listed or task.items):
            raise InputError(
                f"The baseline had other questions under the task's ids, such as {name_some(changed, 3)}, so "
                "the two cannot be compared. Run it again, or give --trust-ids if only the wording differs."
            )

    def _changed_questions(self) -> list[str]:
        if self.trust_ids or not self.task or not self.baseline or self.baseline.fingerprints is None:
            return []
        theirs = self.baseline.fingerprints.dropna()
        return [item for item, mark in theirs.items() if self.task.fingerprints.get(item, mark) != mark]


def check_protocol(
    bank: Bank | None, protocol: dict[str, Any], *, trust_ids: bool, marks: Any = None
) -> None:
    """Refuse or warn as `score` would for a log with this protocol, and these fingerprints by item."""
    if bank is not None:
        items = bank.benchmark_items
        log = Responses(np.full((1, len(items)), np.nan), ["model"], items, fingerprints=marks or None)
        match_items(log.replace(protocol={"source": "lm-eval", **protocol}), bank, trust_ids=trust_ids)


def one_run(responses: Responses, model: str | None) -> Responses:
    """The baseline: the named model's run, or the only one."""
    models = list(dict.fromkeys([*responses.models, *responses.incomplete]))
    if model not in models and (model is not None or len(models) > 1):
        found = f"no model {model!r}" if model else f"{len(models):,} models"
        raise InputError(f"--baseline has {found}. Choose --baseline-model from {name_some(models)}.")
    if model is not None and model not in responses.models:
        raise InputError(f"The baseline has no scores: {responses.incomplete[model]}.")
    return responses if model is None else responses.select(models=[model])


def fingerprint(words: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(words)).encode()).hexdigest()[:16]


def all_items(source: Bank | list[str]) -> list[str]:
    return list(source.benchmark_items) if isinstance(source, Bank) else source


def identity(source: Bank | list[str]) -> dict[str, Any]:
    """What says which questions the ids stand for. Refitting the same benchmark leaves it as it is."""
    name = source.name if isinstance(source, Bank) else None
    return {"name": name, "items": fingerprint(sorted(set(all_items(source))))}


def read_ids(path: Path) -> list[str]:
    """Item ids, from a file with one a line, or from the `item` column of a table."""
    if not path.is_file():
        raise InputError(f"--ids must name a file with one item id a line, and {path} is not a file.")
    if File(path).is_json:
        raise InputError(f"{path} is JSON. --ids takes one id a line, or a table with an `item` column.")
    is_table = path.suffix.lower() in _TABLES
    lines = [] if is_table else [label(line) for line in read_text(path).splitlines()]
    top = re.split("[,;\t\n]", "\n".join(lines[:_LINES_ABOVE_HEADER]))
    if is_table or any(header_key(cell.strip('"')) in _ID_COLUMNS for cell in top):
        sheet = open_sheet(path, _ID_COLUMNS)
        if (column := sheet.find(_ID_COLUMNS)) is None:
            raise InputError(f"{path} needs a column headed 'item', but has {name_some(sheet.header)}.")
        lines = ["", *sheet.item_ids(column)]
    ids: dict[str, int] = {}
    for number, item in enumerate(lines, start=1):
        if item and ids.setdefault(item, number) != number:
            raise InputError(f"{path}, line {number} repeats the item {item!r}. Keep one line for each.")
    if not ids:
        raise InputError(f"{path} has no item ids.")
    return list(ids)
