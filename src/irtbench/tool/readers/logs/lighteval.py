"""lighteval: `details/<model>/<stamp>/details_<task>_<stamp>.parquet`, with totals in `results/<model>/`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from irtbench.tool.readers.choices import USUAL_METRICS, Choices
from irtbench.tool.readers.files import STAMP, File, Json, absolute, optional_json, read_parquet
from irtbench.tool.readers.run import Question, Run, Suite, Total, Trial, digest, settings_of

_NAME = re.compile(rf"details_(.+)_({STAMP})\.parquet")


def recognises(file: File) -> bool:
    return bool(_NAME.fullmatch(file.path.name))


def read(paths: Iterable[Path], choices: Choices) -> Iterator[Run]:
    for path in paths:
        [(title, stamp)] = _NAME.findall(path.name)
        folder = next(one for one in absolute(path).parents if one.name != stamp)
        root = next((one for one in folder.parents[:8] if one.name == "details"), folder.parent)
        inner, name = folder.relative_to(root), f"results_{stamp}.json"
        results = optional_json(root.parent / "results" / inner / name) or optional_json(folder / name)
        general = results.part("config_general")
        # Windows forbids the `|` in a task's name, so a copied file has some other sign in its place.
        task = {_words(one): one for one in results.part("results")}.get(_words(title), title)
        run = Run("lighteval", path, general.text("model_name") or inner.as_posix(), task, [], stamp)
        run.usual_metrics = (*USUAL_METRICS, "em", "qem", "extractive_match")
        config = general.part("model_config") or general.part("generation_parameters")
        run.settings = settings_of(config, besides=["model_name"]) if general else None
        if choices.wants(task):
            _add_rows(run, choices)
        run.totals = {pair: _total(results, task, pair[0]) for pair in run.metrics}
        yield run


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name)


def _add_rows(run: Run, choices: Choices) -> None:
    seen: Counter[str] = Counter()
    for row in map(Json, read_parquet(run.path, ("doc", "metric", "metrics", "example")).to_pylist()):
        text = row.text("doc", "query") or row.text("example")
        seen[text] += 1
        # The rows are shuffled, and older releases give them no id, so the question stands for one.
        item = row.text("doc", "id") or digest(text)[:12] + (f".{seen[text]}" if seen[text] > 1 else "")
        run.trials.append(Trial(item, row.part("metric") or row.part("metrics")))
        run.questions[item] = Question(digest(text), text=text if choices.details else None)


def _total(results: Json, task: str, metric: str) -> Total:
    scores = {name: results.number("results", name, metric) for name in results.part("results")}
    total = Total(score=scores.get(task), stderr=results.number("results", task, f"{metric}_stderr"))
    config = results.part("config_tasks", task)
    for one in config.parts("metrics") or config.parts("metric"):
        if metric in one.texts("metric_name"):
            directions = one.get("higher_is_better"), one.at("higher_is_better", metric)
            total.higher_is_better = False not in directions
    # The overall score is the plain mean of the tasks'.
    tasks = [name for name in scores if scores[name] is not None and not re.search("^all$|:_average", name)]
    if (overall := scores.get("all")) is not None and task in tasks:
        total.suite = Suite("all", dict.fromkeys(tasks, 1.0), False, overall)
    return total
