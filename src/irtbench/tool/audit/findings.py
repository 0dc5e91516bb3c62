"""The topics of an audit. Each is a function that yields its findings and the tables of their evidence.

A new topic needs such a function, its line in `examine`, and a section in `templates/audit.html`.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from irtbench.comparison.noise import noise_advice
from irtbench.comparison.pairs import short_tests
from irtbench.errors import InputError, counted, name_some
from irtbench.invariance.mantel_haenszel import Dif, mantel_haenszel
from irtbench.irt.dependence import local_dependence
from irtbench.irt.simulate import simulate_responses
from irtbench.responses import Responses
from irtbench.screening.blind import LEVEL, excess_over_chance
from irtbench.screening.erratic_models import ERRATIC, FEWEST_MODELS, GUESSING, POOR
from irtbench.screening.smart import item_texts
from irtbench.tool.audit.analysis import (
    ALL_RIGHT,
    ALL_WRONG,
    BACKWARDS,
    FEWEST_FOR_SUSPECTS,
    FLAT,
    SPARSE,
    Audit,
    rank_correlation,
)

# In the order of the report: probably a fault, a fact, too little data to tell, and nothing found.
LEVELS = CHECK, NOTE, UNTESTED, CLEAR = "check", "note", "untested", "clear"
PRECISE = 0.1**0.5  # the standard error at which reliability is 0.9
MOST_DEPENDENCE_ITEMS = 1200
_FEWEST_FOR_DEPENDENCE = 100
_FEWEST_IN_GROUP = 5
_MOST_COMPARISONS = 6
_EXAMPLES = 3
_MOST_ROWS = 100
_MOST_TO_READ = 500
_SATURATED = 0.1  # the best model's headroom
_ENOUGH_REACH = 0.8  # "nothing found" is clear only if this share of plain faults would have been found
_FEW_APART = 0.25  # of the pairs of models
_MOSTLY = 0.95
_CONSENSUS = 0.8  # of the strong models
_MANY_BACKWARDS = 0.1  # of the items
_EXCESS_DEPENDENCE = 0.005  # of the pairs of items
_DIF_ERROR = 0.5  # with this standard error, a large effect (1.5) is three errors from none
_NEGLIGIBLE_POINTS = 3
_DEAD = {ALL_RIGHT: "solved by every model", ALL_WRONG: "solved by none", FLAT: "barely related to ability"}


class Finding(NamedTuple):
    level: str
    headline: str
    detail: str
    examples: Iterable[str] = ()


class Table(NamedTuple):
    """`columns` names the index and columns to show, between spaces. Absent or empty ones are left out."""

    caption: str
    rows: pd.DataFrame
    columns: str


Results = Iterator[Finding | Table]


def examine(audit: Audit) -> tuple[pd.DataFrame, dict[str, list[Table]]]:
    """The findings, and the tables of each topic that applies. A topic names its section of the page.

    The verdict comes first, then the ranking, and then the rest, most pressing first.
    """
    topics: dict[str, list[Finding | Table]] = {
        "ranking": [*_ranking(audit), *_runs(audit), *_leaderboards(audit)],
        "model-copies": [*_model_copies(audit)],
        "misfit": [*_misfit(audit)],
        "saturation": [*_saturation(audit)],
        "precision": [*_precision(audit)],
        "noise": [*_noise(audit)],
        "keys": [*_keys(audit)],
        "without-suspects": [*_without_suspects(audit)],
        "dead": [*_dead(audit)],
        "item-copies": [*_item_copies(audit)],
        "dependence": [*_dependence(audit)],
        "domains": [*_domains(audit)],
        "groups": [*_groups(audit)],
        "withheld": [*_withheld(audit)],
        "items": [Table("All items", audit.items, "item domain accuracy correlation b a place status")],
    }
    findings = []
    tables: dict[str, list[Table]] = {topic: [] for topic, results in topics.items() if results}
    for topic, results in topics.items():
        for result in results:
            if isinstance(result, Finding):
                findings.append((topic, result._replace(examples=tuple(result.examples)[:_EXAMPLES])))
            elif len(result.rows):
                tables[topic].append(result)
    findings[1:] = sorted(findings[1:], key=lambda pair: LEVELS.index(pair[1].level))
    findings.insert(0, ("verdict", _verdict(audit, [finding.level for _, finding in findings])))
    return pd.DataFrame({"topic": topic, **finding._asdict()} for topic, finding in findings), tables


def percent(share: float) -> str:
    """With enough decimals that a share is never rounded to none or all."""
    edge = min(share, 1 - share)
    if 0 < edge < 0.0005:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < edge < 0.05 else f"{share:.0%}"


def _verdict(audit: Audit, levels: list[str]) -> Finding:
    """Whether the benchmark orders these models, whether it has room for better ones, and what to check."""
    if audit.n_linked_groups > 1:
        order = "cannot put these models in one order"
    elif audit.standings["rank"].count() == 2:
        order = f"{'tells' if audit.told_apart else 'does not tell'} these two models apart"
    elif audit.told_apart < _FEW_APART:
        order = "barely tells these models apart"
    else:
        order = f"tells {percent(audit.told_apart)} of the pairs of models apart"

    higher = audit.responses.higher_is_better
    top = audit.models.loc[audit.saturation.models].sort_values("accuracy", ascending=not higher)
    score, low, high = top.iloc[0][["accuracy", "accuracy_low", "accuracy_high"]]
    least, most = (1 - high, 1 - low) if higher else (low, high)
    if audit.saturation.headroom <= _SATURATED and most <= 2 * _SATURATED:
        room = "is saturated at the top"
    elif audit.saturation.headroom > _SATURATED and least >= _SATURATED / 2:
        room = "is not saturated"
    else:
        room = "may be saturated"
    detail = f"The best score is {score:.1%}"
    detail += "" if math.isnan(low) else f" (95% interval {low:.1%} to {high:.1%})"
    detail += "." if higher else ", and lower is better."
    if n_checks := levels[1:].count(CHECK):
        detail += f" {counted(n_checks, 'finding below needs', 'findings below need')} a check."
    return Finding(levels[0], f"This benchmark {order}, and {room}", detail)


def _ranking(audit: Audit) -> Results:
    models, standings = audit.models, audit.standings
    if audit.n_linked_groups > 1:
        groups = models.groupby("linked_group").groups
        named = [f"Group {number} has {name_some(members, 3)}. " for number, members in groups.items()]
        detail = "".join(named[:5]) + "Each is ranked apart. To link them, run some models on both sets."
        yield Finding(CHECK, f"The models fall into {len(groups):,} groups that share no item", detail)
        return
    sign = 1 if audit.responses.higher_is_better else -1
    basis = "accuracy on the same items" if audit.paired else "ability, as they share few items"
    detail = f"{percent(audit.told_apart).capitalize()} of all pairs are shown to differ in {basis}."
    if audit.told_apart < _FEW_APART:
        yield Finding(CHECK, "Do not read the leaderboard as an order", detail)
    else:
        if (width := (standings["rank_high"] - standings["rank_low"] + 1).median()) >= 2:
            detail += f" A typical model could hold any of {width:,.0f} ranks."
        leaders = standings.index[standings["could_be_first"]]
        best = sign * (sign * models["accuracy"]).max()
        if not (models.loc[leaders, "accuracy"] == best).any():
            detail += f" The model with the best score, {best:.1%}, was given easier items than some."
        headline = "One model leads" if len(leaders) == 1 else f"{len(leaders):,} models could be first"
        yield Finding(NOTE, headline, detail, leaders)
    if len(partial := models["answered"][models["answered"] < len(audit.items)].sort_values(kind="stable")):
        headline = f"{counted(len(partial), 'model')} did not answer every item"
        detail = f"One answered only {partial.iloc[0]:,} of {len(audit.items):,}. Ability allows for "
        detail += "which items a model was given; accuracy does not. Neither counts a gap as wrong."
        yield Finding(NOTE, headline, detail, partial.index)
    agreement = sign * rank_correlation(models["theta"], models["accuracy"])
    if agreement < _MOSTLY and len(audit.ranked) >= FEWEST_MODELS:
        detail = f"Their rank correlation is {agreement:.2f}. Ability favours the items that separate models."
        yield Finding(NOTE, "Ability and accuracy order the models differently", detail)


def _runs(audit: Audit) -> Results:
    """Runs that went wrong, or may have."""
    responses = audit.responses
    if names := sorted(responses.incomplete):
        detail = "".join(f"For {model}, {responses.incomplete[model]}. " for model in names[:_EXAMPLES])
        detail += "Such a model is shown by an older run or a part of one, or not at all."
        yield Finding(CHECK, f"{counted(len(names), 'model')} did not finish the newest run", detail, names)
    if len(short := short_tests(responses)):
        detail = "Its items were drawn with unequal chances, so their mean is not the benchmark’s score."
        yield Finding(CHECK, f"{counted(len(short), 'model')} took a short test", detail, short)
    if len(failed := audit.models.query("failed > 0")["failed"].sort_values(ascending=False, kind="stable")):
        detail = "Accuracy leaves them out. Its interval and the ranges of ranks allow for any score."
        yield Finding(CHECK, f"{counted(failed.sum(), 'trial')} ended without a score", detail, failed.index)
    if responses.higher_is_better and len(zeros := audit.models.query("accuracy == 0").index):
        detail = "A failed run, or answers that the scorer cannot parse, look the same. Read a few outputs."
        yield Finding(CHECK, f"{counted(len(zeros), 'model')} got nothing right", detail, zeros)
    if len(lost := audit.standings.index[audit.standings["rank"].isna()]):
        detail = "A model is ranked only if it answered items that can place it among the others."
        yield Finding(CHECK, f"{counted(len(lost), 'model has', 'models have')} no rank", detail, lost)


def _leaderboards(audit: Audit) -> Results:
    """One for each linked group, so that no column can sort one group against another."""
    by_ability = audit.models.loc[audit.standings.index]
    models = by_ability.assign(ability_rank=by_ability["rank"], **audit.standings)
    # A scale that a few models set says no more than their accuracies do.
    has_scale = not audit.paired or len(audit.ranked) >= FEWEST_MODELS
    bounds = {"below": "below the range", "above": "above the range"} if has_scale else {}
    notes = models["fit"], np.where(models["twin"].notna(), "near-copy", ""), map(bounds.get, models["range"])
    models["notes"] = [", ".join(filter(None, row)) for row in zip(*notes, strict=True)]
    models["rank_range"] = models[["rank_low", "rank_high"]].astype(float).to_numpy().tolist()
    models["interval"] = (100 * models[["accuracy_low", "accuracy", "accuracy_high"]]).to_numpy().tolist()
    for number, rows in models.groupby("linked_group") if audit.n_linked_groups > 1 else [(None, models)]:
        informative = {
            "answered": (rows["answered"] < len(audit.items)).any(),
            "failed": rows["failed"].any(),
            "theta": has_scale,
            "ability_rank": has_scale and not rows["ability_rank"].equals(rows["rank"]),
            "notes": (rows["notes"] != "").any(),
        }
        more = " ".join(name for name, shown in informative.items() if shown)
        columns = f"rank rank_range model group accuracy interval {more}"
        yield Table(f"Group {number}" if number else "All models", rows, columns)


def _model_copies(audit: Audit) -> Results:
    copies = audit.model_copies
    if len(twins := copies.table.index):
        headline = f"{counted(len(twins), 'model is a near-copy', 'models are near-copies')} of another"
        detail = "The answers are almost the same, as with re-uploads, reruns and close merges. Many copies "
        detail += "pull the scale and the checks of the items their way."
        yield Finding(CHECK, headline, detail, twins)
    elif copies.reach < _ENOUGH_REACH:
        detail = f"Even an exact copy would be proved for only {percent(copies.reach)} of the models."
        yield Finding(UNTESTED, "Too few items to find copied models", detail)
    else:
        detail = "No two give nearly the same answers beyond what their abilities explain."
        yield Finding(CLEAR, "No model is a near-copy of another", detail)
    yield Table("Near-copies among the models", copies.table, "model twin common differ expected")


def _misfit(audit: Audit) -> Results:
    misfits = audit.models[audit.models["fit"] != ""].sort_values("lz", kind="stable")
    if audit.models["lz"].count() < FEWEST_MODELS:
        detail = f"A model's pattern is judged against those of the others, which needs {FEWEST_MODELS}."
        yield Finding(UNTESTED, "Too little data to find erratic models", detail)
    elif misfits.empty:
        detail = "None stands out for missing easy items and solving hard ones. A mild case could pass."
        yield Finding(CLEAR, "No model is grossly erratic", detail)
    if len(models := misfits.index[misfits["fit"] == ERRATIC]):
        headline = f"{counted(len(models), 'model answers', 'models answer')} erratically"
        detail = "Easy items are missed and hard ones solved far more often than usual. The cause may "
        detail += "be another prompt format, an unusual family, or shuffled item ids. Read its outputs."
        yield Finding(CHECK, headline, detail, models)
    if len(models := misfits.index[misfits["fit"] == GUESSING]):
        detail = "Even on the easier items, chance could give this score. A broken run looks the same."
        yield Finding(NOTE, f"{counted(len(models), 'model')} may be guessing", detail, models)
    if len(weak := misfits.index[misfits["fit"] == POOR]):
        detail = "No weaker model fits much better, so the curves may be at fault rather than the run."
        yield Finding(NOTE, f"The item curves fit {counted(len(weak), 'weak model')} poorly", detail, weak)
    yield Table("Misfitting models, worst first", misfits, "model fit lz theta accuracy")


def _saturation(audit: Audit) -> Results:
    top = audit.saturation
    models = f"the top {len(top.models)} models" + (" of the largest group" * (audit.n_linked_groups > 1))
    if not top.n_items:
        yield Finding(UNTESTED, "Saturation is unknown", f"No two of {models} share an item.")
        return
    headline = f"{len(top.separating):,} of {counted(top.n_items, 'item')} still separate {models}"
    detail = f"All of them solve {len(top.all_solve):,}, and all miss {len(top.all_miss):,}. "
    yield Finding(NOTE, headline, detail + f"The best has {100 * top.headroom:.1f} points of headroom.")
    solved = audit.oriented.select(models=top.models, items=top.separating).item_accuracy()
    rows = audit.items.loc[solved.index].assign(top_models=solved).sort_values("top_models", kind="stable")
    yield Table("Items that separate the top models, hardest first", rows, "item domain top_models accuracy")


def _precision(audit: Audit) -> Results:
    if len(audit.ranked) < FEWEST_MODELS:
        detail = f"It is judged against the spread between the models, which needs {FEWEST_MODELS} of them."
        yield Finding(UNTESTED, "Too few models to say where it measures well", detail)
        return
    theta = audit.ranked["theta"]
    precise = (audit.ranked["se"] <= PRECISE) & (audit.ranked["range"] == "")
    beyond = {"weak": theta < theta[precise].min(), "strong": theta > theta[precise].max()}
    headline = f"It measures the ability of {percent(precise.mean())} of the models precisely"
    detail = "For that, a model's error must be under a third of the spread between the models."
    for side, models in beyond.items():
        if (n := models.sum()) and audit.n_linked_groups == 1:
            detail += f" {counted(n, 'model is', 'models are')} too {side} for these items to place well."
    level = CLEAR if precise.mean() >= _MOSTLY and not beyond["strong"].any() else NOTE
    yield Finding(level, headline, detail)


def _noise(audit: Audit) -> Results:
    if (noise := audit.noise) is None:
        return
    if advice := noise_advice(noise):
        error = 100 * noise["se"].median()
        yield Finding(NOTE, f"A typical accuracy has a standard error of {error:.1f} points", advice)
    yield Table("The error of each model’s accuracy", noise, "model trials se_items se_reruns rerun_share")


def _keys(audit: Audit) -> Results:
    """Never clear: a vague question, or a wrong key that most models share, leaves no trace in the scores."""
    items = audit.items.assign(question=item_texts(audit.responses, lettered=True)).sort_values("place")
    enough = items["n"] >= FEWEST_FOR_SUSPECTS
    backwards = items["status"] == BACKWARDS
    has_likely_key = items["likely_key"].notna() & enough
    agreed = has_likely_key & (items["agreement"] >= _CONSENSUS)
    if len(flagged := items.index[backwards | agreed]):
        detail = ""
        if agreed.any():
            detail += f"On {agreed.sum():,}, at least {_CONSENSUS:.0%} of the strong models give the same "
            detail += "wrong answer, which is shown as the likely key. "
        if backwards.any():
            detail += f"On {backwards.sum():,}, strong models do worse than weak ones. "
        detail += "That also happens on a misleading question, or on one that is too hard for them all."
        if backwards.mean() > _MANY_BACKWARDS:
            detail += " With so many, also suspect a shared cause, such as a liking for one answer position."
        yield Finding(CHECK, f"{counted(len(flagged), 'item')} may have a wrong answer key", detail, flagged)
    elif not enough.any():
        detail = f"With under {FEWEST_FOR_SUSPECTS} models, a flawed item looks like a hard one."
        yield Finding(UNTESTED, "Too few models to find flawed items", detail)
    else:
        headline = "Flawed items cannot be ruled out"
        detail = "No item is clearly harder for the strong models. But a vague question, or a wrong key to a "
        detail += "free-form one, looks like a hard item."
        if len(audit.suspects):
            headline += f": read the top {counted(len(audit.suspects), 'suspect')}"
            solved = percent(items.loc[audit.suspects, "top_accuracy"].mean())
            detail += f" The strong models solve the top suspects {solved} of the time."
        yield Finding(UNTESTED, headline, detail, audit.suspects)
    rows = items[items.index.isin(audit.suspects) | backwards | has_likely_key].head(_MOST_TO_READ)
    thirds = "weak strong" if rows["question"].isna().all() else ""
    columns = f"item place question key likely_key reason {thirds} suspicion"
    yield Table("Reading list, most suspect first", rows, columns)


def _without_suspects(audit: Audit) -> Results:
    models = audit.models.dropna(subset="accuracy_without_suspects")
    if audit.suspects.empty or models.empty or not audit.paired or audit.n_linked_groups > 1:
        return
    before = models["accuracy"].round(9).rank(method="min", ascending=not audit.responses.higher_is_better)
    after = models["rank_without_suspects"]
    gain = 100 * (models["accuracy_without_suspects"] - models["accuracy"]).median()
    leader = "stays" if (before[after == 1] == 1).any() else "changes"
    headline = f"Without the top {counted(len(audit.suspects), 'suspect')}, the leader {leader}"
    detail = f"A typical accuracy changes by {gain:+z.1f} points."
    if (moves := (after - before).abs()).any():
        detail += f" {counted(int((moves > 0).sum()), 'model moves', 'models move')}, by at most "
        detail += f"{counted(int(moves.max()), 'rank')}."
    yield Finding(NOTE, headline, detail)
    leaders = audit.models.loc[audit.standings.index[:_MOST_ROWS]]
    columns = "model accuracy accuracy_rank accuracy_without_suspects rank_without_suspects"
    yield Table("The leaders, with and without the top suspects", leaders, columns)


def _dead(audit: Audit) -> Results:
    status = audit.items["status"]
    if len(sparse := status.index[status == SPARSE]):
        headline = f"{counted(len(sparse), 'item has', 'items have')} fewer than two answers"
        yield Finding(UNTESTED, headline, "Nothing can be said about them.", sparse)
    tally = status[status.isin(_DEAD)].value_counts()
    if tally.empty:
        detail = "Some models solve each, and some miss it."
        yield Finding(CLEAR, "No item is always right or always wrong", detail)
    else:
        headline = f"{counted(tally.sum(), 'item does', 'items do')} little to rank these models"
        counts = ", ".join(f"{tally[kind]:,} {words}" for kind, words in _DEAD.items() if kind in tally)
        detail = f"That is {percent(tally.sum() / len(status))} of the benchmark: {counts}."
        if ALL_WRONG in tally:
            detail += " An item that none solves is either headroom or a flaw, and scores cannot say which."
        yield Finding(NOTE, headline, detail)
    rows = audit.items[status.isin([*_DEAD, SPARSE])].sort_values("place")
    yield Table("Dead items, most suspect first", rows, "item domain status accuracy correlation place")


def _item_copies(audit: Audit) -> Results:
    if len(similar := audit.similar):
        kind = "the same" if (similar["distance"] == 0).all() else "alike"
        headline = f"{counted(len(similar), 'pair')} of items with {kind} text"
        detail = "A repeat counts twice, unless an image or a file sets it apart."
        yield Finding(NOTE, headline, detail, similar["other"])
    copies = audit.item_copies
    if len(twins := copies.table.index):
        headline = counted(len(twins), "item behaves like a duplicate", "items behave like duplicates")
        detail = "Almost exactly the same models solve each one and its twin. They may be one question, or "
        yield Finding(CHECK, headline, detail + "share a template and a key.", twins)
    elif copies.reach < _ENOUGH_REACH:
        detail = "Unrelated items often get the same answers from so few. --encoder compares their text."
        yield Finding(UNTESTED, "Too few models to find duplicate items", detail)
    else:
        detail = f"One would have been found for {percent(copies.reach)} of the items on the scale."
        yield Finding(CLEAR, "No item behaves like an exact duplicate", detail)
    yield Table("Items that behave like duplicates", copies.table, "item twin common differ expected")
    yield Table("Items with alike text", similar.set_index("item"), "item other distance")


def _dependence(audit: Audit) -> Results:
    """Q3 on a sample of the items, beside Q3 on answers drawn from their curves with the same gaps."""
    observed = None
    if len(audit.on_scale.models) >= _FEWEST_FOR_DEPENDENCE:
        sample = np.random.default_rng(0).permutation(audit.on_scale.items)[:MOST_DEPENDENCE_ITEMS]
        responses, bank = audit.on_scale.select(items=sample), audit.bank.select(sample)
        # Both need abilities from the sampled items alone, or their residuals would not be comparable.
        abilities = audit.abilities if len(bank) == len(audit.bank) else None
        observed = local_dependence(responses, bank, abilities)
    if observed is None or not observed.n_pairs:
        detail = f"Correlations need {_FEWEST_FOR_DEPENDENCE} models that answered the same items."
        yield Finding(UNTESTED, "Too few models to tell if one ability is enough", detail)
        return
    drawn = simulate_responses(bank, audit.abilities["theta"])
    independent = Responses(drawn.values + 0 * responses.values, drawn.models, drawn.items)
    expected = local_dependence(independent, bank, most_pairs=0).share
    detail = f"{percent(observed.share).capitalize()} of item pairs stay correlated once ability is allowed "
    detail += f"for, against {percent(expected)} in simulated answers with one ability."
    if observed.share > 1.5 * expected + _EXCESS_DEPENDENCE:
        detail += " Shared topics or related models can cause this, and intervals may then be too narrow."
        yield Finding(CHECK, "One ability does not explain all the answers", detail)
    else:
        yield Finding(CLEAR, "Few items share anything but ability", detail)
    pairs = observed.pairs.head(_MOST_ROWS).set_index("item")
    yield Table(f"The {len(pairs)} most correlated pairs", pairs, "item other q3")


def _domains(audit: Audit) -> Results:
    if "domain" not in (items := audit.items):
        return
    marked = items.assign(items=1, dead=items["status"].isin(_DEAD), backwards=items["status"] == BACKWARDS)
    by_domain = marked.groupby("domain")
    rows = by_domain[["items", "dead", "backwards"]].sum().join(by_domain[["accuracy", "correlation"]].mean())
    solved = rows["accuracy"]
    headline = f"The models solve {percent(solved.min())} to {percent(solved.max())} of a domain"
    yield Finding(NOTE, headline, f"The hardest is {solved.idxmin()}, and the easiest {solved.idxmax()}.")
    columns = "domain items accuracy correlation dead backwards"
    yield Table("Domains, with the means of their items", rows, columns)


def _groups(audit: Audit) -> Results:
    """Each of the largest groups against the reference, by default the largest, and what was left out."""
    if (groups := audit.groups) is None:
        return
    sizes = groups.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    reference = sizes.index[0] if audit.reference is None else audit.reference
    others = sizes.drop(reference)
    testable = others.index[others.clip(upper=sizes[reference]) >= _FEWEST_IN_GROUP]
    skipped, headline = [], "No groups were compared"
    if len(small := others.index.drop(testable)):
        skipped.append(f"Not compared, as each side needs {_FEWEST_IN_GROUP} models: {name_some(small)}.")
    if len(rest := testable[_MOST_COMPARISONS:]):
        skipped.append(f"Only the largest groups are compared. Use irtbench dif for {name_some(rest)}.")
    if unlabelled := len(audit.models) - len(groups):
        skipped.append(f"Models without a group were left out: {unlabelled:,}.")
    for focal in testable[:_MOST_COMPARISONS]:
        try:
            dif = mantel_haenszel(
                audit.oriented, groups, reference=reference, focal=focal, lineages=audit.lineages
            )
        except InputError as error:
            skipped.append(f"{focal!r} was not compared. {error}")
        else:
            yield from _two_groups(dif, groups.loc[dif.strata.index].value_counts())
            headline = "Not every model was compared"
    if skipped:
        yield Finding(UNTESTED, headline, " ".join(skipped))


def _two_groups(dif: Dif, n_models: pd.Series) -> Results:
    items, reference, focal = dif.items.copy(), dif.reference, dif.focal
    if "robust_se" in items:
        items[["se", "category"]] = items[["robust_se", "robust_category"]]
    items["favours"] = np.where((items["delta"] > 0) | (items["favours"] == focal), focal, reference)
    items["effect"] = items["category"].astype(object).map({"B": "moderate", "C": "large"})
    flagged = items.dropna(subset="effect").sort_values("delta", key=abs, ascending=False, kind="stable")
    one_sided = items.loc[dif.one_sided].assign(effect="one-sided", se=np.nan)
    either = f"{reference} or {focal}"
    sizes = f"The comparison has {n_models[reference]:,} and {n_models[focal]:,} models."
    if len(one_sided):
        headline = f"{counted(len(one_sided), 'item separates', 'items separate')} {reference} from {focal}"
        detail = "At equal scores, no model of one side beats one of the other, so the effect is too "
        detail += "large to estimate. This takes the models to be unrelated."
        yield Finding(CHECK, headline, detail, one_sided.index)
    if len(flagged):
        for_focal = (flagged["favours"] == focal).sum()
        headline = f"{counted(len(flagged), 'item favours', 'items favour')} {either}"
        detail = f"Of {len(items):,} items tested at equal scores, {for_focal:,} are "
        detail += f"easier for {focal} and {len(flagged) - for_focal:,} for {reference}. "
        detail += f"The effect is large for {(flagged['effect'] == 'large').sum():,}. {sizes}"
        yield Finding(CHECK, headline, detail, flagged.index)
    elif one_sided.empty and (items["se"] <= _DIF_ERROR).mean() < _ENOUGH_REACH:
        detail = f"{sizes} Even a large effect would often be missed."
        yield Finding(UNTESTED, f"Too few models to tell if items favour {either}", detail)
    elif one_sided.empty:
        yield Finding(CLEAR, f"No item clearly favours {either}", f"{sizes} Equals find the same items hard.")
    rows = pd.concat([one_sided, flagged])
    yield Table(f"Items that favour {either}", rows, "item favours effect delta se")


def _withheld(audit: Audit) -> Results:
    if (blind := audit.blind) is None:
        return
    items = audit.items.assign(question=item_texts(audit.responses, lettered=True))
    flagged = items.query("blind").sort_values("withheld_p", kind="stable")
    models = audit.models.dropna(subset="withheld_accuracy")
    excess = 100 * excess_over_chance(blind)
    n_proved = (blind["q"] <= LEVEL).sum()
    drop = 100 * (audit.models["accuracy"] - audit.models["accuracy_without_blind"]).median()
    detail = (
        f"The withheld run scores {blind['accuracy'].mean():.1%}, against {blind['chance'].mean():.1%} by "
        f"chance: {excess['estimate']:+z.1f} points (95% interval {excess['low']:+z.1f} to "
        f"{excess['high']:+z.1f}). Items above chance: {len(flagged):,}, where luck gives about "
        f"{blind['lucky'].sum():,.0f}, and {n_proved:,} after allowing for the number of items."
    )
    if len(flagged) and not math.isnan(drop):
        detail += f" Without them, a typical accuracy changes by {-drop:+z.1f} points."
    # Models that are near chance even with the question would gain nothing without it.
    full = audit.oriented.select(models=models.index, items=blind.index).accuracy().mean()
    able = 100 * (full - blind["chance"].mean()) > 5 * _NEGLIGIBLE_POINTS
    if excess["low"] > 0 or (n_proved and len(flagged) > 2 * blind["lucky"].sum()):
        yield Finding(CHECK, "Some items can be solved without what was withheld", detail, flagged.index)
    elif excess["high"] < _NEGLIGIBLE_POINTS and able:
        headline = f"These models gain under {_NEGLIGIBLE_POINTS} points without what was withheld"
        yield Finding(CLEAR, headline, detail + " Stronger models might gain more.")
    else:
        headline = "Too few items, or models too weak, to tell what can be solved blind"
        yield Finding(UNTESTED, headline, detail, flagged.index)
    columns = "model accuracy withheld_accuracy accuracy_without_blind"
    yield Table("Scores with and without those items", models, columns)
    columns = "item question withheld_accuracy withheld_chance withheld_p withheld_q"
    yield Table("Items solved above chance", flagged, columns)
