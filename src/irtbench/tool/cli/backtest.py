import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from irtbench.errors import counted
from irtbench.tool.cli.options import Data, FormatOption, LineagesOption, SeedOption, model_labels, option
from irtbench.tool.cli.output import Format, print_table, say, with_limits

if TYPE_CHECKING:
    import pandas as pd

_FIRST = ["method", "items", "error", "bias", "coverage", "width"]
_FEW_MODELS = 10


def backtest(
    data: Data,
    items: Annotated[int, option("N", "The length of the short tests.", min=1)] = 100,
    dates: Annotated[
        Path | None, option("FILE", "A table with the columns model and date. Default: split by accuracy.")
    ] = None,
    lineages: LineagesOption = None,
    runs: Annotated[int, option("N", "About how many tests to replay for each method.", min=1)] = 1000,
    seed: SeedOption = 0,
    format: FormatOption = Format.table,
) -> None:
    """Would a short test have worked for your models?

    Fits a bank on the earlier or weaker 70% of them, replays short tests of the rest, and compares each
    with the model's full run.
    """
    from irtbench.sampling import backtest as backtests
    from irtbench.tool.readers.labels import read_dates

    date_of = None if dates is None else read_dates(dates)
    lineage_of = model_labels(lineages, "lineage")
    responses = data.read()
    with warnings.catch_warnings(action="ignore"):  # The backtest itself gives them.
        earlier, later = backtests.backtest_split(responses, date_of)
    fitted, tested = ("weakest", "strongest") if dates is None else ("earliest", "latest")
    say(f"Fitting a bank on the {len(earlier):,} {fitted} models, and testing the {len(later):,} {tested}...")
    table = backtests.backtest(responses, items, dates=date_of, lineages=lineage_of, runs=runs, seed=seed)
    say("Question: how well would a short test have told each model's accuracy? It rests on your full runs.")
    if format == Format.table:
        print_table(_readable(table), styles={"items": ".0f", "width": ".1f"})
        say("error, bias and width are in points. Brackets hold 95% limits over the tested models.")
    else:
        print_table(table[[*_FIRST, *table.columns.drop(_FIRST)]], format)
    ours = table.set_index("method").loc[backtests.ACCURACY_TEST]
    say(
        f"The accuracy test (cat) asked {ours['items']:,.0f} of {len(responses.items):,} items, and its 95% "
        f"interval held in {ours['coverage']:.0%} of tests. Random sampling needs "
        f"{ours['items'] + ours['items_saved']:,.0f} items for the same error."
    )
    if len(later) < _FEW_MODELS:
        say(f"Warning: with {counted(len(later), 'tested model')}, these figures and their limits are rough.")


def _readable(table: "pd.DataFrame") -> "pd.DataFrame":
    points = 100 * table.drop(columns="method")
    return table[["method", "items"]].assign(
        error=with_limits(points, "error", ".1f", " to "),
        bias=with_limits(points, "bias", "+z.1f", " to "),
        coverage=with_limits(table, "coverage", ".0%", " to "),
        width=points["width"],
        items_saved=with_limits(table, "items_saved", "z.0f", " to "),
    )
