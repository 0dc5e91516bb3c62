"""What an audit means, in plain words: one verdict, then the findings on models and on items.

Each topic is a function that yields a level, a headline, a detail and any examples.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from irtbench.comparison.noise import noise_advice
from irtbench.comparison.pairs import short_tests
from irtbench.errors import counted, name_some
from irtbench.screening.blind import LEVEL, excess_over_chance
from irtbench.screening.erratic_models import ERRATIC, FEWEST_MODELS, GUESSING, POOR
from irtbench.screening.saturation import oriented
from irtbench.tool.audit import analysis
from irtbench.tool.audit.analysis import ALL_RIGHT, ALL_WRONG, BACKWARDS, FLAT, SPARSE, Audit

# In the order of the report. UNTESTED means that silence is no evidence.
LEVELS = CHECK, NOTE, UNTESTED, CLEAR = "check", "note", "untested", "clear"
_EXAMPLES = 3
_SATURATED = 0.1  # the best model's headroom
_ENOUGH_REACH = 0.8  # "nothing found" is clear only if this share of plain faults would have been found
_FEW_APART = 0.25
_MOSTLY = 0.95
_CONSENSUS = 0.8
_MANY_BACKWARDS = 0.1
_EXCESS_DEPENDENCE = 0.005
_DIF_ERROR = 0.5  # with this standard error, a large effect (1.5) is three errors from none
_NEGLIGIBLE_POINTS = 3

Said = Iterator[tuple[Any, ...]]


class Finding(NamedTuple):
    """One result in plain words. `topic` is also the id of the page's section that holds the evidence."""

    topic: str
    level: str
    headline: str
    detail: str
    examples: tuple[str, ...] = ()


def findings(audit: Audit) -> list[Finding]:
    """The verdict, the ranking, and then the rest, most pressing first."""
    topics = [
        *(("ranking", _ranking), ("ranking", _runs), ("model-copies", _model_copies), ("misfit", _misfit)),
        *(("saturation", _saturation), ("precision", _precision), ("noise", _noise), ("keys", _keys)),
        *(("without-suspects", _without_suspects), ("dead", _dead), ("item-copies", _item_copies)),
        *(("dependence", _dependence), ("domains", _domains), ("groups", _groups), ("withheld", _withheld)),
    ]
    found = [Finding(topic, *said) for topic, say in topics for said in say(audit)]
    ranking, *rest = (one._replace(examples=tuple(one.examples)[:_EXAMPLES]) for one in found)
    rest.sort(key=lambda finding: LEVELS.index(finding.level))
    return [Finding("verdict", ranking.level, *_verdict(audit, rest)), ranking, *rest]


def percent(share: float) -> str:
    """With enough decimals that a share is never rounded to none or all."""
    edge = min(share, 1 - share)
    if 0 < edge < 0.0005:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < edge < 0.05 else f"{share:.0%}"


def _verdict(audit: Audit, rest: list[Finding]) -> tuple[str, str]:
    """Whether the benchmark orders these models, whether it has room for better ones, and what to check."""
    if audit.n_linked_groups > 1:
        order = "cannot put these models in one order"
    elif len(audit.standings.dropna(subset="rank")) == 2:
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
    if n_checks := sum(finding.level == CHECK for finding in rest):
        detail += f" {counted(n_checks, 'finding below needs', 'findings below need')} a check."
    return f"This benchmark {order}, and {room}", detail


def _ranking(audit: Audit) -> Said:
    if audit.n_linked_groups > 1:
        groups = audit.models.groupby("linked_group").groups
        named = [f"Group {number} has {name_some(models, 3)}. " for number, models in groups.items()]
        detail = "".join(named[:5]) + "Each is ranked apart. To link them, run some models on both sets."
        yield CHECK, f"The models fall into {len(groups):,} groups that share no item", detail
        return
    models = audit.models
    standings = audit.standings.dropna(subset="rank")
    sign = 1 if audit.responses.higher_is_better else -1
    basis = "accuracy on the same items" if audit.paired else "ability, as they share few items"
    detail = f"{percent(audit.told_apart).capitalize()} of all pairs are shown to differ in {basis}."
    if audit.told_apart < _FEW_APART:
        yield CHECK, "Do not read the leaderboard as an order", detail
    else:
        if (width := (standings["high"] - standings["low"] + 1).median()) >= 2:
            detail += f" A typical model could hold any of {width:,.0f} ranks."
        leaders = standings.index[standings["could_be_first"]]
        best = sign * (sign * models["accuracy"]).max()
        if not (models.loc[leaders, "accuracy"] == best).any():
            detail += f" The model with the best score, {best:.1%}, was given easier items than some."
        headline = "One model leads" if len(leaders) == 1 else f"{len(leaders):,} models could be first"
        yield NOTE, headline, detail, leaders
    if len(partial := models["answered"][models["answered"] < len(audit.items)].sort_values(kind="stable")):
        detail = f"One answered only {partial.iloc[0]:,} of {len(audit.items):,}. Ability allows for "
        detail += "which items a model was given; accuracy does not. Neither counts a gap as wrong."
        yield NOTE, f"{counted(len(partial), 'model')} did not answer every item", detail, partial.index
    agreement = sign * analysis.rank_correlation(models["theta"], models["accuracy"])
    if agreement < _MOSTLY and len(audit.ranked) >= FEWEST_MODELS:
        detail = f"Their rank correlation is {agreement:.2f}. Ability favours the items that separate models."
        yield NOTE, "Ability and accuracy order the models differently", detail


def _runs(audit: Audit) -> Said:
    """Runs that went wrong, or may have."""
    responses = audit.responses
    if names := sorted(responses.incomplete):
        detail = "".join(f"For {model}, {responses.incomplete[model]}. " for model in names[:_EXAMPLES])
        detail += "Such a model is shown by an older run or a part of one, or not at all."
        yield (CHECK, f"{counted(len(names), 'model')} did not finish the newest run", detail, names)
    if len(short := short_tests(responses)):
        detail = "Its items were drawn with unequal chances, so their mean is not the benchmark’s score."
        yield CHECK, f"{counted(len(short), 'model')} took a short test", detail, short
    if len(failed := audit.models.query("failed > 0")["failed"].sort_values(ascending=False, kind="stable")):
        headline = f"{counted(failed.sum(), 'trial')} ended without a score"
        detail = "Accuracy leaves them out. Its interval and the ranges of ranks allow for any score."
        yield CHECK, headline, detail, failed.index
    if responses.higher_is_better and len(zeros := audit.models.query("accuracy == 0").index):
        detail = "A failed run, or answers that the scorer cannot parse, look the same. Read a few outputs."
        yield CHECK, f"{counted(len(zeros), 'model')} got nothing right", detail, zeros
    if len(unscored := audit.standings.index[audit.standings["rank"].isna()]):
        detail = "A model is ranked only if it answered items that can place it among the others."
        yield CHECK, f"{counted(len(unscored), 'model has', 'models have')} no rank", detail, unscored


def _model_copies(audit: Audit) -> Said:
    copies = audit.model_copies
    if len(twins := copies.table.index):
        headline = f"{counted(len(twins), 'model is a near-copy', 'models are near-copies')} of another"
        detail = "The answers are almost the same, as with re-uploads, reruns and close merges. Many copies "
        yield CHECK, headline, detail + "pull the scale and the checks of the items their way.", twins
    elif copies.reach < _ENOUGH_REACH:
        detail = f"Even an exact copy would be proved for only {percent(copies.reach)} of the models."
        yield UNTESTED, "Too few items to find copied models", detail
    else:
        detail = "No two give nearly the same answers beyond what their abilities explain."
        yield CLEAR, "No model is a near-copy of another", detail


def _misfit(audit: Audit) -> Said:
    fit = audit.models.sort_values("lz", kind="stable")["fit"]
    if audit.models["lz"].count() < FEWEST_MODELS:
        detail = f"A model's pattern is judged against those of the others, which needs {FEWEST_MODELS}."
        yield UNTESTED, "Too little data to find erratic models", detail
    elif (fit == "").all():
        detail = "None stands out for missing easy items and solving hard ones. A mild case could pass."
        yield CLEAR, "No model is grossly erratic", detail
    if len(models := fit.index[fit == ERRATIC]):
        detail = "Easy items are missed and hard ones solved far more often than usual. The cause may "
        detail += "be another prompt format, an unusual family, or shuffled item ids. Read its outputs."
        yield CHECK, f"{counted(len(models), 'model answers', 'models answer')} erratically", detail, models
    if len(models := fit.index[fit == GUESSING]):
        detail = "Even on the easier items, chance could give this score. A broken run looks the same."
        yield NOTE, f"{counted(len(models), 'model')} may be guessing", detail, models
    if len(models := fit.index[fit == POOR]):
        detail = "No weaker model fits much better, so the curves may be at fault rather than the run."
        yield NOTE, f"The item curves fit {counted(len(models), 'weak model')} poorly", detail, models


def _saturation(audit: Audit) -> Said:
    top = audit.saturation
    models = f"the top {len(top.models)} models" + (" of the largest group" * (audit.n_linked_groups > 1))
    if not top.n_items:
        yield UNTESTED, "Saturation is unknown", f"No two of {models} share an item."
        return
    detail = f"All of them solve {len(top.all_solve):,}, and all miss {len(top.all_miss):,}. "
    detail += f"The best has {100 * top.headroom:.1f} points of headroom."
    yield NOTE, f"{len(top.separating):,} of {counted(top.n_items, 'item')} still separate {models}", detail


def _precision(audit: Audit) -> Said:
    ranked = audit.ranked
    precise = (ranked["se"] <= analysis.PRECISE) & (ranked["range"] == "")
    if len(ranked) < FEWEST_MODELS:
        detail = f"It is judged against the spread between the models, which needs {FEWEST_MODELS} of them."
        yield UNTESTED, "Too few models to say where it measures well", detail
        return
    detail = "For that, a model's error must be under a third of the spread between the models."
    theta = ranked["theta"]
    beyond = {"weak": theta < theta[precise].min(), "strong": theta > theta[precise].max()}
    for side, models in beyond.items():
        if (n := models.sum()) and audit.n_linked_groups == 1:
            detail += f" {counted(n, 'model is', 'models are')} too {side} for these items to place well."
    level = CLEAR if precise.mean() >= _MOSTLY and not beyond["strong"].any() else NOTE
    yield level, f"It measures the ability of {percent(precise.mean())} of the models precisely", detail


def _noise(audit: Audit) -> Said:
    if audit.noise is not None and (advice := noise_advice(audit.noise)):
        error = 100 * audit.noise["se"].median()
        yield NOTE, f"A typical accuracy has a standard error of {error:.1f} points", advice


def _keys(audit: Audit) -> Said:
    """Never clear: a vague question, or a wrong key that most models share, leaves no trace in the scores."""
    items = audit.items.sort_values("place")
    enough = items["n"] >= analysis.FEWEST_FOR_SUSPECTS
    backwards = items["status"] == BACKWARDS
    agreed = items["likely_key"].notna() & (items["agreement"] >= _CONSENSUS) & enough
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
        yield CHECK, f"{counted(len(flagged), 'item')} may have a wrong answer key", detail, flagged
    elif not enough.any():
        detail = f"With under {analysis.FEWEST_FOR_SUSPECTS} models, a flawed item looks like a hard one."
        yield UNTESTED, "Too few models to find flawed items", detail
    else:
        headline = "Flawed items cannot be ruled out"
        detail = "No item is clearly harder for the strong models. But a vague question, or a wrong key to a "
        detail += "free-form one, looks like a hard item."
        if len(audit.suspects):
            headline += f": read the top {counted(len(audit.suspects), 'suspect')}"
            solved = percent(items.loc[audit.suspects, "top_accuracy"].mean())
            detail += f" The strong models solve the top suspects {solved} of the time."
        yield UNTESTED, headline, detail, audit.suspects


def _without_suspects(audit: Audit) -> Said:
    models = audit.models.dropna(subset="accuracy_without_suspects")
    if audit.suspects.empty or models.empty or not audit.paired or audit.n_linked_groups > 1:
        return
    before = models["accuracy"].round(9).rank(method="min", ascending=not audit.responses.higher_is_better)
    after = models["rank_without_suspects"]
    gain = 100 * (models["accuracy_without_suspects"] - models["accuracy"]).median()
    leader = "stays" if (before[after == 1] == 1).any() else "changes"
    detail = f"A typical accuracy changes by {gain:+z.1f} points."
    if (moves := (after - before).abs()).any():
        detail += f" {counted(int((moves > 0).sum()), 'model moves', 'models move')}, by at most "
        detail += f"{counted(int(moves.max()), 'rank')}."
    yield NOTE, f"Without the top {counted(len(audit.suspects), 'suspect')}, the leader {leader}", detail


def _dead(audit: Audit) -> Said:
    status = audit.items["status"]
    if len(sparse := status.index[status == SPARSE]):
        headline = f"{counted(len(sparse), 'item has', 'items have')} fewer than two answers"
        yield UNTESTED, headline, "Nothing can be said about them.", sparse
    kinds = {
        ALL_RIGHT: "solved by every model",
        ALL_WRONG: "solved by none",
        FLAT: "barely related to ability",
    }
    tally = status[status.isin(kinds)].value_counts()
    if tally.empty:
        yield CLEAR, "No item is always right or always wrong", "Some models solve each, and some miss it."
        return
    counts = ", ".join(f"{tally[kind]:,} {words}" for kind, words in kinds.items() if kind in tally)
    detail = f"That is {percent(tally.sum() / len(status))} of the benchmark: {counts}."
    if ALL_WRONG in tally:
        detail += " An item that none solves is either headroom or a flaw, and scores cannot say which."
    yield NOTE, f"{counted(tally.sum(), 'item does', 'items do')} little to rank these models", detail


def _item_copies(audit: Audit) -> Said:
    if len(similar := audit.similar):
        kind = "the same" if (similar["distance"] == 0).all() else "alike"
        detail = "A repeat counts twice, unless an image or a file sets it apart."
        yield NOTE, f"{counted(len(similar), 'pair')} of items with {kind} text", detail, similar["other"]
    copies = audit.item_copies
    if len(twins := copies.table.index):
        headline = counted(len(twins), "item behaves like a duplicate", "items behave like duplicates")
        detail = "Almost exactly the same models solve each one and its twin. They may be one question, or "
        yield CHECK, headline, detail + "share a template and a key.", twins
    elif copies.reach < _ENOUGH_REACH:
        detail = "Unrelated items often get the same answers from so few. --encoder compares their text."
        yield UNTESTED, "Too few models to find duplicate items", detail
    else:
        detail = f"One would have been found for {percent(copies.reach)} of the items on the scale."
        yield CLEAR, "No item behaves like an exact duplicate", detail


def _dependence(audit: Audit) -> Said:
    if audit.dependence is None:
        detail = f"Correlations need {analysis.FEWEST_FOR_DEPENDENCE} models that answered the same items."
        yield UNTESTED, "Too few models to tell if one ability is enough", detail
        return
    share, expected = audit.dependence.observed.share, audit.dependence.expected
    detail = f"{percent(share).capitalize()} of item pairs stay correlated once ability is allowed for, "
    detail += f"against {percent(expected)} in simulated answers with one ability."
    if share > 1.5 * expected + _EXCESS_DEPENDENCE:
        detail += " Shared topics or related models can cause this, and intervals may then be too narrow."
        yield CHECK, "One ability does not explain all the answers", detail
    else:
        yield CLEAR, "Few items share anything but ability", detail


def _domains(audit: Audit) -> Said:
    if "domain" in audit.items:
        solved = audit.items.groupby("domain")["accuracy"].mean()
        detail = f"The hardest is {solved.idxmin()}, and the easiest {solved.idxmax()}."
        yield NOTE, f"The models solve {percent(solved.min())} to {percent(solved.max())} of a domain", detail


def _groups(audit: Audit) -> Said:
    for one in audit.comparisons:
        either = f"{one.reference} or {one.focal}"
        apart = f"{one.reference} from {one.focal}"
        sizes = "The comparison has {:,} and {:,} models.".format(*one.sizes)
        if len(items := one.one_sided):
            headline = f"{counted(len(items), 'item separates', 'items separate')} {apart}"
            detail = "At equal scores, no model of one side beats one of the other, so the effect is too "
            yield CHECK, headline, detail + "large to estimate. This takes the models to be unrelated.", items
        if len(flagged := one.flagged):
            for_focal = (flagged["favours"] == one.focal).sum()
            detail = f"Of {len(one.items):,} items tested at equal scores, {for_focal:,} are "
            detail += f"easier for {one.focal} and {len(flagged) - for_focal:,} for {one.reference}. "
            detail += f"The effect is large for {(flagged['category'] == 'C').sum():,}. {sizes}"
            headline = f"{counted(len(flagged), 'item favours', 'items favour')} {either}"
            yield CHECK, headline, detail, flagged.index
        elif one.one_sided.empty and (one.items["se"] <= _DIF_ERROR).mean() < _ENOUGH_REACH:
            detail = f"{sizes} Even a large effect would often be missed."
            yield UNTESTED, f"Too few models to tell if items favour {either}", detail
        elif one.one_sided.empty:
            yield CLEAR, f"No item clearly favours {either}", f"{sizes} Equals find the same items hard."
    if audit.skipped:
        headline = "Not every model was compared" if audit.comparisons else "No groups were compared"
        yield UNTESTED, headline, " ".join(audit.skipped)


def _withheld(audit: Audit) -> Said:
    if (items := audit.blind) is None:
        return
    flagged = audit.solved_blind
    excess = 100 * excess_over_chance(items)
    n_proved = int((items["q"] <= LEVEL).sum())
    drop = 100 * (audit.models["accuracy"] - audit.models["accuracy_without_blind"]).median()
    detail = (
        f"The withheld run scores {items['accuracy'].mean():.1%}, against {items['chance'].mean():.1%} by "
        f"chance: {excess['estimate']:+z.1f} points (95% interval {excess['low']:+z.1f} to "
        f"{excess['high']:+z.1f}). Items above chance: {len(flagged):,}, where luck gives about "
        f"{items['lucky'].sum():,.0f}, and {n_proved:,} after allowing for the number of items."
    )
    if len(flagged) and not math.isnan(drop):
        detail += f" Without them, a typical accuracy changes by {-drop:+z.1f} points."
    rerun = audit.models["withheld_accuracy"].dropna().index
    full = oriented(audit.responses).select(models=rerun, items=items.index).accuracy().mean()
    able = 100 * (full - items["chance"].mean()) > 5 * _NEGLIGIBLE_POINTS
    if excess["low"] > 0 or (n_proved and len(flagged) > 2 * items["lucky"].sum()):
        yield CHECK, "Some items can be solved without what was withheld", detail, flagged
    elif excess["high"] < _NEGLIGIBLE_POINTS and able:
        headline = f"These models gain under {_NEGLIGIBLE_POINTS} points without what was withheld"
        yield CLEAR, headline, detail + " Stronger models might gain more."
    else:
        headline = "Too few items, or models too weak, to tell what can be solved blind"
        yield UNTESTED, headline, detail, flagged
