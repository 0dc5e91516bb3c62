"""The intervals of the shares of drifting and of DIF items, on simulated leaderboards."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from irtbench import Responses, mantel_haenszel
from study.dif.effects import class_c_shares, large_share
from study.drift.items import compare_groups

LINEAGE_SIZES = np.tile(np.ceil(40 / np.arange(1, 41)).astype(int), 2)  # a few large ones, as in real data


def leaderboard(seed, n_items):
    """Two groups of fresh lineages, each with its quirks. The items' true effects are fixed and graded."""
    rng = np.random.default_rng(seed)
    lineage = np.arange(len(LINEAGE_SIZES)).repeat(LINEAGE_SIZES)
    focal = lineage >= len(LINEAGE_SIZES) / 2
    effects = 2.5 * np.linspace(-1, 1, n_items) ** 3
    logits = 1.3 * rng.normal(size=(len(lineage), 1)) + np.resize([-0.5, 0, 0.5], n_items)
    logits += np.outer(focal - 0.5, effects) + rng.normal(0, 0.5, (len(LINEAGE_SIZES), n_items))[lineage]
    responses = Responses(rng.random(logits.shape) < expit(logits), range(len(lineage)), range(n_items))
    models = pd.Index(range(len(lineage))).astype(str)
    return responses, pd.Series(focal, models).astype(str), pd.Series(lineage, models)


def assert_covers(rows, least):
    table = pd.DataFrame(rows)
    truth = table["estimate"].mean()
    assert 0.1 < truth < 0.6
    assert ((table["low"] <= truth) & (truth <= table["high"])).mean() >= least
    assert (table["high"] - table["low"]).median() < 12 * table["estimate"].std()  # an exact one spans 4 SDs


def dif_shares(seed, n_folds):
    responses, groups, lineages = leaderboard(seed, 60)
    dif = mantel_haenszel(responses, groups, purify="least", n_strata=10, min_per_group=10)
    shares = class_c_shares(responses, groups, lineages, dif.strata, n_folds)
    assert shares.loc["class_c", "estimate"] == pytest.approx(large_share(dif.items))
    return shares


def test_the_interval_of_a_dif_share_covers_its_mean_over_studies():
    runs = [dif_shares(seed, n_folds=5) for seed in range(20)]
    for rule in ("class_c", "ets_c", "lineage_c"):
        assert_covers([run.loc[rule] for run in runs], 0.85)


@pytest.mark.filterwarnings("ignore::irtbench.IrtbenchWarning")
def test_the_interval_of_a_drift_share_covers_its_mean_over_studies():
    runs = [compare_groups(*leaderboard(seed, 30), n_folds=4).summary for seed in range(8)]
    assert_covers([run.loc["flagged"] for run in runs], 0.85)
