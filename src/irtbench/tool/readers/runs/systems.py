"""Tells systems apart: two runs of one model are reruns only if nothing that can change answers differs."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from irtbench.errors import name_some
from irtbench.responses import as_list
from irtbench.tool.readers.cells import label
from irtbench.tool.readers.choices import RUN_RULES, Choices
from irtbench.tool.readers.files import telling_parts
from irtbench.tool.readers.runs.run import Run, Settings, digest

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
# Settings of the model itself. Unlike the length of an answer, they have no reason to vary by task.
_OF_THE_MODEL = re.compile(r"load_in_|quant|lora|peft|adapter|reasoning_effort|model_sha")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
# Addresses and nested objects may hold a credential under any name.
_PRIVATE = re.compile(r"://|\{['\"]")
_LONGEST_VALUE = 40
_LONGEST_NAME = 100

SettingsOf = Callable[[Run], Settings | None]


def settings_of(given: Mapping[str, Any], besides: Collection[str] = (), prefix: str = "") -> dict[str, str]:
    """Logged settings as short texts, nested ones under dotted names, without those that change no answer."""
    return dict(_flattened({key: value for key, value in given.items() if key not in besides}, prefix, 5))


def _flattened(given: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    for key, value in given.items():
        if _LOGISTICS.fullmatch(key):
            continue
        if isinstance(value, dict) and depth:
            yield from _flattened(value, f"{prefix}{label(key)}.", depth - 1)
        elif (text := spelled(value)) and not (text == "False" and key in _OFF_BY_DEFAULT):
            yield prefix + label(key), text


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


def name_systems(runs: list[Run], choices: Choices) -> list[Run]:
    """The runs, with those of one model that differ in their settings named `model@setting=value`."""
    _separate_folders(runs)
    runs = _separated(runs, lambda run: run.variant or None, choices, bare=True)

    def settings(run: Run) -> Settings | None:
        return run.settings if choices.run in (None, *RUN_RULES) or run.is_named(str(choices.run)) else None

    runs = _separated(runs, settings, choices)
    for model, keys in _varying(runs, settings, lambda run: run.model).items():
        if mixed := name_some(sorted(filter(_OF_THE_MODEL.search, keys))):
            choices.caution(f"{model!r} ran different tasks with different {mixed}. Read each with --task.")
    if choices.run not in (None, "all"):
        return runs
    # Where a bank's number of shots is among a model's runs, only that run is read.
    wanted = as_list(choices.prefer.get("shots"))
    settled = {(run.model, run.task) for run in runs if run.shots in wanted}

    def shots(run: Run) -> Settings | None:
        return None if run.shots is None or (run.model, run.task) in settled else {"shots": str(run.shots)}

    return _separated(runs, shots, choices)


def _separate_folders(runs: list[Run]) -> None:
    """Logs that are named alike by their paths, as by a folder `out`, take the folders that differ."""
    alike = defaultdict(list)
    for run in runs:
        if run.named_by_path:
            alike[run.model].append(run)
    for group in alike.values():
        if len({(run.task, run.path.parent) for run in group}) > len({run.task for run in group}):
            for run, name in zip(group, telling_parts([run.path.parent for run in group]), strict=True):
                run.model = name if run.model in run.path.parts else f"{name}/{run.model}"


def _varying(runs: list[Run], settings: SettingsOf, group: Callable[[Run], Any]) -> dict[str, set[str]]:
    """By model, the settings that differ within a group of its runs."""
    groups = defaultdict(list)
    for run in runs:
        if (given := settings(run)) is not None:
            groups[run.model, group(run)].append(given)
    varying = defaultdict(set)
    for (model, _), own in sorted(groups.items()):
        for key in set().union(*own):
            if len({given.get(key, "") for given in own} - {None}) > 1:
                varying[model].add(key)
    return varying


def _separated(runs: list[Run], settings: SettingsOf, choices: Choices, *, bare: bool = False) -> list[Run]:
    """Runs renamed by the settings that differ within a task. With `bare`, by the values alone."""
    varying = _varying(runs, settings, lambda run: run.task)
    for model, keys in varying.items():
        choices.note(f"Runs of {model!r} differ in {name_some(sorted(keys))}, so they are separate models.")

    def name(run: Run) -> str:
        own = {key: one for key, one in (settings(run) or {}).items() if one and key in varying[run.model]}
        if bare or not own:
            return "@".join([run.model, *own.values()])
        parts = [f"{key}={own[key]}" for key in sorted(own, key=lambda key: ("#" in own[key], key))]
        text = ",".join(parts)
        return f"{run.model}@{text if len(text) <= _LONGEST_NAME else f'{parts[0]},#{digest(text)[:8]}'}"

    return [replace(run, model=name(run)) for run in runs]
