"""Coverage of the ability intervals on small and sparse simulated matrices: `python -m benchmarks.coverage`.

Each replicate draws 2PL items and N(0, 1) abilities, hides cells at random, fits with every default, and
scores the calibration models and 100 new ones. The truth is put on the bank's scale, on which the
calibration models have mean 0 and SD 1. The same is done with models of one ability, among which no rank
should be told apart.
"""

import itertools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from irtbench import IrtbenchWarning, calibrate, with_scores
from irtbench.ability.scorecard import measure
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from irtbench.parallel import run_tasks
from study.publish import replace_block
from study.reporting import markdown_table

PAGE = Path(__file__).parents[1] / "docs" / "methods" / "calibration.md"
N_ITEMS = 200
N_NEW = 100
REPLICATES = {10: 20, 30: 8, 100: 6, 300: 3, 1000: 2}
OBSERVED = (0.05, 0.2, 0.5, 1.0)


def fit(items, theta, observed, seed):
    responses = simulate_responses(items, theta, seed=seed, missing=1 - observed)
    with warnings.catch_warnings(action="ignore", category=IrtbenchWarning):
        return with_scores(calibrate(responses), responses)


def replicate(task):
    n_models, observed, number = task
    seed = 1000 * n_models + number
    items = random_bank(N_ITEMS, "2pl", seed=seed)
    theta = random_abilities(n_models, seed=seed)
    bank = fit(items, theta, observed, seed)
    new_theta = random_abilities(N_NEW, seed=seed + 500)
    new = measure(simulate_responses(items, new_theta, seed=seed + 500, missing=1 - observed), bank, "wle")

    def coverage(scores, truth):
        scores = scores.dropna(subset="theta")
        on_scale = (truth[scores.index] - theta.mean()) / theta.std(ddof=0)
        return on_scale.between(scores["low"], scores["high"]).mean()

    equal = fit(items, 0 * theta, observed, seed).abilities
    disjoint = equal["rank_high"].to_numpy(int)[:, None] < equal["rank_low"].to_numpy(int)
    if "group" in equal:
        disjoint &= equal["group"].to_numpy(int)[:, None] == equal["group"].to_numpy(int)
    return {
        "models": n_models,
        "observed": observed,
        "own": coverage(bank.abilities, theta),
        "new": coverage(new, new_theta),
        "width": np.median(bank.abilities["high"] - bank.abilities["low"]),
        "disjoint": disjoint.sum() / (len(equal) * (len(equal) - 1) / 2),
    }


def grid():
    cells = itertools.product(REPLICATES, OBSERVED)
    tasks = [(n_models, share, number) for n_models, share in cells for number in range(REPLICATES[n_models])]
    rows = pd.DataFrame(run_tasks(replicate, tasks, label="Coverage"))
    return rows.groupby(["models", "observed"]).agg(
        {"own": "mean", "new": "mean", "width": "median", "disjoint": "mean"}
    )


if __name__ == "__main__":
    results = grid()
    print(results.round(3).to_string())
    cells = results.apply(lambda row: "{own:.0%}, {new:.0%}; {disjoint:.1%}".format(**row), axis=1).unstack()
    table = cells.rename(columns="{:.0%} observed".format, index="{:,}".format).reset_index()
    replace_block(PAGE, "coverage", markdown_table(table))
