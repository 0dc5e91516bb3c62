"""promptfoo: the JSON or JSON Lines of `promptfoo eval --output`. A system is a provider with a prompt."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from irtbench.errors import InputError
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import File, Json, json_records
from irtbench.tool.readers.run import Question, Run, Trial, digest, numbered, settings_of


def recognises(file: File) -> bool:
    rows = file.record, file.record.first("results"), file.record.first("results", "results")
    return any(row.has("testIdx", "provider") for row in rows)


def read(paths: Iterable[Path], choices: Choices) -> Iterator[Run]:
    for path in paths:
        log, *lines = (record for _, record in json_records(path))
        summary = Json(results=[log, *lines]) if "testIdx" in log else log.part("results") or log
        _check_counts(path, summary)
        # `promptIdx` numbers the pairs of provider and prompt.
        columns = defaultdict(list)
        for row in summary.parts("results"):
            provider = row.text("provider", "label") or row.text("provider", "id") or row.text("provider")
            columns[provider, row.text("prompt", "label"), row.text("promptIdx")].append(row)
        for (provider, prompt, index), rows in columns.items():
            run = Run("promptfoo", path, provider, "promptfoo", numbered(map(_trial, rows)))
            run.stamp, run.usual_metrics = summary.text("timestamp"), ["success"]
            has_twin = sum(key[:2] == (provider, prompt) for key in columns) > 1
            run.settings = settings_of({"prompt": prompt, "promptIdx": index if has_twin else None})
            for row in rows:
                if given := row.at("testCase", "vars") or row.get("vars"):
                    run.questions[row.text("testIdx")] = Question(digest(json.dumps(given, sort_keys=True)))
            yield run


def _trial(row: Json) -> Trial:
    if row.get("failureReason") == 2:  # Anything but a failed assertion.
        return Trial(row.text("testIdx"), {}, fault="error")
    scores = row.part("namedScores") | {key: row.get(key) for key in ("success", "score")}
    return Trial(row.text("testIdx"), scores)


def _check_counts(path: Path, summary: Json) -> None:
    """Its totals are of all systems together."""
    counts = [summary.count("stats", key) or 0 for key in ("successes", "failures", "errors")]
    passed = [row.get("success") is True for row in summary.parts("results")]
    if any(counts) and (sum(passed), len(passed)) != (counts[0], sum(counts)):
        raise InputError(
            f"{path} gives {counts[0]:,} successes of {sum(counts):,}, and its rows give {sum(passed):,} of "
            f"{len(passed):,}. If it was filtered or edited, export the whole evaluation again."
        )
