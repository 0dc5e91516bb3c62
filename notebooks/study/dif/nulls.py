"""What the protocol reports where the truth is known: random groups, twins with no types, planted types."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score

from irtbench.answers import Answers
from irtbench.invariance.mantel_haenszel import DELTA_PER_LOGIT
from irtbench.invariance.protocol import find_regimes, run_protocol
from irtbench.irt.simulate import random_abilities, random_bank
from irtbench.parallel import run_tasks, task_seeds
from irtbench.responses import Responses
from study.dif.effects import large_share, liu_test
from study.dif.regimes import Population, describe_clustering
from study.intervals import coin_groups, summarise_runs

_CUBIC_TERMS = 4
_RIDGE = 0.1  # keeps the curve of a constant item finite
_NEWTON_STEPS = 15
_LONGEST_STEP = 2.0
NOMINAL = 0.05
N_MODELS, N_DOMAINS, ITEMS_PER_DOMAIN = 4409, 24, 240
DIF_SHARE, EFFECTS = 0.1, (1.0, 1.5, 2.0)
DOMAINS_WITH_DIF = {"weak": 24, "medium": 8, "strong": 4}


@dataclass(frozen=True)
class Continuum:
    """Continuous abilities that describe a real table of profiles.

    The general ability is the overall score. The specific ones are principal components of what a cubic in
    it leaves of the profiles, on the arcsine scale, where binomial noise is even.

    Attributes:
        abilities: by model: the cubic's terms, then the specific abilities with SD 1.
        loadings: shape (columns of `abilities`, domains).
        sizes: each domain's item count.
    """

    abilities: pd.DataFrame
    loadings: np.ndarray
    sizes: pd.Series

    @classmethod
    def fit(cls, profile: pd.DataFrame, sizes: pd.Series, n_abilities: int) -> "Continuum":
        sizes = sizes.loc[profile.columns]
        score = np.average(profile, axis=1, weights=sizes)
        angles = np.arcsin(np.sqrt(profile.to_numpy()))
        general = np.vander((score - score.mean()) / score.std(), _CUBIC_TERMS)
        left, _, right = np.linalg.svd(angles - general @ np.linalg.lstsq(general, angles)[0], False)
        # The sign of a component is arbitrary, and would otherwise vary between machines.
        signs = np.sign(right[np.arange(len(right)), np.abs(right).argmax(axis=1)])
        abilities = np.hstack([general, (left * signs)[:, : n_abilities - 1] * np.sqrt(len(profile))])
        return cls(pd.DataFrame(abilities, profile.index), np.linalg.lstsq(abilities, angles)[0], sizes)

    def redraw(self, rng: np.random.Generator) -> "Continuum":
        """The same general abilities, with independent normal specific ones: a population without types."""
        abilities = self.abilities.copy()
        abilities.iloc[:, _CUBIC_TERMS:] = rng.normal(
            size=(len(abilities), abilities.shape[1] - _CUBIC_TERMS)
        )
        return Continuum(abilities, self.loadings, self.sizes)

    def draw_profile(self, rng: np.random.Generator) -> pd.DataFrame:
        rates = np.sin((self.abilities.to_numpy() @ self.loadings).clip(0, np.pi / 2)) ** 2
        counts = self.sizes.to_numpy()
        return pd.DataFrame(rng.binomial(counts, rates) / counts, self.abilities.index, self.sizes.index)

    def item_curves(self, responses: Responses) -> np.ndarray:
        """Every item's logistic regression on the abilities. Shape (items, columns of `abilities`)."""
        design = self.abilities.loc[responses.models].to_numpy()
        answers = Answers.of(responses.values)
        answered = 1.0 if answers.answered is None else answers.answered
        width = design.shape[1]
        products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
        curves = np.zeros((len(responses.items), width))
        for _ in range(_NEWTON_STEPS):
            p = expit(design @ curves.T)
            gradient = (answers.right - answered * p).T @ design - _RIDGE * curves
            information = ((answered * p * (1 - p)).T @ products).reshape(-1, width, width)
            step = np.linalg.solve(information + _RIDGE * np.eye(width), gradient[..., None])[..., 0]
            curves += step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        return curves

    def draw_answers(self, like: Responses, curves: np.ndarray, rng: np.random.Generator) -> Responses:
        """Answers of the same models to the same items as `like`, with the same gaps."""
        rates = expit(self.abilities.loc[like.models].to_numpy() @ curves.T)
        values = np.where(np.isnan(like.values), np.float32("nan"), rng.random(rates.shape) < rates)
        return Responses(values, like.models, like.items, domains=like.domains)


def random_groups(population: Population, lineages: pd.Series, *, n_runs: int, seed: int) -> pd.DataFrame:
    """Error rates on real discovery models when a coin assigns each whole lineage to a group."""
    runs = run_tasks(partial(_random_run, population, lineages), task_seeds(seed, n_runs))
    return summarise_runs(pd.concat(runs), "analysis")


def _random_run(population: Population, lineages: pd.Series, seed: int) -> pd.DataFrame:
    models = population.regimes.models
    lineages = lineages.loc[models.index[~models["held_out"]]]
    groups = coin_groups(lineages, seed)
    rows = []
    for name, test in population.tests.items():
        items = liu_test(test, groups, lineages, population.score(name))
        tested = items[items["reason"].isna()]
        rows.append(
            {
                "analysis": name,
                "plain_rejects": (tested["p"] < NOMINAL).mean(),
                "robust_rejects": (tested["robust_p"] < NOMINAL).mean(),
                "plain_any_flag": items["category"].isin(["B", "C"]).any(),
                "robust_any_flag": items["robust_category"].isin(["B", "C"]).any(),
                "class_c": large_share(items),
            }
        )
    return pd.DataFrame(rows)


def without_types(
    population: Population, n_abilities: tuple[int, ...], *, n_runs: int, seed: int
) -> pd.DataFrame:
    """The protocol on simulated twins of the population, with this many continuous abilities and no types."""
    runs = []
    for count in n_abilities:
        continuum = Continuum.fit(population.regimes.profile, population.regimes.sizes, count)
        curves = {name: continuum.item_curves(test) for name, test in population.tests.items()}
        twins = run_tasks(partial(_twin_run, population, continuum, curves), task_seeds(seed, n_runs))
        runs.append(pd.concat(twins).assign(abilities=count))
    return summarise_runs(pd.concat(runs), ["analysis", "abilities"])


def _twin_run(
    real: Population, continuum: Continuum, curves: dict[str, np.ndarray], seed: int
) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    twin = continuum.redraw(rng)
    regimes = find_regimes(twin.draw_profile(rng), twin.sizes, real.regimes.models["held_out"], seed=seed)
    tests = {name: twin.draw_answers(test, curves[name], rng) for name, test in real.tests.items()}
    findings = Population(regimes, tests, real.matched_outside).examine(lineages=None, n_draws=0, seed=seed)
    return pd.DataFrame(
        {
            "analysis": name,
            **describe_clustering(regimes),
            "class_c": large_share(found.dif.items),
            "replication": found.correlation[0],
        }
        for name, found in findings.items()
    )


@dataclass(frozen=True)
class Planted:
    """Simulated answers, each model's true regime (0 or 1), and each item's delta in favour of regime 1."""

    responses: Responses
    regime: pd.Series
    delta: pd.Series


def plant(
    strength: str, *, n_models: int = N_MODELS, items_per_domain: int = ITEMS_PER_DOMAIN, seed: int
) -> Planted:
    """Two true regimes that differ on a tenth of the items, and on no other.

    Within a domain the effects share a sign, so the fewer domains hold them, the further apart the regimes'
    profiles are.
    """
    rng, n_items = np.random.default_rng([seed, 3]), N_DOMAINS * items_per_domain
    bank, theta = random_bank(n_items, "2pl", seed=seed).items, random_abilities(n_models, seed=seed)
    domain = np.arange(n_items) // items_per_domain
    chosen = rng.choice(
        np.flatnonzero(domain < DOMAINS_WITH_DIF[strength]), round(DIF_SHARE * n_items), replace=False
    )
    delta = np.zeros(n_items)
    delta[chosen] = np.resize(EFFECTS, len(chosen)) * (-1) ** domain[chosen]
    regime = rng.integers(2, size=n_models)

    traits = np.column_stack([theta, np.ones(n_models), regime - 0.5]).astype(np.float32)
    weights = np.array([bank["a"], -bank["a"] * bank["b"], delta / DELTA_PER_LOGIT], dtype=np.float32)
    right = rng.random((n_models, n_items), dtype=np.float32) < expit(traits @ weights)
    domains = pd.Series(domain + 1, bank.index).map("domain-{:02}".format)
    responses = Responses(right, theta.index, bank.index, domains=domains)
    return Planted(responses, pd.Series(regime, theta.index), pd.Series(delta, bank.index))


def recovery(*, n_models: int, items_per_domain: int, n_runs: int, seed: int) -> pd.DataFrame:
    """By strength of separation: agreement with the true regimes, power, and false discoveries."""
    tasks = [(strength, one) for strength in DOMAINS_WITH_DIF for one in task_seeds(seed, n_runs)]
    runs = run_tasks(partial(_recover, n_models, items_per_domain), tasks)
    return summarise_runs(pd.DataFrame(runs), "strength")


def _recover(n_models: int, items_per_domain: int, task: tuple[str, int]) -> dict[str, object]:
    strength, seed = task
    truth = plant(strength, n_models=n_models, items_per_domain=items_per_domain, seed=seed)
    regimes, findings = run_protocol(truth.responses, n_draws=0, seed=seed)
    evaluation, items = regimes.models[regimes.models["held_out"]], findings.dif.items
    size = truth.delta.loc[items.index].abs()
    found, flagged = items["q"] < NOMINAL, items["category"].isin(["B", "C"])
    return {
        "strength": strength,
        **describe_clustering(regimes),
        "adjusted_rand": adjusted_rand_score(
            truth.regime[evaluation.index].to_numpy(), evaluation["regime"].to_numpy()
        ),
        **{f"power_{effect:g}": found[size == effect].mean() for effect in EFFECTS},
        **{f"flagged_{effect:g}": flagged[size == effect].mean() for effect in EFFECTS},
        "false_discoveries": (found & (size == 0)).sum() / max(found.sum(), 1),
        "false_flags": (flagged & (size == 0)).sum() / max(flagged.sum(), 1),
    }
