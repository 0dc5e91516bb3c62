"""The banks that the studies use, and how other ways to calibrate compare with them.

Those are on fewer or stronger models, by linked blocks, and ATLAS's own.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from irtbench.ability.scorecard import with_scores
from irtbench.ability.scoring import estimate_abilities, marginal_log_likelihood
from irtbench.bank.bank import Bank
from irtbench.calibration.calibrate import calibrate
from irtbench.calibration.linking import block_links, link_blocks, partition
from irtbench.errors import IrtbenchWarning
from irtbench.responses import Responses
from irtbench.sampling.predictor import with_predictor
from study.datasets import DATASETS, joining
from study.intervals import bootstrap_means, bootstrap_statistics, group_folds, one_per_lineage
from study.workspace import CleanData

FULL = joining("calibration")
NAMES = (*FULL, *joining("panel calibration"))
_ABILITY_COLUMNS = ["theta", "se", "accuracy", "lz", "n_items", "range"]
FRONTIER_SHARE = 0.2
_ORDERS = {"share_right": "accuracy", "difficulty": "b", "slope": "a"}


def fit_curves(responses: Responses, model: str | None = None, **options: Any) -> Bank:
    """`calibrate`, with no warning but of convergence: the samples are small or narrow on purpose."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?!.*converge)", IrtbenchWarning)
        return calibrate(responses, model, **options)


def default_bank(training: Responses, **options: Any) -> Bank:
    """The bank that `irtbench fit` would make."""
    return with_predictor(with_scores(fit_curves(training, **options), training), training)


def fit_bank(clean: CleanData, name: str) -> Bank:
    """A filtered 3PL without the sealed lineages, with the record that scoring a harness log needs."""
    responses = clean.responses(name)
    bank = with_scores(calibrate(responses, "3pl"), responses)
    assert bank.abilities is not None
    dataset = DATASETS[name]
    source = f"Open LLM Leaderboard {dataset.leaderboard}" if dataset.leaderboard else dataset.title
    bank = replace(
        bank,
        abilities=bank.abilities[_ABILITY_COLUMNS],
        name=name,
        date=_last_date(clean, name, responses.models),
        population=f"{len(responses.models):,} {'simulated' if clean.simulated else source} models",
    )
    harness = dataset.harness
    if harness is None:
        return bank
    protocol = {"chat_template": harness.chat_template, "stop_tokens": harness.stop_tokens}
    return replace(
        bank,
        warnings=[*bank.warnings, *filter(None, [harness.revised])],
        metric=harness.metric,
        shots=harness.shots,
        harness={"task": harness.task, "filter": harness.filter},
        protocol={name: setting for name, setting in protocol.items() if setting is not None},
        ids_verified=harness.ids_verified and not clean.simulated,
    )


def describe_bank(bank: Bank) -> pd.DataFrame:
    """One row: sizes, convergence, the items left out by reason, and typical parameters."""
    assert bank.abilities is not None
    reasons = bank.excluded["reason"]
    row = {
        "models": bank.fit["n_models"],
        "items": len(bank) + len(reasons),
        "kept": len(bank),
        "converged": bank.fit["converged"],
        "log_likelihood": bank.fit["log_likelihood"],
        **{
            reason.replace(" ", "_").replace("-", "_"): (reasons == reason).sum()
            for reason in ("no variance", "too easy", "backwards", "low point-biserial")
        },
        "negative_slopes": (bank.items["a"] < 0).sum(),
        "median_a": bank.items["a"].median(),
        "max_a": bank.items["a"].max(),
        "median_se": bank.abilities["se"].median(),
        "out_of_range": (bank.abilities["range"] != "").mean(),
    }
    return pd.DataFrame([row])


def _last_date(clean: CleanData, name: str, models: pd.Index) -> str | None:
    """The day of the newest model. A bank ages from then, and the day of the fit would differ in a rerun."""
    evaluated = clean.table("evaluation_dates")
    dates = evaluated[name] if name in evaluated else clean.models()["date"]
    last = dates.reindex(models).max()
    return None if pd.isna(last) else f"{last:%Y-%m-%d}"


# Other ways to calibrate


def released_link(items: pd.DataFrame, slope: float, shift: float) -> pd.DataFrame:
    """The formula in ATLAS's released script, d' = A * d + B * a. It moves the curves unless A = 1, B = 0."""
    intercept = slope * -items["a"] * items["b"] + shift * items["a"]
    return items.assign(a=items["a"] / slope, b=-intercept * slope / items["a"])


def compare_routes(responses: Responses, lineages: pd.Series, *, n_draws: int) -> pd.DataFrame:
    """The log-likelihood lost per 100 responses of a held-out fifth of the lineages.

    `partition_loss` is that of linked blocks against the joint fit, and `formula_loss` what the released
    formula adds to it.
    """
    folds = group_folds(lineages.loc[responses.models], 5, seed=0)
    training = responses.select(models=folds.index[folds != 0])
    joint = calibrate(training, "3pl")
    kept = training.select(items=joint.items.index)
    test = responses.select(models=folds.index[folds == 0], items=kept.items)

    blocks = [calibrate(block, "3pl", filter_items=False) for block in partition(kept)]
    links = block_links(blocks)
    released = [released_link(block.items, *link) for block, link in zip(blocks, links, strict=True)]
    linked = marginal_log_likelihood(test, link_blocks(blocks, kept))
    losses = {
        "partition_loss": marginal_log_likelihood(test, joint) - linked,
        "formula_loss": linked - marginal_log_likelihood(test, Bank(items=pd.concat(released))),
    }
    return bootstrap_means(100 * pd.DataFrame(losses) / len(test.items), lineages, n_draws=n_draws)


def other_routes(bank: Bank, *, clean: CleanData, n_draws: int) -> pd.DataFrame:
    """The joint fit against partition-and-link and, where there is one, the published bank."""
    name = str(bank.name)
    responses, lineages = clean.responses(name), clean.models()["lineage"]
    tables = [compare_routes(responses, lineages, n_draws=n_draws)]
    if f"atlas_bank_{name}" in clean.names("published"):
        theirs = Bank(items=clean.published(f"atlas_bank_{name}"))
        shared = responses.select(items=bank.items.index.intersection(theirs.items.index))
        abilities = pd.concat([estimate_abilities(shared, one)["theta"] for one in (bank, theirs)], axis=1)
        tables.append(
            bootstrap_statistics(_published_spearman, abilities.round(8), lineages, n_draws=n_draws)
        )
    return pd.concat(tables).rename_axis("statistic")


def _published_spearman(abilities: pd.DataFrame) -> dict[str, float]:
    """Between the abilities that our bank and the published one give, from the items that both have."""
    return {"published_spearman": abilities.corr("spearman").iloc[0, 1]}


def order_of_difficulty(bank: Bank, *, clean: CleanData, n_draws: int) -> pd.DataFrame:
    """Do other calibration models put the bank's items in the same order?

    One half of the lineages is the reference. The other is calibrated whole, with one model per lineage, on
    its most accurate fifth, the `frontier`, and on a `random` fifth, which shows what the smaller number
    alone does. No model is on both sides.
    """
    responses = clean.responses(str(bank.name)).select(items=bank.items.index)
    lineages = clean.models().loc[responses.models, "lineage"]
    half = group_folds(lineages, 2, seed=0) == 0
    accuracy = responses.accuracy()[half].round(9)
    count = round(FRONTIER_SHARE * len(accuracy))
    populations = {
        "all": accuracy.index,
        "one per lineage": one_per_lineage(lineages[half]),
        "frontier": accuracy.nlargest(count).index,
        "random": accuracy.sample(count, random_state=0).index,
    }
    others = {name: responses.select(models=models) for name, models in populations.items()}
    return order_agreement(responses.select(models=half.index[~half]), others, n_draws=n_draws)


def later_agents_order(clean: CleanData, *, n_draws: int) -> pd.DataFrame:
    """The same on SWE-bench Verified, between its submissions and the agents whose LLMs came after them."""
    earlier, later = clean.responses("swebench_verified"), clean.responses("openhands_swebench")
    dates = clean.models()["date"]
    frontier = later.select(
        models=later.models[dates[later.models].dt.year > dates[earlier.models].max().year]
    )
    return order_agreement(earlier, {"frontier": frontier}, n_draws=n_draws)


def order_agreement(reference: Responses, others: dict[str, Responses], *, n_draws: int) -> pd.DataFrame:
    """Spearman's correlation of each population's item parameters with the reference's. Items are resampled.

    `share_right` gives the 1PL's order of difficulty. `difficulty` and `slope` are the 3PL's.
    """

    def parameters(responses: Responses) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore", category=IrtbenchWarning):  # few models are the point
            items = calibrate(responses, "3pl", filter_items=False).items
        return items[list(_ORDERS.values())].round(4)

    def correlations(both: pd.DataFrame) -> dict[str, float]:
        ranks = rankdata(both.to_numpy(), axis=0)
        return dict(zip(_ORDERS, np.corrcoef(ranks.T).diagonal(len(_ORDERS)), strict=True))

    fixed = parameters(reference)
    tables = {}
    for name, responses in others.items():
        both = pd.concat([fixed, parameters(responses)], axis=1)
        table = bootstrap_statistics(correlations, both, both.index.to_series(), n_draws=n_draws)
        tables[name] = table.assign(models=len(responses.models))
    return pd.concat(tables, names=["population", "statistic"])
