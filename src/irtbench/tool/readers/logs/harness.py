"""lm-evaluation-harness, from 0.4.0: `samples_<task>_<stamp>.jsonl`, beside `results_<stamp>.json`."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from irtbench.errors import InputError
from irtbench.responses import as_list
from irtbench.tool.readers.cells import as_option, label, letter, number, option_texts
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import STAMP, CutShort, File, Json, absolute, json_records, load_json
from irtbench.tool.readers.long_table import agrees
from irtbench.tool.readers.run import Question, Run, Suite, Total, Trial, digest, settings_of, spelled

_NAMING_ARGUMENTS = ("peft", "delta", "pretrained", "model", "path", "engine")
_SAMPLES = re.compile(rf"samples_(.+?)(?:_({STAMP}).*)?", re.IGNORECASE)
_NOT_METRIC = re.compile(r"doc(_id)?|target|arguments|(filtered_)?resps|filter|metrics|.*_(hash|per_repeat)")
# For logs older than 0.4.7 that come without their results file, as the leaderboard's details do.
_KNOWN_FILTERS = {task: ["strict-match", "flexible-extract"] for task in ("gsm8k", "gsm8k_cot")}
_SEEDS = ("random_seed", "numpy_seed", "torch_seed", "fewshot_seed")
_PROMPT = ("description", "doc_to_text", "doc_to_choice", "doc_to_target", "gen_prefix")
_TEXTS = (
    *("question", "Question", "problem", "input", "query", "sentence"),
    *("ctx", "goal", "prompt", "text", "q"),
)

Shares = dict[str, float]


def recognises(file: File) -> bool:
    if re.fullmatch(rf"samples_.+_{STAMP}\.jsonl?(\.gz)?", file.path.name):
        return file.is_json
    row = file.record
    shows_it = not row.keys().isdisjoint(("doc", "resps", "filtered_resps", "doc_hash"))
    named_so = file.path.name.startswith("samples_") and "model" not in row
    return "doc_id" in row and (shows_it or named_so) or _is_results(row)


def _is_results(record: Json) -> bool:
    describes_a_run = record.keys() & {"configs", "n-shot", "n-samples"} or record.at("config", "model_args")
    return bool(record.part("results") and describes_a_run)


def read(paths: Iterable[Path], choices: Choices) -> list[Run]:
    runs, summaries = [], {}
    for path in paths:
        if not path.name.startswith("samples_") and _is_results(record := File(path).record):
            summaries[path] = record
        else:
            run, results = _identified(path, choices)
            runs.append(_with_rows(run, results, json_records(path), choices))
    logged = {(run.path.parent, run.stamp, run.task) for run in runs}
    tasks = {run.task for run in runs}
    for path, results in summaries.items():
        stamp = "".join(re.findall(STAMP, path.name)[:1])
        # A saved result of `simple_evaluate` holds its samples.
        for task in results.part("samples"):
            run = _run(path, task, results.text("date") or stamp, path.stem, results)
            rows = ((task, row) for row in results.parts("samples", task))
            runs.append(_with_rows(run, results, rows, choices))
        # A model that ran without --log_samples has no scores, and must not go unnoticed.
        for task in sorted(tasks.intersection(results["results"])):
            if "samples" not in results and (path.parent, stamp, task) not in logged:
                runs.append(_run(path, task, stamp, absolute(path).parent.name, results))
    if not runs:
        raise InputError(f"{next(iter(summaries))} holds only totals. Give the folder of --log_samples.")
    return runs


def _identified(path: Path, choices: Choices) -> tuple[Run, Json]:
    """A samples file's run, still without trials, and the results file that describes it."""
    stem = re.sub(r"\.(jsonl?|ndjson)(\.gz)?$", "", path.name, flags=re.IGNORECASE)
    named = _SAMPLES.fullmatch(stem)
    stamp, model = named and named[2] or "", absolute(path).parent.name
    found = path.parent.glob(f"*_{stamp}.json*" if stamp else "results.json")
    beside = sorted(one for one in found if re.fullmatch(r"(?!samples_).*\.json(\.gz)?", one.name))
    results = load_json(beside[0]) if beside else Json()
    if named:
        return _run(path, named[1], stamp, model, results), results
    # Before 0.4.3 the file is <model arguments>_<task>, and both may hold underscores.
    hints = [*results.part("results"), *choices.task, *as_list(choices.prefer.get("task"))]
    task = max((hint for hint in hints if stem.endswith(f"_{hint}")), key=len, default=stem)
    if arguments := re.search(r"pretrained__([^,]+)", stem.removesuffix(f"_{task}")):
        model = arguments[1]
        # That results.json is of whichever model ran last.
        if _model_name(results).replace("__", "/").strip("/") != model.replace("__", "/").strip("/"):
            results = Json(configs=results.get("configs"))
    return _run(path, task, stamp, model, results), results


def _run(path: Path, task: str, stamp: str, fallback: str, results: Json) -> Run:
    run = Run("lm-eval", path, _model_name(results) or fallback.replace("__", "/"), task, [], stamp)
    run.named_by_path = not _model_name(results) and "__" not in fallback
    run.groups = _groups(results, task)
    counts = results.part("n-samples", task)
    run.planned = results.count("results", task, "sample_len") or counts.count("effective")
    run.size, run.shots = counts.count("original"), results.count("n-shot", task)
    run.chat_template = bool(results["chat_template"]) if "chat_template" in results else None
    run.stop_tokens = results.at("configs", task, "generation_kwargs", "until")
    if config := results.part("config"):
        arguments = _arguments(config.get("model_args"))
        dtype = (config.text("model_dtype") or arguments.text("dtype") or "auto").removeprefix("torch.")
        run.variant = {"revision": arguments.text("revision") or "main", "dtype": dtype}
        run.settings = _settings(results, task)
    return run


def _with_rows(run: Run, results: Json, rows: Iterable[tuple[str, Json]], choices: Choices) -> Run:
    """The run with its trials and totals. The rows of a task that is not wanted are not even opened."""
    if not choices.wants(run.task, run.groups):
        return run
    filters = [one.text("name") for one in results.parts("configs", run.task, "filter_list")]
    filters = filters or _KNOWN_FILTERS.get(run.task, [])
    seen: Counter[str] = Counter()
    # By metric and filter, each item's score over its repeats, which need not be their mean.
    reduced: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    try:
        for place, row in rows:
            if not (item := row.text("doc_id")):
                raise InputError(f"{run.path}, {place} has no doc_id. Repair or remove the row.")
            # Before 0.4.7 a row does not name its filter: an item's n-th row belongs to the n-th filter.
            turn = seen[item]
            seen[item] += 1
            implied = filters[turn % len(filters)] if filters else str(turn + 1) if turn else "none"
            filter = row.text("filter") or implied
            metrics = [key for key in row.texts("metrics") or row if not _NOT_METRIC.fullmatch(key)]
            repeats = {key: as_list(row.at("scores_per_repeat", key)) or [row.get(key)] for key in metrics}
            answers = {metric: _answer(row, metric) for metric in metrics if choices.details}
            for k in range(max(map(len, repeats.values()), default=1)):
                scores = {metric: values[k % len(values)] for metric, values in repeats.items()}
                run.trials.append(Trial(item, scores, k + 1, filter, answers=answers, place=place))
            for metric, values in repeats.items():
                own = number(row.get(metric))
                if len(values) > 1 and not agrees(sum(map(number, values)) / len(values), own):
                    reduced[metric, filter][item] = own
            if not turn:
                question = _question(row) if choices.details else Question()
                run.questions[item] = question._replace(fingerprint=fingerprint(row))
    except CutShort:
        run.unfinished = "is cut short"
    run.groups = [group for group in run.groups if choices.wants(group)] or run.groups
    run.totals = {pair: _total(results, run, *pair, reduced[pair]) for pair in run.metrics}
    return run


# What the results file says of the score


def _total(results: Json, run: Run, metric: str, filter: str, reduced: dict[str, float]) -> Total:
    own, listed = results.part("results", run.task), results.parts("configs", run.task, "metric_list")
    total = Total(score=own.number(f"{metric},{filter}"), stderr=own.number(f"{metric}_stderr,{filter}"))
    config = next((one for one in listed if one.get("metric") == metric), Json())
    directions = results.at("higher_is_better", run.task, metric), config.get("higher_is_better")
    total.higher_is_better = False not in directions
    # Where a task has a function of its own, its source code is logged.
    rule = config.text("aggregation").removeprefix("def ").partition("(")[0]
    total.aggregate = "" if rule in ("mean", "nanmean") else rule[:40]
    total.reducer, total.reduced = "its score for the repeats" if reduced else "", reduced
    # The suite is the outermost group that was asked for and has a score.
    figures, key = Json(results.part("results") | results.part("groups")), f"{metric},{filter}"
    for group in run.groups:
        if (score := figures.number(group, key)) is not None:
            stderr = figures.number(group, f"{metric}_stderr,{filter}")
            total.suite = Suite(group, *_shares(results, figures, group, key), score, stderr)
    return total


def _groups(results: Json, task: str) -> list[str]:
    """The groups that hold a task, the outermost last."""
    tree, chain = results.part("group_subtasks"), [task]
    while outer := [name for name in tree if chain[-1] in tree.texts(name) and name not in chain]:
        chain.append(outer[0])
    return chain[1:]


def _shares(results: Json, figures: Json, name: str, key: str, depth: int = 5) -> tuple[Shares, bool]:
    """Each task's share of a group's score, and whether that is just its share of the items.

    The weights are not logged, so they are those of the first rule that gives the group's score.
    """
    children = [child for child in results.texts("group_subtasks", name) if child != name and depth]
    parts = [part for child in children if (part := _shares(results, figures, child, key, depth - 1)[0])]
    if not parts:
        return ({} if children or figures.number(name, key) is None else {name: 1.0}), True
    size = {task: results.count("n-samples", task, "effective") or 1 for part in parts for task in part}
    rules: list[Mapping[str, float]] = [
        size,
        dict.fromkeys(size, 1),
        {task: share for part in parts for task, share in part.items()},
        {task: share * sum(map(size.__getitem__, part)) for part in parts for task, share in part.items()},
    ]
    shares = [{task: weight / sum(rule.values()) for task, weight in rule.items()} for rule in rules]
    scores = [sum(one[task] * (figures.number(task, key) or 0) for task in one) for one in shares]
    best = next((k for k, score in enumerate(scores) if agrees(score, number(figures.at(name, key)))), 0)
    return shares[best], best == 0


# What the results file says of the model, and of how it was asked


def _arguments(given: Any) -> Json:
    """Arguments as a dictionary, or as text such as `a=1,b=[2,3]`."""
    if not isinstance(given, str):
        return Json.of(given)
    pairs = (part.partition("=") for part in re.split(r",(?=\s*[\w.]+\s*=)", given.strip(" ,")))
    return Json({key.strip(): value.strip() for key, _, value in pairs if value})


def _model_name(results: Json) -> str:
    arguments = _arguments(results.at("config", "model_args"))
    return next(filter(None, [results.text("model_name"), *map(arguments.text, _NAMING_ARGUMENTS)]), "")


def _settings(results: Json, task: str) -> dict[str, str | None]:
    """All else that can change answers. None stands for what this release did not log."""
    config, own = results.part("config"), results.part("configs", task)
    found: dict[str, str | None] = {
        **settings_of(_arguments(config.get("model_args")), besides=("revision", "dtype")),
        **settings_of(_arguments(config.get("gen_kwargs")) | own.part("generation_kwargs")),
        **{key: spelled(results.get(key) or "") for key in ("chat_template", "system_instruction")},
    }
    if results.get("chat_template") and results.at("n-shot", task):
        found["fewshot_as_multiturn"] = spelled(results.get("fewshot_as_multiturn")) or None
    logged = {key: config.get(key) for key in (*_SEEDS, "model_sha")}
    logged["backend"] = re.sub("^(huggingface|hf-auto)$", "hf", config.text("model"))
    logged["task_version"] = results.at("versions", task)
    found |= {key: spelled(value) or None for key, value in logged.items()}
    keys = ("dataset_path", "dataset_name", "test_split", *_PROMPT)
    return found | {key: spelled(own.get(key)) if own else None for key in keys}


# The question and the model's answer in a row


def fingerprint(row: Mapping[str, Any]) -> str | None:
    """The row's `doc_hash`, computed as the harness does for releases that logged none."""
    if row.get("doc_hash") or not row.get("doc"):
        return label(row.get("doc_hash")) or None
    return digest(json.dumps(row["doc"], indent=2, ensure_ascii=False))


def _requests(row: Json) -> list[list[Any]]:
    """The arguments of each request: a prompt, and a continuation or the settings of generation."""
    requests = row.part("arguments").values() or as_list(row.get("arguments"))
    return [[*(one.values() if isinstance(one, dict) else as_list(one)), None, None] for one in requests]


def _options(row: Json) -> list[str]:
    """What the model chose among, as it was asked. Empty if it wrote an answer."""
    requests = _requests(row)
    if len(requests) < 2 or not all(isinstance(part, str) for one in requests for part in one[:2]):
        return []
    # Mutual information asks for every option a second time, without the question.
    requests = [one for one in requests if one[0]] or requests
    if len({one[1] for one in requests}) > 1:
        return [one[1].removeprefix(" ") for one in requests]
    return [one[0].rpartition("\n")[2] for one in requests]  # WinoGrande varies what comes before.


def _question(row: Json) -> Question:
    doc, target, asked = row.part("doc"), row.get("target"), tuple(map(label, _options(row)))
    candidates = [*map(doc.get, _TEXTS), *(one[0] for one in _requests(row))]
    text = label(next((one for one in candidates if isinstance(one, str)), None)) or None
    in_doc = option_texts(doc.get("choices") or doc.get("options"))
    if not asked:
        # GSM8K's target is a worked solution that ends in `#### 18`.
        key = None if isinstance(target, list | dict) else label(label(target).rpartition("#### ")[2])
        return Question(text=text, options=in_doc, key=key or None)
    letters = [letter(k) for k in range(len(asked))]
    options = in_doc if in_doc and [one.strip("() ") for one in asked] == letters else asked
    # A number is a position, even where the options are numbers too.
    key = {str(k): name for k, name in enumerate(letters)}.get(label(target)) or as_option(target, asked)
    return Question(text=text, options=options, key=key if key in letters else None)


def _answer(row: Json, metric: str) -> str | None:
    """The option that `metric` takes as chosen, or the answer that the filter extracted."""
    replies = [next(iter(as_list(reply)), None) for reply in as_list(row.get("filtered_resps"))]
    if not (options := _options(row)):
        return next((label(one) for one in replies[:1] if isinstance(one, str) and one != "[invalid]"), None)
    scores, n = [number(reply) for reply in replies], len(options)
    if len(scores) < n or not all(map(math.isfinite, scores)):
        return None
    if metric == "acc_mutual_info" and len(scores) == 2 * n:
        scores = [given - alone for given, alone in zip(scores[:n], scores[n:], strict=True)]
    elif metric in ("acc_norm", "acc_bytes"):
        sizes = [len(one.encode(errors="replace") if metric == "acc_bytes" else one) for one in options]
        scores = [score / size if size else -math.inf for score, size in zip(scores, sizes, strict=False)]
    return letter(max(range(n), key=scores.__getitem__))
