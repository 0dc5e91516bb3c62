"""`score`: the table of what a run says of each model, alone, against a bank, or beside a judge's run."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from irtbench.ability import suitability
from irtbench.ability.accuracy import FULL, judged_accuracy, own_score
from irtbench.ability.parts import benchmark_weights, part_ability, score_part
from irtbench.ability.person_fit import person_fit
from irtbench.ability.scoring import estimate_abilities, total_error
from irtbench.ability.suitability import percentiles
from irtbench.bank.bank import Bank
from irtbench.bank.matching import match_items
from irtbench.comparison.ranks import standings
from irtbench.errors import InputError, name_some, warn
from irtbench.parallel import row_blocks
from irtbench.resampling import Z
from irtbench.responses import Responses, require_responses

_FROM_STANDINGS = {"rank": "paired_rank", "rank_low": "paired_rank_low", "rank_high": "paired_rank_high"}
_COLUMNS = [
    *("theta", "se", "low", "high", "rank", "rank_low", "rank_high", "percentile", "accuracy"),
    *(*FULL, "lz", "lz_percentile", "n_items", "range"),
    *(*_FROM_STANDINGS.values(), "could_be_first", "group"),
]


def score(
    responses: Responses,
    bank: Bank | None = None,
    *,
    method: str = "wle",
    trust_ids: bool = False,
    by_domain: bool = False,
    baseline: Responses | pd.Series | None = None,
) -> pd.DataFrame:
    """Score each model. The table is indexed by model. Limits are 95%, and NaN where none would hold.

    With no bank: the benchmark's own score as `accuracy`, with `accuracy_low` and `accuracy_high` on items
    like these, `accuracy_se`, `n_items`, and the `n_failed` trials that ended without a score.

    With a bank:

    - `theta`, `se`, `low`, `high`: the ability that the full run would get.
    - `rank`, `rank_low`, `rank_high`: the rank by ability, and the ranks that its errors leave open.
    - `percentile`: the percentage of the bank's calibration models with a lower ability.
    - `accuracy`: the score on the benchmark's items that the model answered.
    - `full_accuracy`, `full_accuracy_low`, `full_accuracy_high`: its score on the whole benchmark. For a
      part of a run, that is the bank's prediction, corrected by the answers.
    - `lz`, `lz_percentile`: person fit (Snijders' lz*; far below 0 is erratic), and its percentile among
      the calibration models.
    - `n_items`: the bank items answered. `range`: "below" or "above" if ability is bounded on one side only.
    - `paired_rank`, `paired_rank_low`, `paired_rank_high`, `could_be_first`: the rank by accuracy on shared
      items, and what paired tests leave open. These say which model is better, and rest on no bank.
    - `group`, only for a bank whose models shared no items: abilities are ranked within it.

    Args:
        method: "wle", "eap" or "map".
        trust_ids: score a log although its item ids are not known to be the bank's.
        by_domain: give instead a row for each model and domain, from that domain's items alone.
        baseline: a judge's scores of every item, where `responses` are true labels of a random few. The
            table then has the corrected `accuracy` and `full_accuracy`, with limits on items like these and
            on these very items, the judge's own `baseline_accuracy`, and `n_items`.
    """
    require_responses(responses)
    if baseline is not None:
        if bank is not None or by_domain:
            raise InputError(
                "A baseline gives one accuracy for each model: leave out the bank and by-domain."
            )
        if isinstance(baseline, pd.Series):
            baseline = Responses([baseline.to_numpy()], ["baseline"], baseline.index, trials=1)
        require_responses(baseline)
        return judged_accuracy(responses, baseline)
    if bank is None:
        if method != "wle":
            raise InputError(f"The method {method!r} estimates ability, which needs a bank.")
        return _own_profile(responses) if by_domain else own_score(responses)
    card = Scorecard.of(responses, bank, method=method, trust_ids=trust_ids)
    return card.profile() if by_domain else card.table


def _own_profile(responses: Responses) -> pd.DataFrame:
    if responses.domains is None:
        raise InputError("A profile needs several tasks, or a long table with a column named domain.")
    whole = responses.replace(totals=None)  # the log's standard error is of all domains together
    groups = responses.domains.groupby(responses.domains).groups
    return _by_model({name: own_score(whole.select(items=items)) for name, items in groups.items()})


def _by_model(by_domain: dict[str, pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(by_domain, names=["domain"])
    return table[table["n_items"] > 0].swaplevel().sort_index()


@dataclass(frozen=True)
class Scorecard:
    """The `table` of `score`, the `responses` under the bank's ids, and how well the bank suits them."""

    responses: Responses
    bank: Bank
    method: str
    table: pd.DataFrame
    staleness: suitability.Staleness

    @classmethod
    def of(cls, responses: Responses, bank: Bank, *, method: str, trust_ids: bool) -> "Scorecard":
        responses = match_items(responses, bank, trust_ids=trust_ids)
        if (weights := benchmark_weights(responses, bank)) is not None and responses.weights is None:
            responses = responses.replace(weights=weights[responses.items], domains=bank.domains)
        table = _measure(responses, bank, method)
        staleness = suitability.Staleness.of(responses, bank, table)
        if "group" in table:
            table = table.assign(**_within_groups(responses, bank, table["group"], method))
            table[FULL] = np.nan  # nothing says how a model would do on another group's items
        else:
            table = table.assign(**score_part(responses, bank, method=method))
        table = table.assign(**rank_ranges(_merit(table, responses, bank)))
        table = table.assign(
            percentile=_ability_percentiles(table, bank),
            lz_percentile=percentiles(table["lz"], bank.known("lz")),
            **_paired_ranks(responses, table),
        )
        card = cls(responses, bank, method, table.filter(_COLUMNS), staleness)
        for caution in card._warnings():
            warn(caution, 4)
        return card

    def profile(self) -> pd.DataFrame:
        """Ability and accuracy in each domain that a model answered, from that domain's items alone."""
        domains = self.bank.domains
        if domains is None:
            raise InputError(
                "A profile needs a bank with at least two domains. Fit one to several tasks, or to a long "
                "table with a column named domain."
            )
        tables = {}
        for name, items in domains.groupby(domains).groups.items():
            answered = self.responses.select(items=items.intersection(self.responses.items))
            if answered.items.isin(self.bank.items.index).any():
                curves = self.bank.select(items.intersection(self.bank.items.index))
                tables[name] = part_ability(answered, curves, self.method)
                tables[name]["accuracy"] = answered.accuracy()
        return _by_model(tables)[["theta", "se", "low", "high", "accuracy", "n_items", "range"]]

    def ahead_by_ability(self, model: str) -> pd.Index:
        """The models on the same scale that `model` leads by more than their joint error, at 95%."""
        table = self.table
        if "group" in table:
            table = table[table["group"].isin([table.loc[model, "group"]])]
        merit = _merit(table, self.responses, self.bank)
        theta, se = merit.loc[model, ["theta", "se"]]
        return table.index[theta - merit["theta"] > Z * np.hypot(se, merit["se"])]

    def _warnings(self) -> list[str]:
        table, bank = self.table, self.bank
        found = [f"When the bank was fitted: {caution}" for caution in bank.warnings]
        if (silent := table["n_items"] == 0).any():
            found.append(
                f"Not scored, for answering none of the bank's items: {name_some(table.index[silent])}."
            )
        lowest, highest = bank.model_range.get("theta", (-np.inf, np.inf))
        margin = Z * table["se"]
        if (outside := (table["theta"] - margin > highest) | (table["theta"] + margin < lowest)).any():
            found.append(
                f"Outside the range of the population that the bank was calibrated on ({bank.population}), "
                f"so the score is an extrapolation: {name_some(table.index[outside])}."
            )
        if self.staleness.stale:
            found.append(self.staleness.warning(bank))
        if len(worst_case := suitability.suspect_gaps(self.responses, bank, table)):
            found.append(suitability.gaps_warning(worst_case, table))
        return found


def _within_groups(responses: Responses, bank: Bank, groups: pd.Series, method: str) -> pd.DataFrame:
    """Each model's ability on the items of its own group."""
    tables = []
    for group, models in groups.groupby(groups).groups.items():
        curves = bank.select(bank.items.index[bank.items["group"] == group])
        tables.append(part_ability(responses.select(models=models), curves, method))
    return pd.concat(tables).reindex(responses.models)[["theta", "se", "low", "high"]]


def _merit(table: pd.DataFrame, responses: Responses, bank: Bank) -> pd.DataFrame:
    """Ability signed so that more is better, with the error that the farther of its limits implies."""
    reach = np.maximum(table["high"] - table["theta"], table["theta"] - table["low"])
    sign = 1 if responses.higher_is_better and bank.higher_is_better else -1
    return table.assign(theta=sign * table["theta"], se=reach / Z)


def _ability_percentiles(table: pd.DataFrame, bank: Bank) -> np.ndarray:
    """Among the calibration models, or among those on the same scale if the bank has several."""
    population = bank.known("theta")
    found = percentiles(table["theta"], population)
    for group, peers in population.groupby(bank.known("group")) if "group" in table else ():
        found = np.where(table["group"].isin([group]), percentiles(table["theta"], peers), found)
    return found


def _paired_ranks(responses: Responses, table: pd.DataFrame) -> pd.DataFrame:
    paired = standings(responses).drop(columns="group").rename(columns=_FROM_STANDINGS)
    return paired.astype({"could_be_first": "boolean"}).where(table["n_items"] > 0)


def with_scores(bank: Bank, responses: Responses) -> Bank:
    """The bank with its calibration models' scores as `abilities`, from which `score` takes percentiles.

    A bank that was fitted on an anchor also keeps the earlier models, with the scores that they had,
    and its column `new` tells the others from them.
    """
    benchmark = responses.items.intersection(bank.benchmark_items)
    table = _measure(responses.select(items=benchmark), bank, "wle")
    table = table.loc[table["n_items"] > 0]
    if bank.parent is not None and bank.abilities is not None:
        earlier = bank.abilities.drop(table.index, errors="ignore").filter(table.columns)
        table = pd.concat([table.assign(new=True), earlier.assign(new=False)]).rename_axis("model")
        table = with_intervals(table.assign(range=table["range"].fillna("")))
    if not bank.higher_is_better:
        table = table.assign(**rank_ranges(table.assign(theta=-table["theta"])))
    return replace(bank, abilities=table)


def _measure(responses: Responses, bank: Bank, method: str) -> pd.DataFrame:
    """Ability, rank and person fit if the curves hold, as they do for the models that they were fitted to."""
    abilities = estimate_abilities(responses, bank, method=method)
    table = pd.DataFrame({"theta": abilities["theta"], "se": total_error(bank, abilities)})
    table = table.assign(low=np.nan, high=np.nan, rank=0, rank_low=0, rank_high=0)
    table["accuracy"] = responses.accuracy()
    table["lz"] = person_fit(responses, bank, abilities)["lz"]
    table[["n_items", "range"]] = abilities[["n_items", "range"]]
    if "group" in bank.items:
        table["group"] = _model_groups(responses, bank)
    return with_intervals(table)


def with_intervals(table: pd.DataFrame) -> pd.DataFrame:
    """The table with the 95% interval and the ranks that follow from its `theta` and `se`."""
    margin = Z * table["se"]
    return table.assign(low=table["theta"] - margin, high=table["theta"] + margin, **rank_ranges(table))


def _model_groups(responses: Responses, bank: Bank) -> pd.Series:
    """For a bank of unlinked groups of items: the group in which each model answered the most."""
    groups = bank.items["group"].reindex(responses.items)
    numbers = np.sort(groups.dropna().unique())
    counts = (responses.values >= 0) @ (groups.to_numpy(dtype=float)[:, None] == numbers).astype(float)
    return pd.Series(numbers[counts.argmax(axis=1)], responses.models, "Int64").where(counts.any(axis=1))


def rank_ranges(abilities: pd.DataFrame) -> pd.DataFrame:
    """`rank` (1 is best), and the `rank_low` to `rank_high` that `theta` and `se` leave open.

    A model ranks below those that are significantly better and above those that are significantly worse,
    each pair being tested at 95% without a correction for the number of pairs. With a column `group`,
    each group is ranked apart. A model with no `se` has no range, and is told apart from no other.
    """
    if "group" in abilities and abilities["group"].notna().any():
        parts = [rank_ranges(part[["theta", "se"]]) for _, part in abilities.groupby("group")]
        return pd.concat(parts).reindex(abilities.index)
    scored = abilities.dropna(subset="theta")
    theta, se = scored[["theta", "se"]].to_numpy(dtype=float).T
    better, worse = np.zeros((2, len(theta)))
    squared_margin = (Z * se) ** 2
    for rows in row_blocks(len(theta), len(theta)):
        gap = theta - theta[rows, None]
        apart = gap**2 > squared_margin + squared_margin[rows, None]
        better[rows] = (apart & (gap > 0)).sum(axis=1)
        worse[rows] = (apart & (gap < 0)).sum(axis=1)
    # Rounded so that identical rows tie, whatever their place in a matrix product.
    rank = scored["theta"].round(9).rank(ascending=False, method="min")
    table = pd.DataFrame({"rank": rank, "rank_low": better + 1, "rank_high": len(theta) - worse})
    table.loc[np.isnan(se), ["rank_low", "rank_high"]] = np.nan
    return table.reindex(abilities.index).astype("Int64")
