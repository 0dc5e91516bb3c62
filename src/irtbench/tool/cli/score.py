"""`irtbench score`: a run alone, with a judge's run, on a random form, or on a bank's scale."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import irtbench
from irtbench.errors import InputError, counted, name_some
from irtbench.tool.cli.options import Data, FormatOption, OptionalBankOption, TrustIdsOption, flag, option
from irtbench.tool.cli.output import Format, print_table, say, with_limits

if TYPE_CHECKING:
    import pandas as pd

    from irtbench import Bank, Responses
    from irtbench.ability.scorecard import Scorecard

_MOST_COMPARED = 12
_STYLES = {"percentile": ".1f", "accuracy": ".1%", "lz": ".2f", "lz_percentile": ".1f"}


def score(
    data: Data,
    bank: OptionalBankOption = None,
    form: Annotated[
        Path | None,
        typer.Option("--form", metavar="FORM", help="The form from `subset --random` that DATA answers."),
    ] = None,
    baseline: Annotated[
        str | None,
        option(
            "JUDGED",
            "A judge's scores of every item, where DATA has true labels of a random few: a file, a "
            "folder, or a model in DATA.",
        ),
    ] = None,
    baseline_metric: Annotated[
        str | None, option("NAME", "The judge's metric or column. Default: as --metric.")
    ] = None,
    method: Annotated[
        Literal["wle", "eap", "map"],
        typer.Option(case_sensitive=False, help="Weighted likelihood, or the posterior mean or mode."),
    ] = "wle",
    by_domain: Annotated[bool, flag("--by-domain", "Print a row for each model and domain.")] = False,
    trust_ids: TrustIdsOption = False,
    format: FormatOption = Format.table,
) -> None:
    """Score a run, with an interval.

    Gives the benchmark's own score. With --bank, also each model's ability, rank, percentile and person
    fit, and from a random part of a run, the score of the whole.
    """
    if baseline_metric and baseline is None:
        raise InputError("--baseline-metric says how to read --baseline: give that too.")
    if baseline is not None and (bank or form or by_domain):
        raise InputError("--baseline cannot be given with --bank, --form or --by-domain.")
    if form is not None and by_domain:
        raise InputError("--by-domain cannot be given with --form, which is a sample of the whole benchmark.")
    if method != "wle" and (bank is None or form is not None):
        raise InputError("--method concerns ability: give it with --bank, and without --form.")
    loaded = None if bank is None else irtbench.load_bank(bank)
    if baseline is not None:
        _score_judged(data, baseline, baseline_metric, format)
    elif form is not None:
        _score_form(data, form, loaded, trust_ids, format)
    elif loaded is not None:
        _score_on_bank(data, loaded, method, by_domain, trust_ids, format)
    else:
        _score_alone(data, by_domain, format)


def _score_alone(data: Data, by_domain: bool, format: Format) -> None:
    responses = data.read()
    table = irtbench.score(responses, by_domain=by_domain)
    _print_accuracies(table if by_domain else _best_first(table, "accuracy", responses), format)
    allows = "" if responses.clusters is None else ", and allow for the log's clusters"
    say(f"The limits are 95%, on items like these{allows}.")
    if not by_domain:
        _say_no_interval(table, "accuracy", "A short test's own output has its estimate and interval.")
    _say_how_counted(responses)
    if len(responses.models) > 1:
        say("Overlapping intervals can hide a real difference: `irtbench compare` pairs the answers.")


def _score_judged(data: Data, baseline: str, metric: str | None, format: Format) -> None:
    labels = data.read()
    if baseline in labels.models and len(labels.models) > 1:
        judge = labels.select(models=[baseline])
        labels = labels.select(models=labels.models.drop(baseline))
    elif Path(baseline).exists():
        judge = replace(data, paths=[Path(baseline)], metric=metric or data.metric).read()
    else:
        raise InputError(f"--baseline {baseline} is no file or folder, nor a second model in DATA.")
    table = irtbench.score(labels, baseline=judge)
    _print_accuracies(_best_first(table, "accuracy", judge), format)
    say(
        "The labels correct the judge's baseline_accuracy. The 95% limits of accuracy are for items like "
        "these, and those of full_accuracy for these very items."
    )
    _say_no_interval(table, "full_accuracy", "Choose the items to label with `subset --random --ids`.")
    _say_how_counted(labels.replace(higher_is_better=judge.higher_is_better))


def _score_form(data: Data, path: Path, bank: "Bank | None", trust_ids: bool, format: Format) -> None:
    """The whole benchmark's score from a random form. A bank only narrows the interval."""
    from irtbench.bank.matching import match_items, preferences
    from irtbench.sampling.random_forms import score_random_form
    from irtbench.tool.live.form_file import read_form

    form = read_form(path, bank)
    responses = data.read(prefer=None if bank is None else preferences(bank))
    if bank is not None:
        responses = match_items(responses, bank, trust_ids=trust_ids)
    on_form = responses.items.intersection(form.draws.index)
    if on_form.empty:
        raise InputError(
            f"The responses have none of the items of {path}. Their ids are {name_some(responses.items, 3)}, "
            f"and the form's are {name_some(form.draws.index, 3)}."
        )
    answered = responses.select(items=on_form)
    table = score_random_form(answered, form.draws, form.benchmark).rename(
        columns={"accuracy": "full_accuracy", "low": "full_accuracy_low", "high": "full_accuracy_high"}
    )
    table = _best_first(table, "full_accuracy", responses)
    say(f"Form {path}: {len(form.draws):,} random items of {form.n_benchmark:,}.")
    if others := len(responses.items) - len(on_form):
        say(f"  Not on the form, and not counted: {counted(others, 'item')} of the data.")
    if responses.weights is not None and (bank is None or bank.weights is None):
        say("  Every item counts equally. For the log's mean of subtasks, give a bank that has its weights.")
    if format != Format.table:
        if bank is not None and answered.items.isin(bank.items.index).any():
            # Its warnings are about the bank's curves, on which this accuracy does not rest.
            with warnings.catch_warnings(action="ignore"):
                table = irtbench.score(answered, bank, trust_ids=True).loc[table.index].assign(**table)
        table["accuracy_basis"] = "random sample"
    _print_accuracies(table, format)
    if len(gaps := table.index[table["n_skipped"] > 0]):
        say(
            f"Warning: no answer to some of the form's items from {name_some(gaps)}. The interval allows for "
            "their being wrong or right. Check that this is the form that was run."
        )


def _best_first(table: "pd.DataFrame", column: str, responses: "Responses") -> "pd.DataFrame":
    return table.sort_values(column, ascending=not responses.higher_is_better, kind="stable")


def _print_accuracies(table: "pd.DataFrame", format: Format) -> None:
    """The readable table has limits beside their estimates, and no count of failures that is all zeros."""
    if format == Format.table:
        estimates = {name: with_limits(table, name) for name in table.filter(["accuracy", "full_accuracy"])}
        limits = [f"{name}_{end}" for name in estimates for end in ("low", "high")]
        zeros = [name for name in table.filter(["n_failed", "n_skipped"]) if not table[name].any()]
        table = table.assign(**estimates).drop(columns=limits + zeros)
    print_table(table, format, styles={"baseline_accuracy": ".1%", "accuracy_se": ".2%"})


def _say_no_interval(table: "pd.DataFrame", column: str, remedy: str) -> None:
    low = "low" if column == "theta" else f"{column}_low"
    if len(models := table.index[table[column].notna() & table[low].isna()]):
        say(
            f"No interval for {column} of {name_some(models)}: the items are very few, or no random sample, "
            f"as with a benchmark's first items, a fixed form or a saved test. {remedy}".strip()
        )


def _say_how_counted(responses: "Responses") -> None:
    if not responses.higher_is_better:
        say("Lower is better on this benchmark.")
    if responses.failed is not None:
        failed = counted(int(responses.failed.sum()), "trial")
        say(f"The limits allow for {failed} that ended without a score being all wrong or all right.")
    for model, why in responses.incomplete.items():
        say(f"Warning: {model!r} has no score from a whole, current run: {why}.")


def _score_on_bank(
    data: Data, bank: "Bank", method: str, by_domain: bool, trust_ids: bool, format: Format
) -> None:
    from irtbench.ability.scorecard import Scorecard
    from irtbench.bank.matching import preferences

    responses = data.read(prefer=preferences(bank))
    card = Scorecard.of(responses, bank, method=method, trust_ids=trust_ids)
    table = card.table.sort_values([name for name in ("group", "rank") if name in card.table], kind="stable")
    _say_bank(table, bank, len(responses.items) - len(card.responses.items))
    if by_domain:
        print_table(card.profile(), format, styles=_STYLES)
    elif format == Format.table:
        print_table(_readable(table), styles=_STYLES)
        if len(table) > 1:
            say("rank is by ability. paired_rank is by accuracy on shared items, and says which is better.")
        if bank.domains is not None and len(table) <= _MOST_COMPARED:
            say("By domain:")
            print_table(card.profile(), styles=_STYLES)
        elif bank.domains is not None:
            say("--by-domain gives each model's ability and accuracy in each of the bank's domains.")
    else:
        print_table(table, format)
    _say_no_interval(table, "theta", "")
    _say_no_interval(table, "full_accuracy", "For one that holds, use `irtbench cat` or `subset --random`.")
    _say_how_counted(card.responses)
    _say_who_is_ahead(card, table.dropna(subset="theta"))
    _say_limits(card)


def _readable(table: "pd.DataFrame") -> "pd.DataFrame":
    """Intervals beside their estimates, and no column that is empty or says nothing new."""
    scored = table.dropna(subset="full_accuracy")
    is_whole = scored["full_accuracy_low"].eq(scored["full_accuracy_high"]).all()
    shown = table.filter(["group", "theta"]).assign(
        se=table["se"].where(table["low"].notna()),
        interval=table.apply("{0.low:5.2f} to {0.high:5.2f}".format, axis=1).where(table["low"].notna()),
        rank=with_limits(table, "rank", ".0f") if len(table) > 1 else None,
        **table[["percentile", "accuracy"]],
        paired_rank=with_limits(table, "paired_rank", ".0f") if len(table) > 1 else None,
        full_accuracy=None if is_whole else with_limits(table, "full_accuracy"),
        **table[["lz", "lz_percentile", "n_items"]],
        range=table["range"].where(table["range"] != ""),
    )
    return shown.dropna(axis=1, how="all")


def _say_bank(table: "pd.DataFrame", bank: "Bank", foreign: int) -> None:
    from irtbench.responses import as_list

    facts = [
        f"{bank.model.upper()}, {counted(len(bank), 'item')}",
        *(f"metric {metric}" for metric in as_list(bank.metric)),
        *(f"{shots}-shot" for shots in as_list(bank.shots)),
        *(f"fitted on {population}" for population in as_list(bank.population)),
        *(f"dated {date}" for date in as_list(bank.date)),
    ]
    say(f"Bank {bank.name or '(unnamed)'}: {', '.join(facts)}.")
    if (fewest := table["n_items"].min()) < len(bank):
        most = table["n_items"].max()
        answered = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
        say(f"  Coverage: each model answered {answered} of the bank's {len(bank):,} items.")
    if foreign:
        say(f"  Not part of this bank's benchmark, and not scored: {counted(foreign, 'item')} of the data.")


def _say_who_is_ahead(card: "Scorecard", scored: "pd.DataFrame") -> None:
    """By paired accuracy. Ability speaks only for models that have too few items in common for that."""
    from irtbench.comparison.ranks import ahead_of, linked_groups, name_groups

    if (n := len(scored)) < 2:
        return
    responses = card.responses.select(models=scored.index)
    groups = linked_groups(responses)
    if groups.nunique() > 1 and "group" not in scored:
        say(f"Groups that share no item, so that only the bank's curves compare them: {name_groups(groups)}.")
    shown = int((scored["paired_rank_low"] - 1).sum())
    sizes = groups.value_counts()
    n_pairs = int((sizes * (sizes - 1)).sum() // 2)
    if n_pairs:
        say(f"Pairs of models shown to differ in accuracy on their shared items: {shown:,} of {n_pairs:,}.")
    if n > _MOST_COMPARED:
        say("  Each model's paired rank range spans the models that it cannot be told apart from.")
        return
    answered = responses.to_frame().notna().astype(float)
    shared = answered @ answered.T
    for model in scored.index:
        if len(behind := ahead_of(responses, model)):
            say(f"  {model!r} is ahead of {name_some(behind, n)}.")
        little_shared = shared.index[
            2 * shared[model] < answered.sum(axis=1).clip(upper=shared.loc[model, model])
        ]
        if len(behind := card.ahead_by_ability(model).intersection(little_shared).difference(behind)):
            say(f"  By ability, for want of shared items, {model!r} is above {name_some(behind, n)}.")
    if n_pairs and not shown:
        say("  No difference is shown. `irtbench compare` says how many items would show one.")


def _say_limits(card: "Scorecard") -> None:
    """Abilities that are only bounds, answers that do not fit, and the noise of reruns."""
    from irtbench.ability import suitability

    table = card.table
    for side in ("above", "below"):
        if len(models := table.index[table["range"] == side]):
            say(f"{side.capitalize()} what these items measure, so theta is a bound: {name_some(models)}.")
    if not suitability.can_judge_fit(card.bank):
        say("The bank is too small to tell whether a model's answers are erratic, unless extremely so.")
    if (erratic := card.staleness.erratic).any():
        how = f"more erratic than those of {100 - suitability.TAIL_PERCENT}% of the bank's models"
        if not suitability.has_percentiles(card.bank):
            how = f"that do not fit the bank's curves (lz under {suitability.ERRATIC_LZ})"
        suspect = "contamination" if suitability.can_judge_fit(card.bank) else "the bank's size"
        if card.staleness.stale and erratic.sum() > 1:
            suspect = "the bank's age"
        say(f"Answers {how}: {name_some(table.index[erratic])}.")
        say(f"  Check the item ids and the prompt format. If they are right, suspect {suspect}.")
    if card.responses.trials is not None:
        from irtbench.comparison.noise import noise_advice, noise_split

        if on_noise := noise_advice(noise_split(card.responses)):
            say(on_noise)
