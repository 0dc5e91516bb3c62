"""Simulated banks and responses, for validating methods and trying the tool."""

import numpy as np
import pandas as pd

from irtbench.ability.accuracy import benchmark_chances
from irtbench.bank.bank import Bank
from irtbench.responses import Responses

_BLOCK = 256


def random_bank(n_items: int, model: str = "3pl", *, seed: int = 0) -> Bank:
    """Items `q1`, `q2`, ... with log a ~ N(0.3, 0.4), b ~ N(0, 1) and c ~ U(0.05, 0.3), as `model` allows."""
    rng = np.random.default_rng(seed)
    a = rng.lognormal(0.3, 0.4, n_items)
    b = rng.normal(size=n_items)
    c = rng.uniform(0.05, 0.3, n_items)
    items = pd.DataFrame(
        {"a": np.exp(0.3) if model == "1pl" else a, "b": b, "c": c if model == "3pl" else 0.0},
        index=[f"q{number}" for number in range(1, n_items + 1)],
    )
    return Bank(items=items, model=model, name="simulated", population="simulated")


def random_abilities(n_models: int, *, seed: int = 0) -> pd.Series:
    """Standard normal abilities of `simulated-1`, `simulated-2`, ..."""
    models = pd.Index([f"simulated-{number}" for number in range(1, n_models + 1)], name="model")
    return pd.Series(np.random.default_rng([seed, 1]).normal(size=n_models), index=models, name="theta")


def simulate_responses(bank: Bank, theta: pd.Series, *, seed: int = 0, missing: float = 0.0) -> Responses:
    """Draw each model's answers from the bank's curves. A share `missing` of them is removed at random."""
    rng = np.random.default_rng([seed, 2])
    theta = theta.sort_index()
    values = np.empty((len(theta), len(bank)), dtype=np.float32)
    for start in range(0, len(theta), _BLOCK):
        block = values[start : start + _BLOCK]
        block[:] = rng.random(block.shape) < bank.probability(theta.iloc[start : start + _BLOCK])
        if missing:
            block[rng.random(block.shape) < missing] = np.nan
    return Responses(values, theta.index, bank.items.index, domains=bank.items.get("domain"))


def simulate_filtered(bank: Bank, theta: pd.Series, *, seed: int = 0, missing: float = 0.0) -> pd.DataFrame:
    """Answers to the bank's filtered items, which have no curve, by model and item."""
    rng, theta = np.random.default_rng([seed, 3]), theta.sort_index()
    chances = pd.DataFrame(benchmark_chances(bank, theta.to_numpy()), theta.index, bank.benchmark_items)
    chances = chances.drop(columns=bank.items.index)
    return (chances > rng.random(chances.shape)).astype(float).mask(rng.random(chances.shape) < missing)
