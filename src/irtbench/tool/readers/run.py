"""What every log reader returns: one run of one model on one task, with its trials and settings."""

import hashlib
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from irtbench.errors import InputError
from irtbench.tool.readers.cells import label
from irtbench.tool.readers.choices import USUAL_METRICS

# Each setting as text. One that is absent has its default, and one that is None was not logged.
Settings = Mapping[str, str | None]
# Settings of speed, hardware, storage and access. Credentials must also never get into a name.
_LOGISTICS = re.compile(
    r"batch|batch_sizes?|max_batch_size|max_num_(seqs|batched_tokens)|(num|max)_(concurren.*|connections|workers)"
    r"|adaptive_connections|(max_)?retr(y|ies).*|devices?|device_map.*|gpus|parallelize"
    r"|(tensor|data|pipeline)_parallel_size|[tdp]p_size|gpu_memory_utilization|mem_fraction_static|swap_space"
    r"|max_(cpu_)?memory.*|.*offload.*|low_cpu_mem_usage|enforce_eager|distributed_executor_backend"
    r"|cache|cache_prompt|use_cache|.*cache_dir|enable_prefix_caching|logits_cache|download_dir|local_files_only"
    r"|trust_remote_code|(.*_)?url|api_base|host|port|verify_certificate|verbos.*|disable_log.*|.*headers?"
    r"|(.*_)?api_?key|key|(hf_|.*auth_|access_|api_|bearer_|session_)?token|.*(secret|password|credential).*"
    r"|authorization|.*access_key.*|(?!(agent|tool|command|cmd|exec|bash)_)(.*_)?timeout",
    re.IGNORECASE,
)
_OFF_BY_DEFAULT = ("load_in_4bit", "load_in_8bit", "autogptq", "gptqmodel", "do_sample")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
# Addresses and nested objects may hold a credential under any name.
_PRIVATE = re.compile(r"://|\{['\"]")
_LONGEST_VALUE = 40


class Trial(NamedTuple):
    """One try at one item.

    Attributes:
        scores: by metric, as logged. A trial that lacks the metric that is read has failed.
        filter: lm-eval's answer filter, or HELM's split.
        fault: what went wrong, if anything. With a score beside it, the benchmark still counts the trial.
        answers: by metric, the option chosen or the answer extracted.
        score: under the metric that is read, once `combine.py` has chosen it. NaN if the trial failed.
    """

    item: str
    scores: Mapping[str, Any]
    epoch: int = 1
    filter: str = "none"
    fault: str = ""
    answers: Mapping[str, str | None] = {}
    place: str = ""
    score: float = math.nan

    @property
    def failed(self) -> bool:
        return math.isnan(self.score)


class Question(NamedTuple):
    """`fingerprint` changes when the question does. If it is of the start only, `whole` is of all of it."""

    fingerprint: str | None = None
    whole: str | None = None
    text: str | None = None
    options: tuple[str, ...] | None = None
    key: str | None = None

    def differs(self, other: "Question") -> bool:
        """Whether a hash that both have shows them to be different questions."""
        hashes = (self.fingerprint, other.fingerprint), (self.whole, other.whole)
        return any(ours and theirs and ours != theirs for ours, theirs in hashes)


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

    @property
    def metrics(self) -> dict[tuple[str, str], Any]:
        """Each pair of metric and filter that the trials have, with one of its values."""
        return {(name, trial.filter): value for trial in self.trials for name, value in trial.scores.items()}

    def place(self, trial: Trial) -> str:
        return f"{self.path}, {trial.place}" if trial.place else str(self.path)

    def add_total(self, metric: str, score: float | None) -> None:
        self.totals[metric, "none"] = Total(score=score)


def numbered(trials: Iterable[Trial]) -> list[Trial]:
    """The trials, with each item's first as epoch 1, its second as epoch 2, and so on."""
    epochs: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    return [trial._replace(epoch=next(epochs[trial.item])) for trial in trials]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def settings_of(given: Mapping[str, Any], besides: Collection[str] = (), prefix: str = "") -> dict[str, str]:
    """Logged settings as short texts, nested ones under dotted names, without those that change no answer."""
    found: dict[str, str] = {}
    for key, value in given.items():
        if key in besides or _LOGISTICS.fullmatch(key):
            continue
        if isinstance(value, dict) and prefix.count(".") < 6:
            found |= settings_of(value, prefix=f"{prefix}{label(key)}.")
        elif (text := spelled(value)) and not (text == "False" and key in _OFF_BY_DEFAULT):
            found[prefix + label(key)] = text
    return found


def spelled(value: Any) -> str:
    """A value in one spelling, whether it was logged as text or not. A long one is hashed."""
    text = label(value) if isinstance(value, int | float) else "" if value in (None, [], {}) else str(value)
    text = _ADDRESS.sub("", text)
    if text.casefold() in ("true", "false"):
        return text.capitalize()
    if re.fullmatch(r"-?[0-9]{1,15}\.[0-9]*", text):
        return label(float(text))
    is_plain = text.isprintable() and text == text.strip() and not _PRIVATE.search(text)
    if is_plain and len(text) <= _LONGEST_VALUE:
        return text
    name = text.rpartition("/")[2][:30] if re.fullmatch(r"[\w./-]+", text) and "/" in text else ""
    return f"{name}#{digest(text)[:8]}"
