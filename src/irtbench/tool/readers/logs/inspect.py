"""Inspect AI: `.json` logs, and `.eval` logs, which are zip archives of JSON."""

import json
import math
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from irtbench.errors import InputError
from irtbench.responses import as_list, grouped
from irtbench.tool.readers.cells import as_option, label, number, option_texts
from irtbench.tool.readers.choices import USUAL_METRICS, Choices
from irtbench.tool.readers.files import ZIP, File, Json, check_unpacked, load_json, reading_as
from irtbench.tool.readers.run import Question, Run, Settings, Total, Trial, digest, settings_of, spelled

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

_HEADERS = ("header.json", "_journal/start.json")
_TRANSCRIPT = ("messages", "events", "output", "store", "attachments")
_GRADES = {"C": 1, "I": 0, "P": 0.5, "N": 0}
_LIMIT = re.compile(r"(message|token|turn|time|working|cost)_limit(_type)?|max_messages")
_SPREAD = re.compile(r"stderr|std$|var$|^ci$|^ci_")


def recognises(file: File) -> bool:
    if file.path.suffix == ".eval" or not file.start.startswith(ZIP):
        named = (file.record.at("eval", key) for key in ("task", "task_id", "run_id"))
        return file.path.suffix == ".eval" or any(isinstance(name, str) for name in named)
    with _archive(file.path) as archive:
        return not set(_HEADERS).isdisjoint(archive.namelist())


def read(paths: Iterable[Path], choices: Choices) -> Iterator[Run]:
    live_tests = defaultdict(list)
    for path in paths:
        log = load_json(path) if File(path).is_json else _unpacked(path, choices)
        if test := log.text("eval", "metadata", "irtbench_test"):
            live_tests[path.parent, test, log.text("eval", "model")].append(log)
        else:
            yield _run(path, log, choices)
    # `irtbench cat` runs each item on its own. No total of one such log is of the whole test.
    for (folder, _, _), logs in live_tests.items():
        logs.sort(key=_stamp)
        samples = [sample for log in logs for sample in log.parts("samples")]
        joined = Json(logs[-1], samples=samples, status="success", results=None, reductions=None)
        run = _run(folder, joined, choices)
        run.sampled, run.planned, run.planned_ids = True, None, ()
        yield run


@contextmanager
def _archive(path: Path) -> Iterator[Any]:
    fault = reading_as(path, "is a damaged or unfinished archive")
    with path.open("rb") as file, fault, zipfile.ZipFile(file) as archive:
        yield archive


def _unpacked(path: Path, choices: Choices) -> Json:
    """An archive as the JSON log that it stands for, without the transcripts."""
    with _archive(path) as archive:
        members = {info.filename: info for info in archive.infolist()}  # Of namesakes, the last counts.

        def member(name: str) -> Any:
            if name not in members:
                return None
            check_unpacked(path, members[name].file_size)
            with archive.open(members[name]) as file:
                return json.loads(file.read(members[name].file_size + 1))

        log = Json.of(member(_HEADERS[0]) or member(_HEADERS[1]))
        if not choices.wants(log.text("eval", "task")):
            return log
        log.update(samples=member("summaries.json"), reductions=member("reductions.json"))
        # Summaries are far quicker to read. But a stopped run has none, they say nothing of invalidation,
        # and they shorten long questions, whose starts may then be alike.
        inputs = {one.text("id"): one.get("input") for one in log.parts("samples")}
        starts = [fingerprint(given) for given in inputs.values() if _is_shortened(given)]
        names = [name for name in members if name.startswith("samples/") and name.endswith(".json")]
        suffice = inputs and not log.get("invalidated") and len(set(starts)) == len(starts)
        if names and (choices.details or not suffice):
            log["samples"] = [Json.of(member(name)) | dict.fromkeys(_TRANSCRIPT) for name in names]
        return log


def _run(path: Path, log: Json, choices: Choices) -> Run:
    spec = log.part("eval")
    if not spec.text("model") or not spec.text("task"):
        raise InputError(f"{path} names no eval.model or no eval.task, so it is not a whole Inspect log.")
    # A sample that was run again is logged again, and its last entry counts.
    latest = {(one.text("id"), one.count("epoch") or 1): one for one in log.parts("samples")}
    samples = {item: sample for (item, _), sample in latest.items()}
    trials = [_trial(item, epoch, latest[item, epoch], choices) for item, epoch in sorted(latest)]
    if log.get("invalidated") and not any(trial.fault == "invalidated" for trial in trials):
        choices.caution(f"{path} has invalidated samples, but does not say which. All were read.")
    run = Run("Inspect", path, spec.text("model"), spec.text("task"), trials, _stamp(log))
    run.totals = {pair: _total(log, pair[0], trials, samples) for pair in run.metrics}
    run.questions = {item: _question(sample, choices) for item, sample in samples.items()}
    run.usual_metrics = (*headline(log).names, *USUAL_METRICS)
    run.size, run.planned_ids = spec.count("dataset", "samples"), spec.texts("dataset", "sample_ids")
    limited = spec.at("config", "limit") or spec.at("config", "sample_id")
    run.planned = len(set(run.planned_ids)) or (None if limited else run.size)
    if (status := log.text("status") or "started") != "success":
        run.unfinished = f"has status {status!r}"
    run.shuffled = bool(spec.at("dataset", "shuffled")) and all(map(str.isdecimal, samples))
    generation = spec.part("model_generate_config") | log.part("plan", "config")
    run.shots, run.stop_tokens = spec.count("task_args", "fewshot"), generation.get("stop_seqs") or None
    run.settings = {**settings_of(generation), **_settings(spec, log.parts("plan", "steps"))}
    return run


def _stamp(log: Json) -> str:
    with suppress(ValueError, OverflowError):  # An unusual stamp still sorts among its like.
        created = datetime.fromisoformat(log.text("eval", "created"))
        return (created.astimezone(UTC) if created.tzinfo else created).isoformat()
    return log.text("eval", "created")


def _settings(spec: Json, steps: list[Json]) -> Settings:
    """What Inspect itself identifies a task by, when it resumes a set of evaluations."""
    arguments = Json(spec.part("task_args") | spec.part("task_args_passed"))
    solvers = [_bare(step.get("solver")) for step in steps]
    found = {
        **settings_of(spec.part("model_args"), prefix="model_args."),
        **settings_of(spec.part("model_roles"), prefix="role."),
        **settings_of(arguments, [] if arguments.count("fewshot") is None else ["fewshot"], prefix="task."),
        **settings_of({key: value for key, value in spec.part("config").items() if _LIMIT.fullmatch(key)}),
        **settings_of({} if steps else spec.part("solver_args"), prefix="solver."),
        "task_version": spelled(spec.get("task_version") or 0),
        "solver": spelled("+".join(solvers) or spec.get("solver")),
    }
    for position, (name, step) in enumerate(zip(solvers, steps, strict=True), 1):
        prefix = f"{name}." if solvers.count(name) == 1 else f"{name}{position}."
        passed = step.part("params_passed" if "params_passed" in step else "params")
        found |= settings_of(passed, prefix=prefix)
    return found


def _bare(name: Any) -> str:
    """A name without the package that registered it."""
    return label(name).rpartition("/")[2]


# A sample


def _logged_scores(scores: Json) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for scorer in scores:
        parts = {f"{scorer}/{part}": value for part, value in scores.part(scorer, "value").items()}
        found |= parts or {scorer: scores.at(scorer, "value")}
    return {label(key): _GRADES.get(one, one) if isinstance(one, str) else one for key, one in found.items()}


def sample_scores(scores: Mapping[str, Any]) -> dict[str, float]:
    """A sample's `scores` by `scorer` or `scorer/part`: NaN if unscored, and infinite if it is no number."""
    return {name: number(value) for name, value in _logged_scores(Json(scores)).items()}


def _trial(item: str, epoch: int, sample: Json, choices: Choices) -> Trial:
    if sample.get("invalidation"):
        return Trial(item, {}, epoch, fault="invalidated")
    given = sample.part("scores") or Json({"score": sample["score"]} if sample.get("score") else {})
    scores, options = _logged_scores(given), option_texts(sample.get("choices"))
    scorers = {name: name if name in given else name.rpartition("/")[0] for name in scores if choices.details}
    answers = {name: as_option(given.at(scorer, "answer"), options) for name, scorer in scorers.items()}
    return Trial(item, scores, epoch, fault="error" if sample.get("error") else "", answers=answers)


def _input_text(given: Any) -> str:
    """The question: the input itself, or its last message from the user."""
    asked = [one.get("content") for one in map(Json.of, as_list(given)) if one.get("role") == "user"]
    parts = [Json.of(part).get("text", part) for part in as_list(asked[-1] if asked else given)]
    return "\n".join(part for part in parts if isinstance(part, str))


def _is_shortened(given: Any) -> bool:
    return bool(re.search(r"\.\.\.($|\n\(content truncated\))", _input_text(given)))


def fingerprint(given: Any) -> str | None:
    """A hash of a sample's `input`. It is of the start only, which is all that a summary keeps."""
    text = " ".join(_input_text(given).split())
    return digest(text[:200]) if text else None


def _question(sample: Json, choices: Choices) -> Question:
    given = sample.get("input")
    text, options = _input_text(given), option_texts(sample.get("choices"))
    whole = digest(" ".join(text.split())) if text and not _is_shortened(given) else None
    if not choices.details:
        return Question(fingerprint(given), whole)
    key = ",".join(filter(None, (as_option(one, options) for one in as_list(sample.get("target")))))
    return Question(fingerprint(given), whole, label(text) or None, options, key or None)


# What the log says of its score


class Headline(NamedTuple):
    """A log's main figure. Each field is "" where the log does not say."""

    scorer: str
    part: str
    metric: str
    reducer: str

    @property
    def names(self) -> list[str]:
        """Patterns for the name that its score has in `sample_scores`, the likeliest first."""
        scorer, part = self.scorer, self.part
        return [f"{scorer}/{part}", scorer, part, f"{scorer}/*", f"*/{part}"] if scorer or part else []


def headline(header: Mapping[str, Any]) -> Headline:
    """The main figure, as Inspect resolves it. `header` is the log as JSON, and needs only `eval`."""
    log = Json(header)
    named = log.part("results", "headline") or log.part("eval", "headline_metric")
    asked = Headline(*map(named.text, ("scorer", "score", "metric", "reducer")))
    offered = [
        Headline(entry.text("scorer") or entry.text("name"), entry.text("name"), key, entry.text("reducer"))
        for entry in log.parts("results", "scores")
        for key in entry.part("metrics")
    ] or [  # Before a run has results, its scorers list their metrics.
        Headline(scorer.text("name"), "", _bare(metric.get("name")), "")
        for scorer in log.parts("eval", "scorers")
        for metric in scorer.parts("metrics")
    ]
    fitting = (one for one in offered if all("" in (a, b) or a == b for a, b in zip(asked, one, strict=True)))
    main = Headline(*(a or b for a, b in zip(asked, next(fitting, asked), strict=True)))
    return main._replace(reducer=main.reducer or "".join(log.texts("eval", "config", "epochs_reducer")[:1]))


def _total(log: Json, name: str, trials: list[Trial], samples: dict[str, Json]) -> Total:
    """What the log says of the score called `name`, under the headline's reducer."""
    # The results have an entry for each score and reducer, with figures such as `accuracy` and `stderr`.
    main, entries = headline(log), log.parts("results", "scores")
    entries = [one for one in entries if name in (one.get("name"), f"{one.get('scorer')}/{one.get('name')}")]
    entries = [one for one in entries if one.text("reducer") in ("", main.reducer)] or entries[:1]
    figures = {key: entry.part("metrics", key) for entry in entries for key in entry.part("metrics")}
    rules = {key: rule for key, figure in figures.items() if (rule := _rule(key, figure))}
    key = main.metric if main.metric in rules else next(iter(rules), "")
    total = Total(aggregate="" if rules.get(key) in (None, "accuracy", "mean") else rules[key])
    overall = [figure for figure in figures.values() if not figure.at("params", "group_key")]
    errors = [figure for figure in overall if "stderr" in figure.text("name")]
    error = max(errors, key=lambda figure: bool(figure.at("params", "cluster")), default=Json())

    # A run that did not finish has no results, but its scorers still say how its score was to be made.
    scorers = [one for one in log.parts("eval", "scorers") if one.get("name") == name.partition("/")[0]]
    declared = [metric.part("options") for scorer in scorers for metric in scorer.parts("metrics")]
    for options in [error.part("params"), *declared]:
        total.clusters = total.clusters or _by_item(samples, options.text("cluster"))
    for options in [figures[key].part("params")] if key else declared:
        if options.get("all") == "groups":
            total.subtasks = _by_item(samples, options.text("group_key"))

    # Invalidating a sample leaves the logged results as they were, so they no longer apply.
    is_current = not any(trial.fault == "invalidated" for trial in trials)
    if is_current and key:
        total.score = figures[key].number("value")
        total.stderr = None if total.subtasks else error.number("value")
    reducer = _bare(next((entry["reducer"] for entry in entries if entry.get("reducer")), main.reducer))
    if reducer not in ("", "mean") and any(trial.epoch > 1 for trial in trials):
        total.reducer = reducer
        total.reduced = _reductions(log.parts("reductions") if is_current else [], name, reducer, trials)
    return total


def _rule(key: str, metric: Json) -> str:
    """How a figure sums up a score, such as "accuracy". It is "" for an error, or for one group's figure."""
    rule = _bare(metric.get("name") or key)
    if metric.at("params", "group_key"):
        is_overall = (metric.text("params", "all_label") or "all") in (key, rule)
        rule = _bare(metric.at("params", "metric", "name") or "mean") if is_overall else ""
    return "" if _SPREAD.search(rule) else rule


def _by_item(samples: dict[str, Json], key: str) -> dict[str, str]:
    return {item: value for item, one in samples.items() if key and (value := one.text("metadata", key))}


def _reductions(logged: list[Json], name: str, reducer: str, trials: list[Trial]) -> dict[str, float]:
    """Each item's score over its epochs: as logged, or else by the reducer's rule."""
    found = {}
    for entry in logged:
        for one in entry.parts("samples"):
            scores = sample_scores({entry.text("scorer"): one})
            if name in scores and _bare(entry.get("reducer")) == reducer:
                found[one.text("sample_id")] = scores[name]
    return found or {
        item: _reduced([number(trial.scores.get(name)) for trial in epochs], reducer)
        for item, epochs in grouped(trials, lambda trial: trial.item).items()
    }


def _reduced(values: list[float], reducer: str) -> float:
    """One score for an item's epochs, by one of Inspect's own reducers. NaN if too few were scored."""
    scored = [value for value in values if math.isfinite(value)]
    n, right = len(scored), sum(value >= 1 for value in scored)
    name, _, digits = reducer.rpartition("_")
    name, k = (name, int(digits)) if digits.isdecimal() else (reducer, 1)
    rules = {
        "median": lambda: statistics.median(scored),
        "mode": lambda: statistics.mode(scored),
        "majority": lambda: next((one for one in scored if 2 * scored.count(one) > len(values)), math.nan),
        "max": lambda: max(scored),
        "min": lambda: min(scored),
        "at_least": lambda: right >= k,
        "pass_at": lambda: 1 - math.comb(n - right, k) / math.comb(n, k) if n >= k else math.nan,
        "pass_k": lambda: math.comb(right, k) / math.comb(n, k) if n >= k else math.nan,
    }
    if name not in rules:
        raise InputError(f"The epoch reducer {reducer!r} is not Inspect's, and its results are not logged.")
    return float(rules[name]()) if scored else math.nan
