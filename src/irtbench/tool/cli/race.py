"""`irtbench race`: the run of `cat`, with a program for each model."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from irtbench.errors import InputError, name_some
from irtbench.tool.cli.cat import DIFFERENCE, NOT_SHOWN, Goal, Live, Run, as_share, in_points, load_benchmark
from irtbench.tool.cli.options import option
from irtbench.tool.cli.output import Format, print_table, say

if TYPE_CHECKING:
    import pandas as pd

    from irtbench.sampling.race import Race
    from irtbench.tool.live.benchmark import Benchmark


def race(
    live: Live,
    models: Annotated[str, option("A,B,C", "The names that take the place of {model} in the command.")],
    within: Annotated[float, option("POINTS", "Any model this close to the best will do.")] = 1,
) -> None:
    """Find the best of several running models.

    All answer the same random items, and a model is dropped once it is shown to be behind. The exit status
    is 3 if the race ends with no winner.

    \b
      irtbench race --models A,B,C --bank gsm8k -- lm_eval --model hf --model_args pretrained={model}
      irtbench race --models A,B,C --parallel 8 -- inspect eval task.py --model {model}
    """
    from irtbench.sampling.race import Race
    from irtbench.tool.live.commands import without_credentials

    given = sorted(name.strip() for name in models.split(","))
    words = live.command or []
    commands = {
        without_credentials(name): [word.replace("{model}", name) for word in words] for name in given
    }
    if len(commands) < max(len(given), 2) or "" in commands:
        raise InputError(f"--models takes two or more different names, as in A,B, not {name_some(commands)}.")
    if not any("{model}" in word for word in words):
        raise InputError("Give the command after --, with {model} where each model's name belongs.")
    goal = live.goal(within=as_share(within, "--within"))

    def new_race(benchmark: "Benchmark", saved: object, goal: Goal) -> Race:
        return Race(commands, benchmark.bank or benchmark.items, **goal, **benchmark.scoring)

    run = Run(live, load_benchmark(live), goal, commands, name=None)
    run.ask(new_race, partial(_progress, {0}))
    result = _result(run)
    run.finish(result)
    _report(run.test, result, live.format)
    run.save_trace()
    if not run.test.decided:
        raise typer.Exit(NOT_SHOWN)


def _progress(shown: set[int], run: Run) -> str:
    """Who is still in and, after a round that has not been `shown`, the standings."""
    race = run.test
    still_in = f"{len(race.remaining)} still in"
    if race.n_judged in shown:
        return still_in
    shown.add(race.n_judged)
    rivals = race.table[1:].loc[lambda table: table.index.isin(race.remaining), DIFFERENCE]
    gaps = [f"{name} {in_points(*gap)}" for name, *gap in rivals.itertuples()]
    return f"{still_in}: {', '.join([f'{race.best} leading', *gaps])}"


def _result(run: Run) -> "pd.DataFrame":
    race, table = run.test, run.test.table
    if race.best is None:
        raise InputError(f"The race ended in its first round ({race.stop_reason}): allow it more.")
    return table.assign(
        best=(table.index == race.best) & race.decided,
        n_skipped=[sum(one.model == name for one in run.saved.skipped) for name in table.index],
        cost=table.index.map(run.saved.cost),
        stop_reason=race.stop_reason,
        seed=race.settings["seed"],
    )


def _report(race: "Race", result: "pd.DataFrame", format: Format) -> None:
    if format == Format.table:
        gaps = [None, *(in_points(*gap) for gap in result[DIFFERENCE].to_numpy()[1:])]
        result = result[["status", "n_items", "accuracy"]].assign(difference=gaps)
    print_table(result, format, styles={"accuracy": ".1%"})
    points = 100 * race.within
    claim = f"within {points:g} point{'s' * (points != 1)} of the best"
    if race.decided:
        say(f"Winner: {race.best!r} is {claim}. It won partly by luck, so measure it afresh with `cat`.")
    else:
        say(f"No winner: {race.best!r} leads, but is not shown to be {claim}.")
