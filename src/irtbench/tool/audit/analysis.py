"""Every check of an audit, run on one response matrix. `findings.py` says what the results mean."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import norm

from irtbench.ability.accuracy import own_score
from irtbench.ability.person_fit import person_fit
from irtbench.ability.scorecard import rank_ranges
from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.calibration.calibrate import calibrate
from irtbench.calibration.filters import FILTERS, MIN_MODELS
from irtbench.comparison.noise import noise_split
from irtbench.comparison.pairs import short_tests
from irtbench.comparison.ranks import standings
from irtbench.errors import InputError, IrtbenchWarning, counted, name_some, warn
from irtbench.invariance.groups import labels_for, require_group
from irtbench.invariance.mantel_haenszel import Dif, mantel_haenszel
from irtbench.irt.dependence import LocalDependence, local_dependence, residuals
from irtbench.irt.simulate import simulate_responses
from irtbench.irt.suspects import accuracy_without, model_strength, reading_list
from irtbench.resampling import Z
from irtbench.responses import Responses, require_responses, row_counts
from irtbench.screening.blind import blind_items
from irtbench.screening.copies import Copies, find_copies
from irtbench.screening.erratic_models import judge_fit
from irtbench.screening.saturation import Saturation, oriented, saturation
from irtbench.screening.smart import Encoder, similar_items

SPARSE = "too few answers"
ALL_RIGHT = "always right"
ALL_WRONG = "always wrong"
FLAT = "flat"
BACKWARDS = "backwards"
LEANS = "leans backwards"
DEAD = (ALL_RIGHT, ALL_WRONG, FLAT)
PRECISE = 0.1**0.5  # the standard error at which reliability is 0.9
MOST_SUSPECTS = 50  # and at most a tenth of the items
FEWEST_FOR_SUSPECTS = 5
FEWEST_IN_GROUP = 5
FEWEST_FOR_DEPENDENCE = 100
_MOST_DEPENDENCE_ITEMS = 1200
_MOST_COMPARISONS = 6
_FIRST_OF_MODELS = [
    *("rank", "rank_low", "rank_high", "theta", "se", "low", "high", "range"),
    *("accuracy", "accuracy_rank", "answered", "lz", "fit"),
]
_READING_LIST = ["suspicion", "place", "reason", "top_accuracy", "agreement", "likely_key"]
_LOW_BISERIAL = 0.25
_LEAST_AGREEMENT = 0.8
_MOST_ITERATIONS = 200
_TOLERANCE = 0.05  # in standard errors: the curves are read here, and never stored


@dataclass(frozen=True)
class Dependence:
    """Q3 among `n_items` items, as `observed`, and the `expected` share above the threshold without ties."""

    observed: LocalDependence
    expected: float
    n_items: int


@dataclass(frozen=True)
class Comparison:
    """Two sets of models, their `sizes`, the `one_sided` items, and `delta, se, q, category, favours`."""

    reference: str
    focal: str
    sizes: tuple[int, int]
    items: pd.DataFrame
    one_sided: pd.Index

    @property
    def flagged(self) -> pd.DataFrame:
        """Items in ETS categories B and C, the largest effect first."""
        flagged = self.items[self.items["category"].isin(["B", "C"])]
        return flagged.sort_values("delta", key=abs, ascending=False, kind="stable")


@dataclass(frozen=True)
class Audit:
    """What `run_audit` measured. A check that the data could not support, or was not asked for, is None.

    Attributes:
        responses: as given. The tables of models have its scores; those of items take 1 as the good outcome.
        bank, rejected: the curves fitted to these very models, and why any richer ones were not used.
        models: the table `models.csv`, by linked group and then by ability.
        standings: the `rank`, `low`, `high` and `could_be_first` that the findings use.
        paired: whether those rest on paired accuracy. They rest on ability if models share few items.
        items: the table `items.csv`, by id.
        suspects: the first items of the reading list that are more than merely hard.
        similar: the pairs of items with the same text, or with an encoder, with alike text.
        comparisons, skipped: those made between groups, and why others were not.
        blind: the table of `blind_items`.
        noise: the table of `noise_split`, if any answer was repeated.
        with_lineages: whether the tests of items allow for related models.
    """

    responses: Responses
    bank: Bank
    rejected: list[str]
    models: pd.DataFrame
    standings: pd.DataFrame
    paired: bool
    items: pd.DataFrame
    suspects: pd.Index
    model_copies: Copies
    item_copies: Copies
    similar: pd.DataFrame
    dependence: Dependence | None
    comparisons: list[Comparison]
    skipped: list[str]
    saturation: Saturation
    blind: pd.DataFrame | None
    noise: pd.DataFrame | None
    with_lineages: bool

    @property
    def ranked(self) -> pd.DataFrame:
        """The models that have an ability."""
        return self.models.dropna(subset="theta")

    @property
    def solved_blind(self) -> pd.Index:
        """The items that the withheld run solves above chance, the surest first."""
        return self.items.query("blind").sort_values("withheld_p", kind="stable").index

    @property
    def n_linked_groups(self) -> int:
        return self.models["linked_group"].nunique()

    @property
    def told_apart(self) -> float:
        """The share of pairs of models, within each linked group, that are shown to differ."""
        sizes = self.models["linked_group"].value_counts()
        return float((self.standings["low"] - 1).sum() / max((sizes * (sizes - 1) / 2).sum(), 1))


def run_audit(
    responses: Responses,
    groups: pd.Series | None,
    reference: str | None,
    lineages: pd.Series | None,
    withheld: Responses | None,
    n_options: int | None,
    encoder: Encoder | None,
    announce: Callable[[str], None],
) -> Audit:
    """Run every check. `irtbench.audit` describes the arguments."""
    good = oriented(responses)
    withheld = None if withheld is None else _audited_part(withheld, responses)
    blind = None if withheld is None else blind_items(oriented(withheld), n_options=n_options)
    announce("Screening the items")
    similar = similar_items(responses, encoder)
    items = _screen_items(good, lineages)
    suspects = _top_suspects(items)
    working = _working_part(good, items)
    labels = None if groups is None else labels_for(groups, responses.models).astype(str)
    if labels is not None:
        announce("Comparing the groups")
    comparisons, skipped = ([], []) if labels is None else _compare_groups(good, labels, reference, lineages)

    announce("Ranking the models")
    by_accuracy = standings(responses)
    linked = by_accuracy["group"]
    paired = _share_most_items(responses, linked)
    bank, abilities, rejected = _scale(working, linked)
    models = _leaderboard(responses, abilities.assign(fit=judge_fit(good, abilities)), by_accuracy, suspects)
    chosen = _chosen_standings(models, paired=paired)
    models["could_be_first"] = chosen["could_be_first"]

    announce("Looking for copies")
    model_copies, item_copies = find_copies(working, residuals(working, bank, abilities))
    models.insert(models.columns.get_loc("fit") + 1, "twin", model_copies.table["twin"])
    curves = items.join(bank.items[["a", "b", "c"]]).assign(twin=item_copies.table["twin"])
    items = curves.drop(columns=_READING_LIST).join(items[_READING_LIST])
    if labels is not None:
        models.insert(models.columns.get_loc("twin") + 1, "group", labels)
    noise = None if responses.trials is None else noise_split(responses)
    if noise is not None:
        models = models.join(noise[["se_items", "se_reruns"]].add_prefix("accuracy_"))
    if withheld is not None and blind is not None:
        items = items.join(blind[["accuracy", "chance", "p", "q"]].add_prefix("withheld_"))
        items["blind"] = blind["blind"].reindex(items.index, fill_value=False)
        models["withheld_accuracy"] = withheld.accuracy()
        models["accuracy_without_blind"] = accuracy_without(responses, items.index[items["blind"]])
    return Audit(
        responses=responses,
        bank=bank,
        rejected=rejected,
        models=models,
        standings=chosen,
        paired=paired,
        items=items if responses.questions is None else items.join(responses.questions[["key", "text"]]),
        suspects=suspects,
        model_copies=model_copies,
        item_copies=item_copies,
        similar=similar,
        dependence=_dependence(working, bank, abilities),
        comparisons=comparisons,
        skipped=skipped,
        saturation=saturation(good.select(models=linked.index[linked.eq(linked.mode()[0]).fillna(False)])),
        blind=blind,
        noise=noise,
        with_lineages=lineages is not None,
    )


def _screen_items(responses: Responses, lineages: pd.Series | None) -> pd.DataFrame:
    items = reading_list(responses, groups=lineages).loc[responses.items]
    upper = items["correlation"] + ndtri(0.95) * items["se"]
    rules = {
        SPARSE: items["n"] < 2,
        ALL_RIGHT: items["accuracy"] == 1,
        ALL_WRONG: items["accuracy"] == 0,
        BACKWARDS: items["suspect"],
        FLAT: upper < FILTERS["min_point_biserial"],
        LEANS: (items["correlation"] < 0) & (items["strong"] < items["weak"]),
    }
    # With few models, a low bound means a negative correlation, and is better read as a lead on the key.
    rules[FLAT] &= items["se"] < FILTERS["min_point_biserial"]
    status = np.select(list(rules.values()), list(rules), default="")
    items = items.drop(columns="suspect").assign(status=status)
    if responses.domains is not None and responses.domains.nunique() > 1:
        items["domain"] = responses.domains
    return items


def _working_part(responses: Responses, items: pd.DataFrame) -> Responses:
    """The items that can carry a scale, and the models that answered any of them."""
    kept = items.index[~items["status"].isin([SPARSE, ALL_RIGHT, ALL_WRONG, BACKWARDS])]
    if len(kept) < 2:
        raise InputError(
            f"The models' answers differ usefully on {len(kept)} of the {len(items):,} items, so there is "
            "nothing to rank them by. Check --metric and --layout, or add models."
        )
    working = responses.select(items=kept)
    return working.select(models=working.models[working.accuracy().notna()])


def _top_suspects(items: pd.DataFrame) -> pd.Index:
    """Strong models miss a sound but hard item too, so a suspect needs a second sign.

    They agree on one wrong answer, or strength hardly helps. An item that no model solves cannot show the
    latter, and a few models cannot show either.
    """
    # The biserial correlation, since the plain one is low for any item that few solve.
    solved = items["accuracy"]
    biserial = items["correlation"] * np.sqrt(solved * (1 - solved)) / norm.pdf(ndtri(solved))
    odd = items["likely_key"].notna() | (biserial < np.fmax(_LOW_BISERIAL, biserial.median() / 2))
    suspect = items[odd & (items["top_accuracy"] < 0.5) & (items["n"] >= FEWEST_FOR_SUSPECTS)]
    return suspect["place"].nsmallest(min(MOST_SUSPECTS, -(-len(items) // 10))).index


def _scale(responses: Responses, linked: pd.Series) -> tuple[Bank, pd.DataFrame, list[str]]:
    """The richest curves that the models support, their abilities, and why richer ones were rejected.

    Free slopes find a scale even among equal models, by following noise or a preference for one answer.
    So they are kept only if they rank the models much as the number right does.
    """
    strength = model_strength(responses)
    answers_per_item = np.median((responses.values >= 0).sum(axis=0))
    rejected = []
    for model in [*(name for name in ("3pl", "2pl") if answers_per_item >= MIN_MODELS[name]), "1pl"]:
        # The report itself says what the sample cannot support, and what did not converge.
        with warnings.catch_warnings(action="ignore", category=IrtbenchWarning):
            # With few models, ATLAS's filters would keep the items that agree with the ranking by chance.
            bank = calibrate(
                responses, model, filter_items=False, tolerance=_TOLERANCE, max_iterations=_MOST_ITERATIONS
            )
        table = estimate_abilities(responses, bank)
        if model == "1pl":
            break
        if not bank.fit["converged"]:
            rejected.append(f"The {model.upper()} did not converge.")
        elif not rank_correlation(table["theta"], strength) >= _LEAST_AGREEMENT:
            rejected.append(f"The {model.upper()} followed something other than the number of right answers.")
        else:
            break
    fits = person_fit(responses, bank, table)
    # Each model helped to place the items, which costs a degree of freedom. For two models this is McNemar.
    # The errors of the scale are left out: all models share them, so they cannot change a rank.
    se = table["se"] * np.sqrt(len(table) / (len(table) - 1))
    table = table.assign(se=se, low=table["theta"] - Z * se, high=table["theta"] + Z * se)
    return bank, table.join([rank_ranges(table.assign(group=linked)), fits]), rejected


def rank_correlation(one: pd.Series, other: pd.Series) -> float:
    """Spearman's, over the models that have both. NaN if either has one value only."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return one.corr(other, method="spearman")


def _leaderboard(
    responses: Responses, abilities: pd.DataFrame, standings: pd.DataFrame, suspects: pd.Index
) -> pd.DataFrame:
    table = abilities.drop(columns="n_items").reindex(responses.models).fillna({"range": "", "fit": ""})
    without = accuracy_without(responses, suspects)
    by_group = without.round(9).groupby(standings["group"])
    rank_without = by_group.rank(method="min", ascending=not responses.higher_is_better)
    table = table.join(own_score(responses)[["accuracy", "accuracy_low", "accuracy_high"]]).assign(
        answered=row_counts(responses.values >= 0),
        failed=0 if responses.failed is None else responses.failed.sum(axis=1),
        linked_group=standings["group"],
        accuracy_rank=standings["rank"],
        accuracy_rank_low=standings["rank_low"],
        accuracy_rank_high=standings["rank_high"],
        accuracy_without_suspects=without,
        rank_without_suspects=rank_without.astype("Int64"),
    )
    table.loc[short_tests(responses), ["accuracy_low", "accuracy_high"]] = np.nan
    table = table[_FIRST_OF_MODELS].join(table.drop(columns=_FIRST_OF_MODELS))
    return table.sort_values(["linked_group", "rank"], kind="stable")


def _share_most_items(responses: Responses, linked: pd.Series) -> bool:
    """Whether the typical model answered over half of its group's items, so that pairs share many."""
    answered = responses.values >= 0
    parts = (answered[rows] for rows in linked.groupby(linked).indices.values())
    shares = np.concatenate([row_counts(part) / part.any(axis=0).sum() for part in parts])
    return bool(np.median(shares) > 0.5)


def _chosen_standings(models: pd.DataFrame, *, paired: bool) -> pd.DataFrame:
    """`rank`, `low`, `high` and `could_be_first`, best first within each linked group."""
    prefix = "accuracy_" if paired else ""
    table = models[[f"{prefix}rank", f"{prefix}rank_low", f"{prefix}rank_high"]]
    table = table.set_axis(["rank", "low", "high"], axis=1)
    could_lead = table["low"] == 1
    if not paired:
        # The error of a model below the range is wide, but only downwards.
        could_lead &= (table["rank"] == 1) | (models["range"] != "below")
    table = table.assign(could_be_first=could_lead.fillna(False).astype(bool), group=models["linked_group"])
    return table.sort_values(["group", "rank"], kind="stable").drop(columns="group")


def _dependence(responses: Responses, bank: Bank, abilities: pd.DataFrame) -> Dependence | None:
    """Q3 on a sample of the items, beside Q3 on answers drawn from their curves with the same gaps."""
    if len(responses.models) < FEWEST_FOR_DEPENDENCE:
        return None
    items = responses.items
    sample = np.random.default_rng(0).permutation(items)[:_MOST_DEPENDENCE_ITEMS]
    responses = responses.select(items=sample)
    bank = bank.select(sample)
    drawn = simulate_responses(bank, abilities["theta"])
    independent = Responses(drawn.values + 0 * responses.values, drawn.models, drawn.items)
    # Both need abilities from the sampled items alone, or their residuals would not be comparable.
    observed = local_dependence(responses, bank, abilities if len(sample) == len(items) else None)
    expected = local_dependence(independent, bank, most_pairs=0)
    return Dependence(observed, expected.share, len(sample)) if observed.n_pairs else None


def _compare_groups(
    responses: Responses, labels: pd.Series, reference: str | None, lineages: pd.Series | None
) -> tuple[list[Comparison], list[str]]:
    """Each of the largest groups against the reference, by default the largest, and what was left out."""
    sizes = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if len(sizes) < 2:
        raise InputError(
            f"The groups must divide the models into at least two, but give {len(sizes)}. "
            f"Use the ids of the responses, which look like {name_some(responses.models, 2)}."
        )
    reference = sizes.index[0] if reference is None else str(reference)
    require_group(reference, labels)
    others = sizes.drop(reference)
    testable = others.index[others.clip(upper=sizes[reference]) >= FEWEST_IN_GROUP]
    comparisons = []
    skipped = []
    if len(small := others.index.drop(testable)):
        skipped.append(f"Not compared, as each side needs {FEWEST_IN_GROUP} models: {name_some(small)}.")
    if len(rest := testable[_MOST_COMPARISONS:]):
        skipped.append(f"Only the largest groups are compared. Use irtbench dif for {name_some(rest)}.")
    if unlabelled := len(responses.models) - len(labels):
        skipped.append(f"Models without a group were left out: {unlabelled:,}.")
    for focal in testable[:_MOST_COMPARISONS]:
        try:
            dif = mantel_haenszel(responses, labels, reference=reference, focal=focal, lineages=lineages)
        except InputError as error:
            skipped.append(f"{focal!r} was not compared. {error}")
        else:
            comparisons.append(_comparison(dif, labels))
    return comparisons, skipped


def _comparison(dif: Dif, labels: pd.Series) -> Comparison:
    prefix = "robust_" if "robust_se" in dif.items else ""
    reference, focal = str(dif.reference), str(dif.focal)
    for_focal = (dif.items["delta"] > 0) | (dif.items["favours"] == focal)
    tests = {column: dif.items[prefix + column] for column in ("se", "q", "category")}
    items = dif.items[["delta"]].assign(**tests, favours=np.where(for_focal, focal, reference))
    sizes = labels.loc[dif.strata.index].value_counts()
    return Comparison(reference, focal, (sizes[reference], sizes[focal]), items, dif.one_sided)


def _audited_part(withheld: Responses, responses: Responses) -> Responses:
    require_responses(withheld)
    for name in ("items", "models"):
        full, own = getattr(responses, name), getattr(withheld, name)
        others = own.difference(full)
        if len(own) - len(others) < (2 if name == "items" else 1):
            raise InputError(
                f"The withheld run must have the same {name} as the full run. Its ids look like "
                f"{name_some(own, 2)}, and those of the full run like {name_some(full, 2)}."
            )
        if len(others):
            left_out = counted(len(others), name.removesuffix("s"))
            warn(f"Left out {left_out} that only the withheld run has: {name_some(others)}.")
    return withheld.select(
        models=withheld.models.intersection(responses.models),
        items=withheld.items.intersection(responses.items),
    )
