"""What every topic of an audit draws on: the items' screening, a scale, and the leaderboard."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import norm

from irtbench.ability.accuracy import own_score
from irtbench.ability.person_fit import person_fit
from irtbench.ability.scorecard import with_intervals
from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.calibration.calibrate import calibrate
from irtbench.calibration.filters import FILTERS, MIN_MODELS
from irtbench.comparison.noise import noise_split
from irtbench.comparison.ranks import standings
from irtbench.errors import InputError, IrtbenchWarning, counted, name_some, warn
from irtbench.invariance.groups import group_labels, require_group
from irtbench.irt.dependence import residuals
from irtbench.irt.suspects import model_strength
from irtbench.responses import Responses, require_responses, row_counts
from irtbench.screening.blind import blind_items
from irtbench.screening.copies import find_copies
from irtbench.screening.erratic_models import judge_fit
from irtbench.screening.reading_list import accuracy_without, reading_list
from irtbench.screening.saturation import oriented, saturation
from irtbench.screening.smart import Encoder, similar_items

# An item's `status`.
SPARSE = "too few answers"
ALL_RIGHT = "always right"
ALL_WRONG = "always wrong"
FLAT = "flat"
BACKWARDS = "backwards"
LEANS = "leans backwards"

FEWEST_FOR_SUSPECTS = 5  # models
_MOST_SUSPECTS = 50  # and at most a tenth of the items
_LOW_BISERIAL = 0.25
_LEAST_AGREEMENT = 0.8
_RANKS = ["rank", "rank_low", "rank_high"]
_FIRST_OF_MODELS = [
    *(*_RANKS, "theta", "se", "low", "high", "range"),
    *("accuracy", "accuracy_rank", "answered", "lz", "fit", "twin", "group"),
]
_READING_LIST = ["suspicion", "place", "reason", "top_accuracy", "agreement", "likely_key"]


class Audit:
    """The measurements of one benchmark. `irtbench.audit` describes the arguments.

    Attributes:
        responses, oriented: as given, and with 1 as the good outcome. Items are described by the latter.
        on_scale: the part of `oriented` to which the `bank` was fitted.
        abilities, rejected: the models' places on that scale, and why any richer curves were not used.
        models, items: the tables `models.csv`, by linked group and then by ability, and `items.csv`, by id.
        standings: the `rank`, `rank_low`, `rank_high` and `could_be_first` that the findings use.
        paired: whether those rest on paired accuracy. They rest on ability if models share few items.
        told_apart: the share of pairs of models, within each linked group, that are shown to differ.
        suspects: the first items of the reading list that are more than merely hard.
        similar: the pairs of items with the same text, or with an encoder, with alike text.
        blind, noise: the tables of `blind_items` and `noise_split`. None with no withheld run, or no repeats.
    """

    def __init__(
        self,
        responses: Responses,
        groups: pd.Series | None,
        reference: str | None,
        lineages: pd.Series | None,
        withheld: Responses | None,
        n_options: int | None,
        encoder: Encoder | None,
        announce: Callable[[str], None],
    ) -> None:
        self.responses, self.oriented = responses, oriented(responses)
        self.groups = None if groups is None else group_labels(responses, groups)
        self.reference = None if reference is None else str(reference)
        if self.groups is not None and self.reference is not None:
            require_group(self.reference, self.groups)
        self.lineages = None if lineages is None else pd.Series(lineages)
        withheld = None if withheld is None else _shared_part(withheld, responses)
        self.blind = None if withheld is None else blind_items(oriented(withheld), n_options=n_options)

        announce("Screening the items")
        self.similar = similar_items(responses, encoder)
        items = _screen_items(self.oriented, self.lineages)
        self.suspects = _top_suspects(items)
        self.on_scale = _part_for_scale(self.oriented, items)

        announce("Ranking the models")
        by_accuracy = standings(responses)
        linked = by_accuracy["group"]
        self.bank, self.abilities, self.rejected = _fit_scale(self.on_scale, linked)
        self.saturation = saturation(responses.select(models=linked.index[linked.isin(linked.mode()[:1])]))

        announce("Looking for copies")
        unexplained = residuals(self.on_scale, self.bank, self.abilities)
        self.model_copies, self.item_copies = find_copies(self.on_scale, unexplained)

        self.models = self._leaderboard(by_accuracy)
        self.ranked = self.models.dropna(subset="theta")
        self.paired = _share_most_items(responses, linked)
        self.standings = _standings(self.models, paired=self.paired)
        self.models["could_be_first"] = self.standings["could_be_first"]
        sizes = linked.value_counts()
        self.n_linked_groups = len(sizes)
        self.told_apart = (self.standings["rank_low"] - 1).sum() / max((sizes * (sizes - 1) / 2).sum(), 1)

        curves = self.bank.items[["a", "b", "c"]].assign(twin=self.item_copies.table["twin"])
        self.items = items.drop(columns=_READING_LIST).join(curves).join(items[_READING_LIST])

        # Columns that only some audits have.
        self.noise = None if responses.trials is None else noise_split(responses)
        if self.noise is not None:
            self.models = self.models.join(self.noise[["se_items", "se_reruns"]].add_prefix("accuracy_"))
        if withheld is not None and self.blind is not None:
            self.items = self.items.join(self.blind[["accuracy", "chance", "p", "q"]].add_prefix("withheld_"))
            self.items["blind"] = is_blind = self.blind["blind"].reindex(items.index, fill_value=False)
            self.models["withheld_accuracy"] = withheld.accuracy()
            self.models["accuracy_without_blind"] = accuracy_without(responses, items.index[is_blind])
        if responses.questions is not None:
            self.items = self.items.join(responses.questions[["key", "text"]])

    def _leaderboard(self, by_accuracy: pd.DataFrame) -> pd.DataFrame:
        responses = self.responses
        table = self.abilities.assign(fit=judge_fit(self.oriented, self.abilities))
        table = table.drop(columns=["n_items", "group"]).reindex(responses.models)
        without = accuracy_without(responses, self.suspects)
        by_group = without.round(9).groupby(by_accuracy["group"])
        rank_without = by_group.rank(method="min", ascending=not responses.higher_is_better)
        table = table.fillna({"range": "", "fit": ""}).assign(
            **own_score(responses)[["accuracy", "accuracy_low", "accuracy_high"]],
            answered=row_counts(responses.values >= 0),
            failed=0 if responses.failed is None else responses.failed.sum(axis=1),
            twin=self.model_copies.table["twin"],
            linked_group=by_accuracy["group"],
            **by_accuracy[_RANKS].add_prefix("accuracy_"),
            accuracy_without_suspects=without,
            rank_without_suspects=rank_without.astype("Int64"),
        )
        if self.groups is not None:
            table["group"] = self.groups
        table = table.sort_values(["linked_group", "rank"], kind="stable")
        return table.filter(_FIRST_OF_MODELS).assign(**table)  # the other columns follow


def _screen_items(responses: Responses, lineages: pd.Series | None) -> pd.DataFrame:
    """The reading list, by id, with the first `status` whose rule an item meets."""
    items = reading_list(responses, groups=lineages).loc[responses.items]
    upper = items["correlation"] + ndtri(0.95) * items["se"]
    low = FILTERS["min_point_biserial"]
    rules = {
        SPARSE: items["n"] < 2,
        ALL_RIGHT: items["accuracy"] == 1,
        ALL_WRONG: items["accuracy"] == 0,
        BACKWARDS: items["suspect"],
        # With a large error, only a negative correlation is surely low, and that hints at a wrong key.
        FLAT: (upper < low) & (items["se"] < low),
        LEANS: (items["correlation"].round(9) < 0) & (items["strong"] < items["weak"]),
    }
    status = np.select(list(rules.values()), list(rules), default="")
    items = items.drop(columns="suspect").assign(status=status)
    if responses.domains is not None and responses.domains.nunique() > 1:
        items["domain"] = responses.domains
    return items


def _part_for_scale(responses: Responses, items: pd.DataFrame) -> Responses:
    """The items that can carry a scale, and the models that answered any of them."""
    kept = items.index[~items["status"].isin([SPARSE, ALL_RIGHT, ALL_WRONG, BACKWARDS])]
    if len(kept) < 2:
        raise InputError(
            f"The models' answers differ usefully on {len(kept)} of the {len(items):,} items, so there is "
            "nothing to rank them by. Check --metric and --layout, or add models."
        )
    part = responses.select(items=kept)
    return part.select(models=part.models[part.accuracy().notna()])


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
    return suspect["place"].nsmallest(min(_MOST_SUSPECTS, -(-len(items) // 10))).index


def _fit_scale(responses: Responses, linked: pd.Series) -> tuple[Bank, pd.DataFrame, list[str]]:
    """The most complex IRT model that the answers support, its abilities, and why others were rejected.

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
            # The tolerance, in standard errors, is loose because these curves are never stored.
            bank = calibrate(responses, model, filter_items=False, tolerance=0.05, max_iterations=200)
        table = estimate_abilities(responses, bank)
        if model == "1pl":
            break
        if not bank.fit["converged"]:
            rejected.append(f"The {model.upper()} did not converge.")
        elif not rank_correlation(table["theta"], strength) >= _LEAST_AGREEMENT:
            rejected.append(f"The {model.upper()} followed something other than the number of right answers.")
        else:
            break
    lz = person_fit(responses, bank, table)["lz"]
    # Each model helped to place the items, which costs a degree of freedom. For two models this is McNemar.
    # The errors of the scale are left out: all models share them, so they cannot change a rank.
    se = table["se"] * np.sqrt(len(table) / (len(table) - 1))
    return bank, with_intervals(table.assign(se=se, lz=lz, group=linked)), rejected


def rank_correlation(one: pd.Series, other: pd.Series) -> float:
    """Spearman's, over the models that have both. NaN if either has one value only."""
    return pd.concat([one, other], axis=1).corr("spearman").iloc[0, 1]


def _share_most_items(responses: Responses, linked: pd.Series) -> bool:
    """Whether the typical model answered over half of its group's items, so that pairs share many."""
    answered = responses.values >= 0
    parts = (answered[rows] for rows in linked.groupby(linked).indices.values())
    shares = np.concatenate([row_counts(part) / part.any(axis=0).sum() for part in parts])
    return bool(np.median(shares) > 0.5)


def _standings(models: pd.DataFrame, *, paired: bool) -> pd.DataFrame:
    """`rank`, `rank_low`, `rank_high` and `could_be_first`, best first within each linked group."""
    prefix = "accuracy_" if paired else ""
    table = models[["linked_group"]].assign(**{name: models[prefix + name] for name in _RANKS})
    could_lead = table["rank_low"] == 1
    if not paired:
        # The error of a model below the range is wide, but only downwards.
        could_lead &= (table["rank"] == 1) | (models["range"] != "below")
    table["could_be_first"] = could_lead.fillna(False).astype(bool)
    return table.sort_values(["linked_group", "rank"], kind="stable")


def _shared_part(withheld: Responses, responses: Responses) -> Responses:
    """The withheld run, on the models and items that the full run has too."""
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
