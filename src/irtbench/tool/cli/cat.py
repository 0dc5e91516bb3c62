"""`irtbench cat`, from top to bottom: its options, the test that they choose, the run, and the report.

A run starts the model's program, opens the saved test and resumes it, asks until the test is done, and saves
the result. Those parts are in `tool/live/`. `race` shares the run, and the options in `Live`.
"""

import json
import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import irtbench
from irtbench.errors import InputError, counted, warn
from irtbench.tool.cli.options import (
    Data,
    FormatOption,
    IdsOption,
    OptionalBankOption,
    TrustIdsOption,
    flag,
    option,
)
from irtbench.tool.cli.output import (
    Format,
    check_outputs,
    check_table_path,
    print_table,
    save_table,
    say,
    with_interval,
)

if TYPE_CHECKING:
    import pandas as pd

    from irtbench.tool.live.benchmark import Benchmark
    from irtbench.tool.live.program import Program
    from irtbench.tool.live.saved_test import Answer, LiveTest, SavedTest

NOT_SHOWN = 3  # the exit status of a gate that does not pass, and of a race with no winner
DIFFERENCE = ["difference", "difference_low", "difference_high"]
_ACCURACY = ["full_accuracy", "full_accuracy_low", "full_accuracy_high"]
_TRACE_HEADERS = ("step,item,response,probability,", "step,item,response,theta,se,", "leader,n_items,model,")
_INTERRUPTED = 130
_LONGEST_TIMEOUT = 10**6
_WIDEST_MARGIN = 50
_LIKE_A_SHARE = 0.1  # so few points were probably meant as a share

Goal = dict[str, Any]  # the settings that the user gave, as the test's class takes them
Preset = Literal["default", "atlas", "fluid"]


# The options


@dataclass(frozen=True)
class Live:
    """The options of any live test."""

    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND", help="Runs the model.")] = None
    bank: OptionalBankOption = None
    ids: IdsOption = None
    max_items: Annotated[int | None, option("N", "Stop after this many items of a model.", min=1)] = None
    budget: Annotated[float | None, option("COST", "Stop when the replies' costs reach this.")] = None
    parallel: Annotated[int, option("N", "Ask N copies of the command at once.", min=1)] = 1
    seed: Annotated[int | None, option("N", "Default: a new one, or the saved test's.", min=0)] = None
    out: Annotated[Path | None, option("FILE", "The saved test. Default: a new file here.")] = None
    timeout: Annotated[float, option("SECONDS", "Skip an item after this long; 0 waits for ever.")] = 600
    max_failures: Annotated[int, option("N", "The fewest failures in a row that pause the test.", min=1)] = 3
    retry_skipped: Annotated[bool, flag("--retry-skipped", "Ask skipped items again.")] = False
    exposure_log: Annotated[Path | None, option("FILE", "Append a JSON line for each item shown.")] = None
    trace: Annotated[Path | None, option("FILE", "Write a table of the estimates after each step.")] = None
    metric: Annotated[str | None, option("NAME", "The lm_eval metric or Inspect scorer.")] = None
    filter: Annotated[str | None, option("NAME", "The lm_eval answer filter.")] = None
    threshold: Annotated[float | None, option("X", "Count their scores of X or more as right.")] = None
    lower_is_better: Annotated[bool, flag("--lower-is-better", "1 is the bad score.")] = False
    trust_ids: TrustIdsOption = False
    format: FormatOption = Format.table

    def __post_init__(self) -> None:
        if not 0 <= self.timeout <= _LONGEST_TIMEOUT:
            raise InputError(f"--timeout takes 0 to {_LONGEST_TIMEOUT:,} seconds, not {self.timeout:g}.")
        if self.bank is not None and self.ids is not None:
            raise InputError("--ids stands in for a bank: give one or the other.")

    def goal(self, **settings: Any) -> Goal:
        """These settings and the limits, less those that were not given."""
        settings |= {"max_items": self.max_items, "budget": self.budget}
        return {key: value for key, value in settings.items() if value is not None}


def cat(
    live: Live,
    margin: Annotated[float | None, option("POINTS", "Stop when accuracy is known this closely (3).")] = None,
    se: Annotated[float | None, option("X", "Or stop at this standard error of ability, on --bank.")] = None,
    baseline: Annotated[Path | None, option("DATA", "Another model's full run, to differ from.")] = None,
    within: Annotated[float | None, option("POINTS", "A gate: how far behind --baseline may pass.")] = None,
    baseline_model: Annotated[str | None, option("MODEL", "Which model of --baseline.")] = None,
    task: Annotated[list[str] | None, option("NAME", "Which task of --baseline. May repeat.")] = None,
    epochs: Annotated[int | None, option("K", "Ask each item up to K times.", min=1)] = None,
    plan: Annotated[bool, flag("--plan", "Only say how many items this will take.")] = False,
    name: Annotated[str | None, option("MODEL", "The model's name. Default: taken from the command.")] = None,
    min_items: Annotated[int | None, option("N", "Ask at least this many.", min=1)] = None,
    preset: Annotated[Preset | None, typer.Option(help="For ability: our test, or a published one.")] = None,
    max_exposure: Annotated[
        float | None, option("SHARE", "Cap on the share of tests that see an item.")
    ] = None,
) -> None:
    """Measure or gate a running model, from a few of its items.

    \b
      irtbench cat --bank gsm8k -- lm_eval --model hf --model_args pretrained=MODEL
      irtbench cat --baseline logs --within 2 --parallel 8 -- inspect eval task.py --model MODEL
      irtbench cat --ids ids.txt --margin 5 -- python model.py

    Any other program reads lines like {"item": "17"} and answers each with a line like
    {"item": "17", "correct": true}. Every answer is saved at once: run the same command again to resume.
    A gate that does not pass exits with status 3.
    """
    goal = live.goal(
        margin=as_share(margin, "--margin"),
        within=as_share(within, "--within"),
        se=se,
        preset=preset,
        epochs=epochs,
        min_items=min_items,
        max_exposure=max_exposure,
    )
    _check_goal(goal, live, has_baseline=baseline is not None)
    if baseline is None and (within is not None or baseline_model or task):
        raise InputError("Each of --within, --baseline-model and --task needs --baseline DATA.")
    benchmark = load_benchmark(live, baseline, baseline_model, task)
    if benchmark.baseline is not None and benchmark.baseline.clusters is not None:
        doubt = "The baseline's log clusters its items, which only `compare` on full runs allows for."
        if within is not None:
            raise InputError(f"{doubt} This gate could pass what that would not.")
        warn(f"{doubt} The difference's limits here are for items that are independent.")
    if plan:
        _print_plan(live, benchmark, goal)
        return

    run = Run(live, benchmark, goal, {None: live.command or []}, name)
    run.ask(_new_test, _progress)
    result = _result(run)
    run.finish(result)
    _report(run, result)
    run.save_trace()
    if within is not None and not run.test.passed:
        raise typer.Exit(NOT_SHOWN)


def as_share(points: float | None, flag: str) -> float | None:
    if points is None:
        return None
    if not 0 <= points < _WIDEST_MARGIN:
        raise InputError(f"{flag} is in points, from 0 to under {_WIDEST_MARGIN}, and not {points:g}.")
    if 0 < points <= _LIKE_A_SHARE:
        warn(f"{flag} is in points, so {points:g} needs nearly every item. Did you mean {100 * points:g}?")
    return points / 100


def _check_goal(goal: Goal, live: Live, *, has_baseline: bool) -> None:
    """Refuse options that contradict each other, or that the chosen kind of test would ignore."""
    given = {*goal, *["baseline"] * has_baseline, *["parallel"] * (live.parallel > 1)}
    excluded = {
        "within": {"margin", "se", "preset", "epochs", "max_exposure"},
        "margin": {"se", "preset"},
        "preset": {"baseline", "epochs", "parallel"} if _is_published(goal) else set(),
    }
    for one, others in excluded.items():
        if one in given and others & given:
            other = min(others & given).replace("_", "-")
            raise InputError(f"--{one} and --{other} are for different tests: leave one out.")
    if _is_for_ability(goal) and live.bank is None:
        raise InputError("An ability is on a bank's scale: give --bank BANK.")
    if goal.get("margin") == 0 and not given & {"max_items", "budget"}:
        raise InputError("--margin 0 gives a test of fixed length: say how long with --max-items N.")


# The test that they choose


def _is_for_ability(goal: Goal) -> bool:
    return "se" in goal or "preset" in goal


def _is_published(goal: Goal) -> bool:
    return goal.get("preset", "default") != "default"


def load_benchmark(
    live: Live, baseline: Path | None = None, model: str | None = None, tasks: list[str] | None = None
) -> "Benchmark":
    """Read the bank, the ids and the baseline, and make sure that no output would replace them."""
    from irtbench.bank.matching import match_items, preferences
    from irtbench.tool.live.benchmark import Benchmark, one_run, read_ids

    if live.trace:  # The saved test and the exposure log need no such check: they refuse any other file.
        check_outputs({"--trace": live.trace}, [live.bank, live.ids, baseline])
        _check_trace(live.trace)
    bank = None if live.bank is None else irtbench.load_bank(live.bank)
    for warning in bank.warnings if bank else ():
        warn(f"When the bank was fitted: {warning}")
    scoring: dict[str, Any] = {"metric": live.metric, "filter": live.filter, "threshold": live.threshold}
    run = None
    if baseline is not None:
        runs = Data([baseline], tasks, **scoring).read(prefer=preferences(bank) if bank else None)
        run = one_run(runs, model)
        run = run if bank is None else match_items(run, bank, trust_ids=live.trust_ids)
    ids = None if live.ids is None else read_ids(live.ids)
    return Benchmark(bank, ids, run, live.lower_is_better, live.trust_ids, **scoring)


def _new_test(benchmark: "Benchmark", saved: "SavedTest | None", goal: Goal) -> Any:
    """A test of accuracy, of ability or against a gate, which has asked nothing."""
    bank, settings = benchmark.bank, dict(goal)
    if not _is_published(goal):
        settings |= benchmark.scoring | {"baseline": benchmark.baseline_scores}
        if "within" in goal:
            return irtbench.GateTest(bank=bank, **settings)
        were_whole = bool(saved and saved.answers and saved.settings.get("epochs", 1) == 1)
        settings["epochs"] = benchmark.epochs(goal.get("epochs"), as_one_answer=were_whole)
    if bank and _is_for_ability(goal):
        return irtbench.AdaptiveTest(bank, **settings)
    if goal.get("margin") == 0:
        settings["margin"] = None
    return irtbench.AccuracyTest(bank or benchmark.items, **settings)


def _print_plan(live: Live, benchmark: "Benchmark", goal: Goal) -> None:
    from irtbench.sampling.replay import plan
    from irtbench.tool.live.harness_and_inspect import make_program
    from irtbench.tool.live.program import Pool

    if _is_published(goal):
        raise InputError("--plan is for the sampled test, and not for a published preset.")
    if benchmark.listed is None and (command := live.command):
        with Pool(lambda model: make_program(command, benchmark, "")) as pool:
            benchmark = benchmark.with_task(pool.idle(None).load_task())
    test = _new_test(benchmark, None, goal)
    full_run = len(test.items) * test.settings.get("epochs", 1)
    print_table(plan(test).astype(int).assign(full_run=full_run), live.format)
    say("No model was asked. These are the median and a range for a model of unknown strength.")


# The run


class Run:
    """One run of `cat` or `race`.

    Args:
        commands: by the model's name in a race, and otherwise under None.
        name: the model's name, if the user gave it.
    """

    test: Any
    saved: "SavedTest"

    def __init__(
        self, live: Live, benchmark: "Benchmark", goal: Goal, commands: dict[Any, list[str]], name: str | None
    ) -> None:
        from irtbench.tool.live.commands import model_name

        if not all(commands.values()):
            raise InputError("Give the model's command after --, as in: -- python model.py")
        self.live, self.benchmark, self.goal, self.commands = live, benchmark, goal, commands
        self.is_race, self.is_named = None not in commands, bool(name)
        self.name = name or (", ".join(commands) if self.is_race else model_name(commands[None]))

    def ask(self, new_test: Callable[..., Any], progress: Callable[["Run"], str]) -> None:
        """Open the saved test, load the task, resume, and ask until the test is done.

        `new_test(benchmark, saved, goal)` makes a test, and `progress(run)` says where it stands.
        """
        from irtbench.tool.live.loop import Loop
        from irtbench.tool.live.program import Pool

        live = self.live
        try:
            with Pool(self._program) as pool:
                first = pool.idle(next(iter(self.commands)))
                self._open(first)
                self.benchmark = self.benchmark.with_task(first.load_task())
                live_test = self._resume(new_test)
                loop = Loop(live_test, pool, say, live.parallel, live.max_failures, live.exposure_log)
                for answer in loop.run():
                    self._say_step(answer, progress)
                    if self.is_race:
                        pool.keep_only(self.test.remaining)
        except KeyboardInterrupt:
            say("Interrupted. The answers so far are saved: run the same command again to resume.")
            raise typer.Exit(_INTERRUPTED) from None
        if not self.test.n_items:
            raise InputError("Under this exposure cap, the test may use no item. Raise --max-exposure.")

    def _program(self, model: str | None) -> "Program":
        from irtbench.tool.live.harness_and_inspect import Harness, make_program

        command, name = self.commands[model], model or self.name
        partial_credit = not _is_published(self.goal)
        program = make_program(command, self.benchmark, name, self.live.timeout, partial_credit)
        if isinstance(program, Harness) and "budget" in self.goal:
            raise InputError("lm_eval reports no costs, so --budget cannot hold. Give --max-items.")
        return program

    def _open(self, program: "Program") -> None:
        """Check the outputs, and find the saved test of this command and benchmark, or begin one."""
        from irtbench.tool.live.benchmark import fingerprint, identity
        from irtbench.tool.live.saved_test import VERSION, SavedTest, check_exposure_log, open_test

        live, benchmark = self.live, self.benchmark
        words = [word for command in self.commands.values() for word in command]
        scoring = [f"{one}" for one in (live.metric, live.filter, live.threshold) if one is not None]
        command = fingerprint([*words, *scoring])
        # The model is waited for only if nothing else lists the items, so that most refusals come at once.
        items = benchmark.listed or replace(benchmark, task=program.load_task()).items
        bank = identity(benchmark.bank or items)
        mark = fingerprint([command, self.name if self.is_named else "", *map(str, bank.values())])[:8]
        stem = f"{'race' if self.is_race else 'cat'}-{mark}"

        out = live.out or Path(f"{stem}.json")
        check_outputs({"--out": out, "--exposure-log": live.exposure_log, "--trace": live.trace})
        if live.exposure_log:
            check_exposure_log(live.exposure_log)
        new = SavedTest.blank(self.name, command, bank)
        saved, kept = open_test(
            live.out, new, stem, live.seed, named=self.is_named, reopen=live.retry_skipped
        )
        if kept:
            say(f"{kept} is kept, and a new test starts. To carry that one on instead, give --out {kept}.")
        if saved.version < VERSION:
            # An older file may hold a key: in its name, which was the command's start, or in an error.
            if not self.is_named and " ".join(words).startswith(saved.model):
                saved.model = self.name
            for answer in saved.answers:
                answer.problem = answer.problem and program.redact(answer.problem)
        self.saved = saved

    def _resume(self, new_test: Callable[..., Any]) -> "LiveTest":
        from irtbench.tool.live.saved_test import resume

        live, saved, benchmark = self.live, self.saved, self.benchmark
        seed = live.seed if live.seed is not None else saved.settings.get("seed", secrets.randbelow(10**9))
        start = partial(new_test, benchmark, saved)
        live_test = resume(saved, start, self.goal | {"seed": seed}, retry_skipped=live.retry_skipped)
        self.test = live_test.test
        saved.higher_is_better = benchmark.higher_is_better
        saved.weights = None if benchmark.weights is None else benchmark.weights.to_dict()
        say(f"Testing {saved.model!r} on {counted(len(self.test.items), 'item')}, with seed {seed}.")
        n_saved = len(saved.answers)
        say(f"Resuming {saved.path}, with {n_saved:,} saved." if n_saved else f"Saving to {saved.path}.")
        if benchmark.task and benchmark.task.protocol["source"] == "Inspect":
            say(f"Inspect's logs go to {benchmark.task.log_dir or saved.log_dir}.")
        return live_test

    def _say_step(self, answer: "Answer", progress: Callable[["Run"], str]) -> None:
        asked = f"{answer.model or ''} item {answer.item:<6}".lstrip()
        if answer.correct is None:
            say(f"      {asked} skipped: {answer.problem}")
        else:
            words = {1.0: "right", 0.0: "wrong"} if self.benchmark.higher_is_better else {}
            outcome = words.get(answer.correct, f"{answer.correct:.3f}")
            say(f"{self.test.n_items:>4}  {asked} {outcome}  {progress(self)}".rstrip())

    def finish(self, result: "pd.DataFrame") -> None:
        """Save the result, which marks the test as finished, and say why it stopped."""
        test, saved = self.test, self.saved
        saved.result = json.loads(result.reset_index().to_json(orient="records", double_precision=15))
        saved.write()
        size = len(test.items) * test.settings.get("epochs", 1) * len(self.commands)
        cost = "" if math.isnan(saved.cost()) else f", at a cost of {saved.cost():,.6g}"
        say(f"Stopped after {test.n_items:,} of {size:,} items{cost}: {test.stop_reason}.")
        if test.n_skipped:
            effect = "theta may be too high" if _is_published(self.goal) else "the limits allow for that"
            warn(f"{counted(test.n_skipped, 'item')} skipped without an answer: {effect}.")

    def save_trace(self) -> None:
        if self.live.trace:
            _check_trace(self.live.trace)  # again, since a test may take hours
            save_table(self.test.trace, self.live.trace)


def _check_trace(path: Path) -> None:
    """Stop unless the path is free, or holds an earlier trace."""
    import pyarrow.parquet

    check_table_path(path)
    if path.is_file() and path.stat().st_size:
        try:
            header = ",".join(pyarrow.parquet.read_schema(path).names)
        except (ValueError, OSError):
            with path.open(errors="replace") as file:
                header = file.readline(1000).replace("\t", ",")
        if not header.startswith(_TRACE_HEADERS):
            raise InputError(f"{path} exists and is not a trace: delete it, or choose another --trace.")


# The report


def in_points(difference: float, low: float, high: float) -> str:
    return f"{100 * difference:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"


def _progress(run: Run) -> str:
    test = run.test
    if _is_for_ability(run.goal):
        return f"theta {test.theta:5.2f}  se {test.se:.3f}"
    if math.isnan(test.accuracy):
        return ""
    accuracy = f"accuracy {with_interval(test.accuracy, *test.accuracy_interval)}"
    if run.benchmark.baseline is None:
        return accuracy
    return f"{accuracy}  difference {in_points(test.difference, *test.difference_interval)}"


def _result(run: Run) -> "pd.DataFrame":
    """One row, with the columns of `--format csv`."""
    import pandas as pd

    test, benchmark, is_gate = run.test, run.benchmark, "within" in run.goal
    row = {
        **dict.fromkeys(("theta", "se", "low", "high", "percentile"), math.nan),
        **dict(zip(_ACCURACY, (test.accuracy, *test.accuracy_interval), strict=True)),
        "lz": math.nan,
        "n_items": test.n_items,
        "n_skipped": test.n_skipped,
        "range": "",
        "stop_reason": test.stop_reason,
        "accuracy_basis": "bank prediction" if _is_published(run.goal) else "random sample",
    }
    if benchmark.bank is not None and not is_gate:
        row |= _ability(test, benchmark.bank)
    if benchmark.baseline is not None:
        row |= {"baseline": benchmark.baseline.models[0], "baseline_accuracy": benchmark.baseline_accuracy}
        row |= zip(DIFFERENCE, (test.difference, *test.difference_interval), strict=True)
    if is_gate:
        row |= {"passed": test.passed, "verdict": test.verdict}
    row |= {"cost": run.saved.cost(), "seed": test.settings["seed"]}
    return pd.DataFrame([row], pd.Index([run.saved.model], name="model"))


def _ability(test: Any, bank: "irtbench.Bank") -> dict[str, Any]:
    import pandas as pd

    from irtbench.ability.person_fit import person_fit
    from irtbench.ability.suitability import percentiles

    low, high = test.interval
    row = {"theta": test.theta, "se": test.se, "low": low, "high": high, "range": test.range}
    row["percentile"] = percentiles(pd.Series([test.theta]), bank.known("theta")).item()
    scores = test.trace.groupby("item")["response"].first().dropna()
    if scores.isin([0, 1]).all() and scores.index.isin(bank.items.index).any():
        row["lz"] = person_fit(irtbench.Responses([scores], ["model"], scores.index), bank)["lz"].item()
    return row


def _report(run: Run, result: "pd.DataFrame") -> None:
    from irtbench.ability.suitability import ERRATIC_LZ
    from irtbench.tool.live.harness_and_inspect import warn_of_other_filters

    row, for_ability = result.iloc[0], _is_for_ability(run.goal)
    if run.live.format == Format.table:
        result = result.assign(
            interval="{low:.2f} to {high:.2f}".format(**row),
            full_accuracy=with_interval(*row[_ACCURACY]),
            difference=in_points(*row[DIFFERENCE]) if "baseline" in row else None,
        )
        ability = ["theta", "se", "interval", "percentile", "lz"] if for_ability else []
        others = ["full_accuracy", "baseline", "baseline_accuracy", "difference", "verdict", "n_items"]
        result = result.filter([*ability, *others]).dropna(axis=1)
    print_table(
        result, run.live.format, styles={"percentile": ".1f", "lz": ".2f", "baseline_accuracy": ".1%"}
    )
    if for_ability and row["lz"] < ERRATIC_LZ:
        warn("The answers do not fit the bank's curves. Check the item ids and the prompt format.")
    if for_ability and row["range"]:
        say(f"The model is {row['range']} what these items measure, so theta is only a bound.")
    if _is_published(run.goal):
        say("A published test rests on the bank's curves, and its accuracy is only a prediction.")
    warn_of_other_filters(run.saved)
    if "baseline" in row:
        say(_verdict(row, run.goal.get("within"), run.benchmark.higher_is_better))


def _verdict(row: "pd.Series", within: float | None, higher_is_better: bool) -> str:
    model, baseline = repr(row.name), repr(row["baseline"])
    if within is not None:
        gap = f"more than {100 * within:g} points {'below' if higher_is_better else 'above'}"
        return {
            "pass": f"Gate passed: {model} is no {gap} {baseline}.",
            "fail": f"Gate failed: {model} is {gap} {baseline}.",
            "undecided": f"Gate not passed: it is not shown that {model} is no {gap} {baseline}.",
        }[row["verdict"]]
    if row["difference_low"] > 0 or row["difference_high"] < 0:
        side = "better" if (row["difference"] > 0) == higher_is_better else "worse"
        return f"{model} is {side} than {baseline} (95%)."
    return f"No difference is shown between {model} and {baseline} (95%)."
