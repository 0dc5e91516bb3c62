"""HELM: a run's `per_instance_stats.json`, with `run_spec.json` and `stats.json` beside it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from irtbench.errors import InputError
from irtbench.tool.readers.cells import as_option, label, letter
from irtbench.tool.readers.choices import USUAL_METRICS, Choices
from irtbench.tool.readers.files import File, Json, absolute, json_records, optional_json
from irtbench.tool.readers.run import Question, Run, Total, Trial, settings_of

# A run does not record its headline. These are from HELM's schemas, where another metric would be picked.
_HEADLINES = {
    "quasi_exact_match": r"babi_qa|bbq|boolq|civil_comments|entity_\w+|imdb|legal_support|legalbench|lsat_qa"
    r"|med_qa|raft|synthetic_reasoning|wikifact|decodingtrust_\w+",
    "f1_score": "narrative_qa|natural_qa|quac",
    "final_number_exact_match": "gsm",
    "exact_match_indicator": "dyck_language|gsm",
    "f1_set_match": "synthetic_reasoning_natural",
    "rouge_2": r"summarization_\w+|\w+_legal_summarization",
    "RR@10": "msmarco_regular",
    "NDCG@10": "msmarco_trec",
    "test_avg": "code_apps",
    "pass": "code_humaneval",
    "bleu_4": "wmt_14",
    "ifeval_strict_accuracy": "ifeval",
    "omni_math_accuracy": "omni_math",
    "wildbench_score_rescaled": "wildbench",
}
_SCORED_ON_VALID = {"boolq", "imdb", "natural_qa", "quac", "hellaswag", "truthful_qa", "msmarco"}
# Settings in a run's name that choose a scenario's class, and so may be absent from its arguments.
_PARTS = ("dataset", "subject", "subset", "task")
# Statistics that describe the request. Several are always 0 or 1, and would pass for scores.
_BOOKKEEPING = (
    *("num_", "finish_reason_", "prompt_truncated", "batch_size", "training_", "inference_", "estimated_"),
    *("max_prob", "logprob", "perplexity", "bits_per_byte", "predicted_index", "max_completion_length"),
    *("ece_", "platt_", "selective_", "completion_length", "prompt_length"),
)
_LIKE_SCORES = ("chain_of_thought_correctness", *USUAL_METRICS, "quasi_exact_match", "*accuracy", "*correct*")
# How many instances were run and how often, and where the run is shown.
_NOT_SETTINGS = (
    *("model", "max_eval_instances", "num_train_trials", "num_trials", "eval_splits", "groups"),
    *("max_train_instances", "data_augmentation"),
)


def recognises(file: File) -> bool:
    return "instance_id" in file.record and isinstance(file.record.get("stats"), list)


def read(paths: Iterable[Path], choices: Choices) -> Iterator[Run]:
    for path in paths:
        run = _described(path, optional_json(path.with_name("run_spec.json")))
        if choices.wants(run.task):
            run.trials = list(_trials(run, choices))
        beside = path.with_name("stats.json")
        stats = [stat for _, stat in json_records(beside)] if beside.is_file() else []
        for metric, split, mean in _means([one for one in stats if not one.at("name", "sub_split")], choices):
            run.totals[metric, split] = Total(score=mean)
        yield run


def _described(path: Path, spec: Json) -> Run:
    adapter = spec.part("adapter_spec")
    if not adapter.text("model") or not spec.text("name"):
        raise InputError(f"{path} needs HELM's run_spec.json beside it, which names the run and its model.")
    # Instance ids depend on the scenario and its arguments, and not on how a model was prompted.
    scenario, _, settings = spec.text("name").partition(":")
    in_name = dict(part.split("=", 1) for part in settings.split(",") if "=" in part)
    given = {key: one for key, one in in_name.items() if key in _PARTS} | spec.part("scenario_spec", "args")
    arguments = ",".join(f"{key}={label(value)}" for key, value in sorted(given.items()))
    task, stamp = f"{scenario}:{arguments}" if arguments else scenario, "/".join(absolute(path).parts[-3:-1])
    run = Run("HELM", path, adapter.text("model"), task, [], stamp)
    names = {scenario, *spec.texts("groups")}
    headlines = [key for key, some in _HEADLINES.items() if any(re.fullmatch(some, name) for name in names)]
    run.usual_metrics = (*headlines, *_LIKE_SCORES)
    run.usual_filters = ("valid", "test") if names & _SCORED_ON_VALID else ("test",)
    run.shots, run.stop_tokens = adapter.count("max_train_instances"), adapter.get("stop_sequences")
    run.settings = settings_of(in_name, [*_NOT_SETTINGS, *given]) | settings_of(adapter, _NOT_SETTINGS)
    return run


def _means(stats: list[Json], choices: Choices) -> Iterator[tuple[str, str, float]]:
    """The metric, split and mean of each statistic that is a score."""
    for stat in stats:
        metric, mean = stat.text("name", "name"), stat.number("mean")
        is_score = metric and (metric == choices.metric or not metric.startswith(_BOOKKEEPING))
        if is_score and mean is not None and not stat.at("name", "perturbation"):
            yield metric, stat.text("name", "split") or "test", mean


def _trials(run: Run, choices: Choices) -> Iterator[Trial]:
    # Each of a run's metrics writes its own entry for an instance.
    scores: dict[tuple[str, int, str], dict[str, Any]] = defaultdict(dict)
    for place, entry in json_records(run.path):
        if not (item := entry.text("instance_id")):
            raise InputError(f"{run.path}, {place} has no instance_id. Repair or remove it.")
        if entry.get("perturbation"):
            choices.note("Perturbed copies of instances were skipped, and the originals read.")
            continue
        for metric, split, mean in _means(entry.parts("stats"), choices):
            scores[item, entry.count("train_trial_index") or 0, split][metric] = mean
    answers = _details(run) if choices.details else {}
    for (item, trial, split), own in scores.items():
        yield Trial(item, own, trial + 1, split, answers=dict.fromkeys(own, answers.get((item, trial))))


def _details(run: Run) -> dict[tuple[str, int], str | None]:
    """Give the run its questions, and return the answer to each instance in each trial."""
    answers = {}
    for state in optional_json(run.path.with_name("scenario_state.json")).parts("request_states"):
        instance = state.part("instance")
        if instance.get("perturbation"):
            continue
        item, references = instance.text("id"), instance.parts("references")
        texts = tuple(one.text("output", "text") for one in references)
        right = [k for k, one in enumerate(references) if "correct" in one.texts("tags")]
        options = texts if len(right) < len(texts) else None
        key = None if not right else letter(right[0]) if options else texts[right[0]]
        run.questions[item] = Question(text=instance.text("input", "text") or None, options=options, key=key)
        if state.get("reference_index") is None:  # Otherwise each option was scored, and none written.
            reply = state.first("result", "completions").text("text")
            meant = state.text("output_mapping", reply)
            answer = letter(texts.index(meant)) if options and meant in texts else as_option(reply, options)
            answers[item, state.count("train_trial_index") or 0] = answer
    return answers
