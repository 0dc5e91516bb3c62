"""The course of `cat` and `race`: open or start a saved test, give it, and print what it found."""

import json
import secrets
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from irtbench.ability.person_fit import person_fit
from irtbench.ability.scorecard import percentiles
from irtbench.ability.suitability import ERRATIC_LZ
from irtbench.bank.bank import Bank
from irtbench.bank.matching import format_differences, match_items, preferences
from irtbench.errors import InputError, counted, warn
from irtbench.responses import Responses
from irtbench.sampling.gate import GateTest
from irtbench.sampling.race import Race
from irtbench.sampling.replay import plan
from irtbench.sampling.sampled_test import AccuracyTest, AdaptiveTest
from irtbench.tool.cli.options import Data, Live
from irtbench.tool.cli.output import (
    Format,
    check_outputs,
    check_table_path,
    print_table,
    save_table,
    say,
    with_interval,
)
from irtbench.tool.live.benchmark import Benchmark, fingerprint, identity, one_run, read_ids
from irtbench.tool.live.commands import Redactor, model_name
from irtbench.tool.live.harness_and_inspect import Harness, Runner, make_program
from irtbench.tool.live.loop import Pool, Proctor, Replay
from irtbench.tool.live.program import Program
from irtbench.tool.live.saved_test import START_AGAIN, VERSION, Answer, SavedTest, exposure_log, open_test
from irtbench.tool.readers.banks import load_bank

_NOT_SHOWN = 3  # the exit status of a gate that does not pass, and of a race with no winner
_INTERRUPTED = 130
_USUAL_MARGIN = 0.03
_ANSWERS_WITHOUT_COST = 3
_DIFFERENCE = ["difference", "difference_low", "difference_high"]
_ACCURACY = ["full_accuracy", "full_accuracy_low", "full_accuracy_high"]
_TRACE_HEADERS = ("step,item,response,probability,", "step,item,response,theta,se,", "leader,n_items,model,")


def load_benchmark(
    live: Live, baseline: Path | None = None, model: str | None = None, tasks: list[str] | None = None
) -> Benchmark:
    bank = None if live.bank is None else load_bank(live.bank)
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


class Sitting:
    """One run of a command. A subclass is a kind of test.

    Attributes:
        goal: the settings of the test that the user gave.
        commands: by the model's name in a race, and otherwise under None.
        is_sampled: False for a published preset, which takes only right or wrong, and cannot go back.
        takes_known: whether the test can count answers that were obtained otherwise.
    """

    stem: str
    is_sampled = True
    takes_known = False
    named = False
    epochs = 1
    test: Any
    saved: SavedTest

    def __init__(
        self,
        live: Live,
        benchmark: Benchmark,
        goal: dict[str, Any],
        commands: Mapping[Any, list[str]],
        name: str,
    ) -> None:
        self.live = live
        self.benchmark = benchmark
        self.goal = goal
        self.commands = commands
        self.name = name

    def start(self, seed: int, known: pd.Series | None = None) -> Any:
        """A test that has asked nothing."""
        raise NotImplementedError

    def progress(self) -> str:
        """Where the test stands, after an answer."""
        raise NotImplementedError

    def result(self) -> pd.DataFrame:
        raise NotImplementedError

    def report(self, result: pd.DataFrame) -> int:
        """Print the result, and return the exit status."""
        raise NotImplementedError

    def run(self, baseline: Path | None = None) -> int:
        """Give the test and print its result. Returns the exit status."""
        try:
            with Pool(self._program, self.live.parallel, say) as pool:
                first = pool.free(next(iter(self.commands)))
                # Where the items are known, a saved test is refused before the wait for the model.
                if self.benchmark.listed is None:
                    self._load_task(first)
                    self._open(baseline)
                else:
                    self._open(baseline)
                    self._load_task(first)
                self._give(pool)
        except KeyboardInterrupt:
            say("Interrupted. The answers so far are saved: run the same command again to resume.")
            return _INTERRUPTED
        test, result = self.test, self.result()
        self.saved.result = json.loads(result.reset_index().to_json(orient="records", double_precision=15))
        self.saved.write()
        size = len(test.items) * self.epochs * len(self.commands)
        cost = f", at a cost of {self.saved.cost():,.6g}" if self.saved.cost() >= 0 else ""
        say(f"Stopped after {test.n_items:,} of {size:,} items{cost}: {test.stop_reason}.")
        status = self.report(result)
        if test.n_skipped:
            effect = "the limits allow for that" if self.is_sampled else "theta may be too high"
            warn(f"{counted(test.n_skipped, 'item')} skipped without an answer: {effect}.")
        if self.live.trace:
            _check_trace(self.live.trace)
            save_table(test.trace, self.live.trace)
        return status

    def _program(self, model: str | None) -> Program:
        if not self.commands[model]:
            raise InputError("Give the model's command after --, as in: -- python model.py")
        options = {"timeout": self.live.timeout or None, "partial_credit": self.is_sampled}
        return make_program(self.commands[model], self.benchmark, model or self.name, **options)

    def _load_task(self, program: Program) -> None:
        if isinstance(program, Harness) and self.live.budget is not None:
            raise InputError("lm_eval reports no costs, so --budget cannot hold. Give --max-items.")
        if isinstance(program, Runner):
            program.prepare()
        elif (bank := self.benchmark.bank) and bank.ids_verified is False and not self.live.trust_ids:
            warn(f"The item ids of bank {bank.name!r} have not been verified against any dataset's order.")
        self.benchmark = self.benchmark.with_task(program.task if isinstance(program, Runner) else None)

    def _open(self, baseline: Path | None) -> None:
        live, benchmark = self.live, self.benchmark
        outputs = {"--out": live.out, "--exposure-log": live.exposure_log, "--trace": live.trace}
        # The saved test and the exposure log refuse a file that is anything else, so these need no inputs.
        check_outputs(outputs)
        if live.trace:
            check_outputs({"--trace": live.trace}, [live.bank, live.ids, baseline])
            _check_trace(live.trace)
        words = [word for command in self.commands.values() for word in command]
        scoring = [f"{one}" for one in (live.metric, live.filter, live.threshold) if one is not None]
        command = fingerprint([*words, *scoring])
        bank = identity(benchmark.bank or benchmark.listed or benchmark.items)
        mark = fingerprint([command, self.name if self.named else "", *map(str, bank.values())])[:8]
        new = SavedTest.blank(self.name, command, bank)
        saved, kept = open_test(
            live.out, new, f"{self.stem}-{mark}", live.seed, named=self.named, reopen=live.retry_skipped
        )
        self.saved = saved
        check_outputs(outputs | {"--out": saved.path})
        if kept:
            say(f"{kept} is kept, and a new test starts. To carry that one on instead, give --out {kept}.")
        if saved.version < VERSION:
            # Earlier releases took a name from the command, and saved errors as they came.
            if not self.named and " ".join(words).startswith(saved.model):
                saved.model = self.name
            for answer in saved.answers:
                answer.problem = answer.problem and Redactor(words)(answer.problem)

    def _give(self, pool: Pool) -> None:
        live, saved, task = self.live, self.saved, self.benchmark.task
        seed = live.seed if live.seed is not None else saved.settings.get("seed", secrets.randbelow(10**9))
        if live.exposure_log:
            pool.on_showing = exposure_log(live.exposure_log, saved)
        retried = saved.skipped if live.retry_skipped else []
        saved.retry(retried)
        replay = Replay.resume(partial(self.start, seed), saved, self.takes_known, self.is_sampled)
        self.test = replay.test
        n_saved = len(saved.answers)
        may_be_over = n_saved and not retried and saved.is_finished is not False
        if may_be_over and not (self._asks_for_more(seed) and replay.has_questions()):
            raise InputError(
                f"{saved.path} is a finished test, with nothing left to ask, and the model may have changed "
                f"since. {START_AGAIN} To carry it on, ask for more, as with a tighter --margin."
            )
        saved.settings = self.test.settings
        saved.higher_is_better = self.benchmark.higher_is_better
        saved.weights = None if (weights := self.benchmark.weights) is None else weights.to_dict()
        logs = saved.path.with_name(f"{saved.path.stem}-logs")
        pool.context = {
            "epochs": self.epochs,
            "log_dir": str(logs.resolve()),
            "test": f"{saved.command}-{seed}",
        }
        say(f"Testing {saved.model!r} on {counted(len(self.test.items), 'item')}, with seed {seed}.")
        say(f"Resuming {saved.path}, with {n_saved:,} saved." if n_saved else f"Saving to {saved.path}.")
        if task and task.protocol["source"] == "Inspect":
            say(f"Inspect's logs go to {task.log_dir or logs}.")
        for answer in Proctor(replay, pool, saved, live.max_failures).run():
            self._say_step(answer)
            pool.keep_only(getattr(self.test, "remaining", [None]))
            if (
                live.budget
                and self.test.n_items >= n_saved + _ANSWERS_WITHOUT_COST
                and np.isnan(saved.cost())
            ):
                raise InputError('--budget needs a "cost" in the replies, and there is none.')
        if not self.test.n_items:
            raise InputError("Under this exposure cap, the test may use no item. Raise --max-exposure.")

    def _asks_for_more(self, seed: int) -> bool:
        """Than a finished test did. One that cannot be retraced, as after an upgrade, would always go on."""
        then, goal = self.saved.settings, self.goal
        if self.saved.version == VERSION:
            return self.start(seed).settings != then
        if self.saved.is_finished is None or goal.keys() & {"within", "epochs"}:
            return True
        if "margin" in then and not goal.keys() & {"se", "preset"}:
            goal = {"margin": _USUAL_MARGIN} | goal
        tighter = any(goal[key] < (then.get(key, np.inf) or 0) for key in goal.keys() & {"margin", "se"})
        length = max(then.get("max_items") or 0, len(self.saved.answers))
        longer = max(goal.get("max_items", 0), goal.get("min_items", 0)) > length
        return tighter or longer or goal.get("preset", then.get("preset")) != then.get("preset")

    def _say_step(self, answer: Answer) -> None:
        asked = f"{answer.model or ''} item {answer.item:<6}".lstrip()
        if answer.correct is None:
            say(f"      {asked} skipped: {answer.problem}")
        else:
            words = {1.0: "right", 0.0: "wrong"} if self.benchmark.higher_is_better else {}
            outcome = words.get(answer.correct, f"{answer.correct:.3f}")
            say(f"{self.test.n_items:>4}  {asked} {outcome}  {self.progress()}".rstrip())


def _check_trace(path: Path) -> None:
    """Stop unless the path is free, or holds an earlier trace."""
    check_table_path(path)
    if not path.is_file() or not path.stat().st_size:
        return
    try:
        header = ",".join(pyarrow.parquet.read_schema(path).names)
    except (ValueError, OSError):
        with path.open(errors="replace") as file:
            header = file.readline(1000).replace("\t", ",")
    if not header.startswith(_TRACE_HEADERS):
        raise InputError(f"{path} exists and is not a trace: delete it, or choose another --trace.")


def _in_points(difference: float, low: float, high: float) -> str:
    return f"{100 * difference:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"


class OneModel(Sitting):
    """`cat`: a test of accuracy, of ability, or against a gate."""

    stem = "cat"

    def __init__(self, live: Live, benchmark: Benchmark, goal: dict[str, Any], name: str | None) -> None:
        command = live.command or []
        super().__init__(live, benchmark, goal, {None: command}, name or model_name(command or [""]))
        self.named = bool(name)
        self.is_gate = "within" in goal
        self.for_ability = "se" in goal or "preset" in goal
        self.is_sampled = goal.get("preset", "default") == "default"
        self.takes_known = self.is_sampled and not self.is_gate
        if benchmark.baseline is not None and benchmark.baseline.clusters is not None:
            doubt = "The baseline's log clusters its items, which only `compare` on full runs allows for."
            if self.is_gate:
                raise InputError(f"{doubt} This gate could pass what that would not.")
            warn(f"{doubt} The difference's limits here are for items that are independent.")

    def start(self, seed: int, known: pd.Series | None = None) -> Any:
        benchmark = self.benchmark
        answers = self.saved.answers if hasattr(self, "saved") else []  # A plan opens no saved test.
        settings: dict[str, Any] = self.goal | {"seed": seed}
        if self.is_sampled:
            settings |= {"weights": benchmark.weights, "higher_is_better": benchmark.higher_is_better}
            settings["baseline"] = benchmark.baseline_scores
        elif any(isinstance(one.correct, float) for one in answers):
            raise InputError(f"{self.saved.path} has partial credit, which a preset cannot take.")
        if self.is_gate:
            return GateTest(bank=benchmark.bank, **settings)
        if self.takes_known:
            self.epochs = self._epochs(were_whole=bool(answers) and self.saved.settings.get("epochs", 1) == 1)
            settings |= {"epochs": self.epochs, "known": known}
        if known is not None and "budget" in settings:
            settings["budget"] -= sum(
                one.cost or 0 for one in answers if one.epoch == 1 and one.item in known
            )
            if settings["budget"] <= 0:
                raise InputError(f"The answers in {self.saved.path} have used the --budget: raise it.")
        if self.for_ability and benchmark.bank:
            return AdaptiveTest(benchmark.bank, **settings)
        margin = settings.pop("margin", _USUAL_MARGIN)
        return AccuracyTest(benchmark.bank or benchmark.items, margin=margin or None, **settings)

    def _epochs(self, *, were_whole: bool) -> int:
        """Inspect's own are asked one at a time if it averages them, unless the saved answers were not."""
        task, asked = self.benchmark.task, self.goal.get("epochs")
        if task and asked and (task.reducer != "mean" or asked == 1 < task.epochs):
            raise InputError(f"Inspect reduces epochs by {task.reducer} here: give --epochs after --.")
        return asked or (task.epochs if task and task.reducer == "mean" and not were_whole else 1)

    def plan(self) -> int:
        if not self.is_sampled:
            raise InputError("--plan is for the sampled test, and not for a published preset.")
        if self.benchmark.listed is None and self.live.command:
            with Pool(self._program, 1, say) as pool:
                self._load_task(pool.free(None))
        test = self.start(0)
        print_table(plan(test).astype(int).assign(full_run=len(test.items) * self.epochs), self.live.format)
        say("No model was asked. These are the median and a range for a model of unknown strength.")
        return 0

    def progress(self) -> str:
        test = self.test
        if self.for_ability:
            return f"theta {test.theta:5.2f}  se {test.se:.3f}"
        if np.isnan(test.accuracy):
            return ""
        accuracy = f"accuracy {with_interval(test.accuracy, *test.accuracy_interval)}"
        if self.benchmark.baseline is None:
            return accuracy
        return f"{accuracy}  difference {_in_points(test.difference, *test.difference_interval)}"

    def result(self) -> pd.DataFrame:
        test, benchmark = self.test, self.benchmark
        row = {
            **dict.fromkeys(("theta", "se", "low", "high", "percentile"), np.nan),
            **dict(zip(_ACCURACY, (test.accuracy, *test.accuracy_interval), strict=True)),
            "lz": np.nan,
            "n_items": test.n_items,
            "n_skipped": test.n_skipped,
            "range": "",
            "stop_reason": test.stop_reason,
            "accuracy_basis": "random sample" if self.is_sampled else "bank prediction",
        }
        if benchmark.bank is not None and not self.is_gate:
            row |= _ability(test, benchmark.bank)
        if (scores := benchmark.baseline_scores) is not None:
            weights = None if benchmark.weights is None else benchmark.weights[scores.notna()]
            row |= {
                "baseline": scores.name,
                "baseline_accuracy": np.average(scores.dropna(), weights=weights),
            }
            row |= zip(_DIFFERENCE, (test.difference, *test.difference_interval), strict=True)
        if self.is_gate:
            row |= {"passed": test.passed, "verdict": test.verdict}
        row |= {"cost": self.saved.cost(), "seed": test.settings["seed"]}
        return pd.DataFrame([row], pd.Index([self.saved.model], name="model"))

    def report(self, result: pd.DataFrame) -> int:
        row = result.iloc[0]
        shown = self._readable(result) if self.live.format == Format.table else result
        print_table(
            shown, self.live.format, styles={"percentile": ".1f", "lz": ".2f", "baseline_accuracy": ".1%"}
        )
        if row["lz"] < ERRATIC_LZ and self.for_ability:
            warn("The answers do not fit the bank's curves. Check the item ids and the prompt format.")
        if row["range"] and self.for_ability:
            say(f"The model is {row['range']} what these items measure, so theta is only a bound.")
        if not self.is_sampled:
            say("A published test rests on the bank's curves, and its accuracy is only a prediction.")
        _warn_of_format(self.saved)
        if "baseline" in row:
            say(self._verdict(row))
        return _NOT_SHOWN if self.is_gate and not row["passed"] else 0

    def _readable(self, result: pd.DataFrame) -> pd.DataFrame:
        row = result.iloc[0]
        shown = result.assign(
            interval="{low:.2f} to {high:.2f}".format(**row),
            full_accuracy=with_interval(*row[_ACCURACY]),
            difference=_in_points(*row[_DIFFERENCE]) if "baseline" in row else None,
        )
        ability = ["theta", "se", "interval", "percentile", "lz"] if self.for_ability else []
        others = ["full_accuracy", "baseline", "baseline_accuracy", "difference", "verdict", "n_items"]
        return shown.filter([*ability, *others]).dropna(axis=1)

    def _verdict(self, row: pd.Series) -> str:
        model, baseline = repr(row.name), repr(row["baseline"])
        higher = self.benchmark.higher_is_better
        if self.is_gate:
            gap = f"more than {100 * self.goal['within']:g} points {'below' if higher else 'above'}"
            return {
                "pass": f"Gate passed: {model} is no {gap} {baseline}.",
                "fail": f"Gate failed: {model} is {gap} {baseline}.",
                "undecided": f"Gate not passed: it is not shown that {model} is no {gap} {baseline}.",
            }[row["verdict"]]
        if row["difference_low"] > 0 or row["difference_high"] < 0:
            side = "better" if (row["difference"] > 0) == higher else "worse"
            return f"{model} is {side} than {baseline} (95%)."
        return f"No difference is shown between {model} and {baseline} (95%)."


def _ability(test: AccuracyTest, bank: Bank) -> dict[str, Any]:
    population = bank.known("theta")
    row: dict[str, Any] = {
        "theta": test.theta,
        "se": test.se,
        "low": test.interval[0],
        "high": test.interval[1],
    }
    row |= {"percentile": percentiles(pd.Series([test.theta]), population).item(), "range": test.range}
    scores = test.trace.groupby("item")["response"].first().dropna()
    if scores.isin([0, 1]).all() and scores.index.isin(bank.items.index).any():
        row["lz"] = person_fit(Responses([scores], ["model"], scores.index), bank)["lz"].item()
    return row


def _warn_of_format(saved: SavedTest) -> None:
    """As `score` does, where another of the harness's filters finds many more right answers."""
    if answers := [one for one in saved.answers if one.other_filters]:
        others = pd.DataFrame([one.other_filters for one in answers]).mean().to_frame(saved.model)
        protocol = saved.protocol | {"other_filters": others.to_dict("index")}
        asked = Responses([[one.correct or 0 for one in answers]], [saved.model], range(len(answers)))
        for sentence in format_differences(asked.replace(protocol=protocol)):
            warn(f"On the items asked: {sentence}")


class Field(Sitting):
    """`race`."""

    stem = "race"
    _n_rows_shown = 0

    def start(self, seed: int, known: pd.Series | None = None) -> Race:
        benchmark = self.benchmark
        rules: dict[str, Any] = {"weights": benchmark.weights, "higher_is_better": benchmark.higher_is_better}
        return Race(self.commands, benchmark.bank or benchmark.items, seed=seed, **self.goal, **rules)

    def progress(self) -> str:
        """After each round, the standings too."""
        race = self.test
        still_in = f"{len(race.remaining)} still in"
        if race.pending or (n_rows := len(race.trace)) == self._n_rows_shown:
            return still_in
        self._n_rows_shown = n_rows
        rivals = race.table[1:].loc[lambda table: table.index.isin(race.remaining), _DIFFERENCE]
        gaps = [f"{name} {_in_points(*gap)}" for name, *gap in rivals.itertuples()]
        return f"{still_in}: {', '.join([f'{race.best} leading', *gaps])}"

    def result(self) -> pd.DataFrame:
        race, table = self.test, self.test.table
        if race.best is None:
            raise InputError(f"The race ended in its first round ({race.stop_reason}): allow it more.")
        return table.assign(
            best=(table.index == race.best) & race.decided,
            n_skipped=[sum(one.model == name for one in self.saved.skipped) for name in table.index],
            cost=table.index.map(self.saved.cost),
            stop_reason=race.stop_reason,
            seed=race.settings["seed"],
        )

    def report(self, result: pd.DataFrame) -> int:
        if self.live.format == Format.table:
            gaps = [None, *(_in_points(*gap) for gap in result[_DIFFERENCE].to_numpy()[1:])]
            result = result[["status", "n_items", "accuracy"]].assign(difference=gaps)
        print_table(result, self.live.format, styles={"accuracy": ".1%"})
        best, points = self.test.best, 100 * self.goal["within"]
        claim = f"within {points:g} point{'s' * (points != 1)} of the best"
        if not self.test.decided:
            say(f"No winner: {best!r} leads, but is not shown to be {claim}.")
            return _NOT_SHOWN
        say(f"Winner: {best!r} is {claim}. It won partly by luck, so measure it afresh with `cat`.")
        return 0
