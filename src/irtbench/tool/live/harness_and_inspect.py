"""A model behind an `lm_eval` or `inspect eval` command.

In place of the command we start a worker, `harness_worker.py` or `inspect_worker.py`, under the tool's own
Python and with the command's arguments. It loads the task once, describes it in one line, and then scores
single items as any program would.
"""

import fnmatch
import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from irtbench.bank.bank import Bank
from irtbench.bank.matching import format_differences
from irtbench.errors import InputError, name_some, warn
from irtbench.responses import Responses, as_list
from irtbench.tool.live.benchmark import Benchmark, Task, check_protocol
from irtbench.tool.live.commands import HARNESS, Redactor, ToolCommand, find_tool
from irtbench.tool.live.program import NoAnswer, Process, Program
from irtbench.tool.live.saved_test import Question, SavedTest
from irtbench.tool.readers.choices import USUAL_METRICS
from irtbench.tool.readers.logs import inspect as inspect_logs

_DOCUMENT = re.compile(r"(.+/)?(0|[1-9][0-9]*)")


def make_program(
    command: list[str], benchmark: Benchmark, name: str, timeout: float = 0, partial_credit: bool = True
) -> Program:
    """The harness, Inspect or a plain program, not yet started.

    What can be refused without the model is refused here, before the wait for it to load.
    """
    redact = Redactor(command, public=[name])
    if (tool := find_tool(command)) is None:
        for option in ("metric", "filter", "threshold"):
            if getattr(benchmark, option) is not None and benchmark.baseline is None:
                raise InputError(f"--{option} is for lm_eval or Inspect: a program scores its own answers.")
        return Program(command, redact, timeout, partial_credit)
    kind = Harness if tool.tool == HARNESS else Inspect
    protocol = {"source": kind.source, "task": bank_tasks(benchmark.bank)}
    check_protocol(benchmark.bank, protocol, trust_ids=benchmark.trust_ids)
    if kind is Harness:
        locate(benchmark.listed or [], ["any"])
    elif benchmark.filter is not None:
        raise InputError("--filter is for lm_eval. Choose an Inspect scorer with --metric.")
    return kind(tool, benchmark, redact, timeout, partial_credit)


class Worker(Program):
    """What the two tools have in common."""

    source: str  # the tool's name in a log's protocol
    script: str
    install: str

    def __init__(self, command: ToolCommand, benchmark: Benchmark, *options: Any) -> None:
        bank = benchmark.bank
        defaults = {} if bank is None else {"tasks": bank_tasks(bank), "num_fewshot": bank.shots}
        worker = [str(Path(__file__).with_name(self.script)), json.dumps(defaults)]
        super().__init__([*command.python, *worker, *command.arguments], *options)
        self._benchmark = benchmark
        self._python = command.python[-1]

    def load_task(self) -> Task:
        self.start()
        return self._task

    def _describe(self, loaded: dict[str, Any]) -> Task:
        """The task, from the worker's first line."""
        raise NotImplementedError

    def _await_start(self, process: Process) -> None:
        try:
            loaded = self._receive(process, timeout=None)
        except NoAnswer as problem:
            raise InputError(f"{self.tool} did not start: {problem}. Its own message is above.") from None
        if error := loaded.get("error"):
            not_installed = error.startswith(("ModuleNotFound", "PackageNotFound", "ImportError"))
            remedy = self.install if not_installed else "Check its arguments"
            raise InputError(
                f"{self.tool} did not start under {self._python}: {self.redact(error).rstrip('.')}. {remedy}."
            )
        self._task = self._describe(loaded)
        self.protocol["threshold"] = self._benchmark.threshold

    def _receive(self, process: Process, timeout: float | None) -> dict[str, Any]:
        if "refusal" in (reply := super()._receive(process, timeout)):
            raise InputError(f"This task cannot be tested: {reply['refusal']}.")
        return reply

    def _score(self, item: str, metric: str, score: float | None) -> bool | float:
        """The metric's value as a score that the test can take."""
        if score is None or not math.isfinite(score):
            raise NoAnswer(f"metric {metric!r} gave no number")
        if self._benchmark.threshold is not None:
            return score >= self._benchmark.threshold
        if score in (0, 1) or self.partial_credit and 0 < score < 1:
            return score
        raise InputError(
            f"Item {item}: {metric!r} is {score:g}, but scores must be "
            f"{'from 0 to 1' if self.partial_credit else '0 or 1 under this preset'}. "
            "Give --threshold X to count scores of X or more as right."
        )


class Harness(Worker):
    """Asks for the documents that are the items. The bank supplies the task and shots, if not given."""

    tool = "lm_eval"
    source = "lm-eval"
    script = "harness_worker.py"
    install = "It needs lm-eval 0.4.12 to 0.5 and the model's backend: pip install 'lm-eval[hf,api]<0.6'"

    def ask(self, question: Question, context: dict[str, Any]) -> dict[str, Any]:
        item = question.item
        ((task, doc_id),) = locate([item], self._tasks)
        reply = self._exchange({"item": item, "task": task, "doc_id": doc_id})
        scores = reply["scores"]
        filter = self._benchmark.pick("filter", list(scores), ["strict-match"])
        metric = self._benchmark.pick("metric", list(scores[filter]), USUAL_METRICS)
        # Tasks may differ in these, and each keeps its own.
        suffix = f" of {task}" if len(self._tasks) > 1 else ""
        if f"metric{suffix}" not in self.protocol:
            check_protocol(self._benchmark.bank, {"filter": filter, "metric": metric}, trust_ids=True)
            self.protocol |= {f"filter{suffix}": filter, f"metric{suffix}": metric}
        others = {
            name: by[metric] for name, by in scores.items() if name != filter and by.get(metric) in (0, 1)
        }
        correct = self._score(item, metric, scores[filter][metric])
        return {"correct": correct, "prompt_hash": reply["prompt_hash"], "other_filters": others}

    def _describe(self, loaded: dict[str, Any]) -> Task:
        sizes = loaded["sizes"]
        # Of the tasks that were loaded, those that the bank or the ids name; or else all of them.
        listed = self._benchmark.listed or []
        named = bank_tasks(self._benchmark.bank) or [item.rpartition("/")[0] for item in listed]
        self._tasks = tasks = sorted(set(sizes).intersection(named) or sizes)
        locate(listed[:1], tasks)  # refuses bare ids for several tasks
        prefixed = len(tasks) > 1 or any("/" in item for item in listed[:1])
        documents = {
            f"{task}/{k}" if prefixed else str(k): (task, k) for task in tasks for k in range(sizes[task])
        }
        shots = sorted({loaded["shots"][task] for task in tasks} - {None})
        self.protocol |= {
            key: one[0] if len(one) == 1 else one for key, one in (("task", tasks), ("shots", shots))
        }
        prompts = {key: loaded.get(key) for key in ("chat_template", "stop_tokens", "endpoint")}
        directions = loaded.get("higher_is_better", {}).get(tasks[0])
        metric = self._benchmark.pick("metric", list(directions), USUAL_METRICS) if directions else None
        weights = pd.Series({item: 1 / sizes[task] for item, (task, _) in documents.items()})
        hashes = loaded.get("doc_hashes", {})
        return Task(
            items=list(documents),
            protocol={"source": self.source, "task": tasks, "shots": shots, **prompts},
            fingerprints={item: hashes[f"{task}/{k}"] for item, (task, k) in documents.items() if hashes},
            weights=weights if metric in loaded.get("macro_averaged", []) else None,
            higher_is_better=not directions or directions[metric] is not False,
        )


def warn_of_other_filters(saved: SavedTest) -> None:
    """As `score` does, where another of the harness's filters finds many more right answers."""
    if answers := [one for one in saved.answers if one.other_filters]:
        others = pd.DataFrame([one.other_filters for one in answers]).mean().to_frame(saved.model)
        protocol = saved.protocol | {"other_filters": others.to_dict("index")}
        asked = Responses([[one.correct or 0 for one in answers]], [saved.model], range(len(answers)))
        for sentence in format_differences(asked.replace(protocol=protocol)):
            warn(f"On the items asked: {sentence}")


def bank_tasks(bank: Bank | None) -> list[str]:
    return [] if bank is None else as_list(bank.harness.get("task"))


def locate(items: list[str], tasks: list[str]) -> list[tuple[str, int]]:
    """Each item's task and `doc_id`. An id is `task/doc_id`, or a bare `doc_id` of the only task."""
    if others := [item for item in items if not _DOCUMENT.fullmatch(item)]:
        raise InputError(
            f"The item ids, such as {name_some(others, 3)}, are not the harness's doc_id numbers. "
            "Use a bank or a list made from the harness's logs."
        )
    if len(tasks) != 1 and not all("/" in item for item in items):
        raise InputError("The ids do not say which task they belong to: name exactly one task.")
    return [(item.rpartition("/")[0] or tasks[0], int(item.rpartition("/")[2])) for item in items]


class Inspect(Worker):
    """Asks for the samples whose ids are the items, and scores them as the reader of Inspect's logs does."""

    tool = source = "Inspect"
    script = "inspect_worker.py"
    install = "Install Inspect and what the task imports: pip install inspect-ai"
    seconds_to_exit = 300  # Removing a sandbox's containers can take minutes.

    def ask(self, question: Question, context: dict[str, Any]) -> dict[str, Any]:
        reply = self._exchange({"item": question.item, "epoch": question.epoch, **context})
        headline = inspect_logs.headline({"eval": self._header, "results": reply["results"]})
        by_reducer = reply["scores"]
        scores = inspect_logs.sample_scores(
            by_reducer.get(self._task.reducer) or next(iter(by_reducer.values()))
        )
        if "metric" not in self.protocol:
            usual = [name for pattern in headline.names for name in fnmatch.filter(scores, pattern)]
            self.protocol["metric"] = self._benchmark.pick("metric", list(scores), usual)
        metric = self.protocol["metric"]
        return {"correct": self._score(question.item, metric, scores.get(metric)), "cost": reply["cost"]}

    def _describe(self, loaded: dict[str, Any]) -> Task:
        self._header = header = loaded["eval"]
        headline = inspect_logs.headline({"eval": header})
        items = list(loaded["inputs"])
        self.protocol |= {"task": header["task"], "questions": loaded["order"]}
        weights = None
        if key := _macro_group(header, headline.scorer, headline.metric):
            sizes = Counter(loaded["groups"][key])
            weights = pd.Series([1 / sizes[group] for group in loaded["groups"][key]], items)
        return Task(
            items=items,
            protocol={"source": "Inspect", "task": header["task"]},
            fingerprints={item: inspect_logs.fingerprint(given) for item, given in loaded["inputs"].items()},
            weights=weights,
            epochs=header["config"].get("epochs") or 1,
            reducer=headline.reducer or "mean",
            log_dir=loaded["log_dir"],
        )


def _macro_group(header: dict[str, Any], scorer: str, metric: str) -> str | None:
    """The key of the samples' metadata, if the headline is a mean over the groups that it makes."""
    declared = [one["metrics"] for one in header["scorers"] or [] if one["name"] == scorer]
    for one in declared[0] if declared and isinstance(declared[0], list) else []:
        options = one.get("options") or {}
        if options.get("all") == "groups" and metric in ("grouped", options.get("all_label", "all")):
            return options["group_key"]
    return None
