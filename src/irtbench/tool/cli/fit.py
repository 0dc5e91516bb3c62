import datetime
import sys
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import irtbench
from irtbench.errors import InputError, counted, name_some, warn
from irtbench.tool.cli.options import Data, FormatOption, Model, TrustIdsOption, flag, model_labels, option
from irtbench.tool.cli.output import Format, check_outputs, print_table, say

if TYPE_CHECKING:
    import pandas as pd

    from irtbench import Bank, Responses

_MOST_SHOWN = 20


def fit(
    data: Data,
    out: Annotated[Path, option("DIR", "The folder to write the bank to.")],
    model: Annotated[
        Model | None,
        typer.Option(case_sensitive=False, help="Default: the richest that the answers per item support."),
    ] = None,
    anchor: Annotated[
        str | None,
        option("BANK", "Keep this bank's scale, and add the models and items of DATA to a copy of it."),
    ] = None,
    no_filter: Annotated[
        bool, flag("--no-filter", "Keep constant, very easy and undiscriminating items.")
    ] = False,
    route: Annotated[
        Literal["joint", "partition"],
        typer.Option(help="Fit all items at once, or in blocks that are then linked."),
    ] = "joint",
    population: Annotated[str | None, option("TEXT", "Who the models are, for the bank's record.")] = None,
    shots: Annotated[int | None, option("N", "The number of shots, if the data does not say.", min=0)] = None,
    lineages: Annotated[
        Path | None,
        option(
            "FILE", "A table with the columns model and lineage. The bank records how many its models have."
        ),
    ] = None,
    trust_ids: TrustIdsOption = False,
    format: FormatOption = Format.table,
) -> None:
    """Calibrate a bank of items from many models' answers.

    Fits P(right) = c + (1 - c) * sigmoid(a * (theta - b)), writes the bank's tables and bank.json,
    and prints the models' abilities.
    """
    from irtbench.ability.suitability import gaps_warning, suspect_gaps
    from irtbench.bank.files import BANK_FILES, bank_folder, check_destination
    from irtbench.bank.matching import match_items, preferences

    if anchor is not None and (folder := bank_folder(anchor)) and folder.resolve() == out.resolve():
        raise InputError(f"{out} is the anchor, which is never overwritten: choose another --out.")
    earlier = None if anchor is None else irtbench.load_bank(anchor)
    check_destination(out)
    for name in BANK_FILES:
        check_outputs({"--out": out / name}, [lineages, anchor, *filter(Path.is_file, data.paths)])
    relatives = model_labels(lineages, "lineage")

    responses = data.read(prefer=None if earlier is None else preferences(earlier))
    bank = irtbench.calibrate(
        responses,
        model,
        filter_items=not no_filter,
        route=route,
        anchor=earlier,
        trust_ids=trust_ids,
        progress=sys.stderr.isatty(),
    )

    # What the bank records about its data.
    source = responses.protocol.get("source")
    if earlier is None and source:
        verified = True if source == "lm-eval" else None
        bank = replace(bank, harness={**bank.harness, "source": source}, ids_verified=verified)
    if earlier is not None:
        with warnings.catch_warnings(action="ignore"):  # `calibrate` has given them
            responses = match_items(responses, earlier, trust_ids=True, keep_new=True)
    if relatives is not None:
        n_lineages = relatives.reindex(responses.models).fillna(responses.models.to_series()).nunique()
        population = f"{population or bank.population}, in {counted(n_lineages, 'lineage')}"
    bank = replace(
        irtbench.with_scores(bank, responses),
        name=out.resolve().name,
        date=datetime.date.today().isoformat(),
        metric=bank.metric or data.metric,
        shots=bank.shots if shots is None else shots,
        population=population or bank.population,
    )
    assert bank.abilities is not None
    abilities, scores = bank.abilities, bank.abilities.reindex(responses.models)
    if not (worst_case := suspect_gaps(responses, bank, scores)).empty:
        warn(caution := gaps_warning(worst_case, scores))
        bank = replace(bank, warnings=[*bank.warnings, caution])
    bank = irtbench.with_predictor(bank, responses, previous=earlier)
    bank.save(out)

    _say_summary(bank, chosen=model is None and earlier is None)
    _say_weights(bank, responses)
    if earlier is not None:
        _say_renewal(bank, earlier)
    say(f"Wrote the bank to {out}.")
    _print_abilities(abilities, format)


def _print_abilities(abilities: "pd.DataFrame", format: Format) -> None:
    table = abilities.sort_values([name for name in ("group", "rank") if name in abilities], kind="stable")
    if format == Format.table:
        if len(table) > _MOST_SHOWN:
            say(f"The first {_MOST_SHOWN} of {len(table):,} models follow. abilities.csv has them all.")
        say("Ranks are by ability. To say which model is more accurate, use `irtbench compare`.")
        shown = ["group", "theta", "se", "rank", "rank_low", "rank_high", "accuracy"]
        table = table.head(_MOST_SHOWN).filter(shown)
    print_table(table, format, styles={"accuracy": ".1%"})


def _say_summary(bank: "Bank", *, chosen: bool) -> None:
    why = " (the richest that these answers support; see --model)" if chosen else ""
    outcome = "converged" if bank.fit["converged"] else "did NOT converge"
    say(f"Fitted the {bank.model.upper()}{why} to {len(bank):,} items.")
    steps, log_likelihood = bank.fit["iterations"], bank.fit["log_likelihood"]
    say(f"  It {outcome} in {steps:,} iterations; log-likelihood {log_likelihood:,.1f}.")
    flags = bank.items["flags"].str.split("; ").explode()
    for words, reasons, file in (
        ("Left out", bank.excluded["reason"], "excluded.csv"),
        ("Kept but flagged", flags[flags != ""], "items.csv"),
    ):
        if len(reasons):
            counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.value_counts().items())
            say(f"  {words}: {counts} (see {file}).")


def _say_weights(bank: "Bank", responses: "Responses") -> None:
    """What was learned about repeats, partial credit and forms."""
    import numpy as np

    from irtbench.bank.dispersion import cell_weights
    from irtbench.comparison.noise import noise_advice, noise_split

    if (weights := cell_weights(responses, bank.dispersion)) is not None:
        answered = responses.values >= 0
        trials = 1 if responses.trials is None else np.median(responses.trials[answered])
        cell = f"mean of {trials:,.0f} trials" if trials > 1 else "score"
        worth = np.median(weights[answered])
        say(f"  A typical {cell} is worth {worth:.1f} independent right or wrong answers.")
    if responses.trials is not None and (advice := noise_advice(noise_split(responses))):
        say(f"  {advice}")
    if len(means := bank.fit.get("population", {}).get("means", [])) > 1:
        say(
            f"  The models saw {len(means):,} different sets of items. Each set's models have their own mean "
            f"ability, from {min(means):.2f} to {max(means):.2f}."
        )


def _say_renewal(bank: "Bank", anchor: "Bank") -> None:
    n = Counter(bank.items["status"])
    say(
        f"  Kept the scale of {anchor.name or 'the anchor'}: {n['anchor']:,} anchor items, {n['released']:,} "
        f"released and refitted, {n['returned']:,} returned from the filters, {n['new']:,} new "
        "(see status in items.csv)."
    )
    drift = bank.items["drift"].dropna().abs().sort_values(ascending=False, kind="stable")
    if len(drift):
        say(f"  Drifted, most first: {name_some(drift.index, 10)}.")
    if len(left_out := anchor.items.index.difference(bank.items.index)):
        say(f"  Drifted, and left out so as not to move the earlier models: {name_some(left_out, 10)}.")
    population = bank.fit["population"]
    if len(population["means"]) == 1 and bank.fit["n_models"] > 1:
        (mean,), sd = population["means"], population["sd"]
        say(f"  The new models' abilities have mean {mean:.2f} and SD {sd:.2f}.")
