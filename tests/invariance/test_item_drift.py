from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from irtbench import item_drift
from irtbench.calibration.calibrate import calibrate
from irtbench.invariance.drift import compare_curves, link_groups
from irtbench.irt.simulate import random_bank
from irtbench.responses import Responses

BANK = random_bank(200, "2pl")
PLANTED = BANK.items.index[BANK.items["b"].abs() < 1][:30]


def leaderboard(*, shift=0.0, lineage_sd=0.0, seed=0):
    """Simulated groups of 60 lineages of 8. B is the stronger, and finds the planted items `shift` harder."""
    rng = np.random.default_rng(seed)
    lineage = np.arange(960) // 8
    in_b = lineage >= 60
    a, b, _ = BANK.parameters
    logit = a * (
        rng.normal(0.8 * in_b - 0.4)[:, None] - b - shift * np.outer(in_b, BANK.items.index.isin(PLANTED))
    )
    logit += rng.normal(0, lineage_sd, (120, len(BANK)))[lineage]
    models = [f"m{k}" for k in range(960)]
    responses = Responses(rng.random(logit.shape) < expit(logit), models, BANK.items.index)
    groups, lineages = pd.Series(np.where(in_b, "B", "A"), models), pd.Series(lineage, models)
    return responses, groups, lineages, calibrate(responses, "2pl", filter_items=False)


def test_one_sided_drift_is_found_and_kept_out_of_the_anchors():
    responses, groups, lineages, _ = leaderboard(shift=1.0)
    drift = item_drift(responses, groups, lineages=lineages)
    flagged = drift.items["flagged"]
    assert flagged[PLANTED].mean() > 0.85 and flagged.drop(PLANTED).sum() <= 3
    assert drift.anchors.intersection(PLANTED).empty
    # Linked on all items, B would lose 30 / 200 of the planted shift.
    assert drift.abilities.groupby("group")["theta"].mean().diff()["B"] == pytest.approx(0.8, abs=0.12)
    difficulty = drift.curves["b"].unstack("group").loc[PLANTED].mean()
    assert difficulty["B"] - difficulty["A"] == pytest.approx(0.9, abs=0.15)


def test_lineage_quirks_fool_only_the_test_that_ignores_lineages():
    responses, groups, lineages, _ = leaderboard(lineage_sd=1.5)
    tests = item_drift(responses, groups, lineages=lineages).items
    assert 0.01 <= (tests["p"] < 0.05).mean() <= 0.09
    assert tests["flagged"].sum() <= 1
    assert (item_drift(responses, groups).items["p"] < 0.05).mean() > 0.15


def test_the_influences_are_those_of_refitting_without_a_lineage():
    sm = pytest.importorskip("statsmodels.api")
    responses, _, lineages, _ = data = leaderboard(lineage_sd=1.0)
    fit, item = link_groups(*data)[0]["A"], PLANTED[0]
    y, x = responses.to_frame().loc[fit.theta.index, item], sm.add_constant(fit.theta)
    full = sm.Logit(y, x).fit(disp=0)
    kept = (lineages[y.index] != lineage for lineage in fit.lineage_sizes.index)
    refits = [full.params - sm.Logit(y[rows], x[rows]).fit(disp=0).params for rows in kept]
    column = fit.items.index.get_loc(item)
    np.testing.assert_allclose(fit.influence[:, column], refits, rtol=0.1, atol=0.003)


def test_groups_with_no_abilities_in_common_are_not_compared():
    fits, _ = link_groups(*leaderboard(shift=1.0))
    first, second = (replace(fit, theta=fit.theta / 4 + 4 * (name == "B")) for name, fit in fits.items())
    assert compare_curves(first, second).isna().all(axis=None)
