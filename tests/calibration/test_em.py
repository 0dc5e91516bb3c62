"""What makes the fit quick and sure: its grid, its starts, its acceleration and its blocks."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from irtbench import Bank, IrtbenchWarning, calibrate
from irtbench.calibration.quadrature import KNOTS, grid_for, posterior
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses

pytestmark = pytest.mark.filterwarnings("ignore:.*(too few|are rough|more than chance)")


def test_an_uneven_grid_integrates_narrow_and_wide_posteriors_exactly():
    def precision(theta):
        return 1 + 4000 * np.exp(-((theta - 1) ** 2))

    grid = grid_for(precision(KNOTS), "float64")
    assert grid.resolves(precision(KNOTS))
    assert not grid.resolves(2 * precision(KNOTS))
    assert len(grid.nodes) < 200  # an even grid needs 520

    centres = np.linspace(-1.5, 3, 40)
    information = precision(centres) - 1
    weights, marginal = posterior(-0.5 * information[:, None] * (grid.knots - centres[:, None]) ** 2, grid)
    means = centres * information / (information + 1)
    assert_allclose(weights @ grid.nodes, means, atol=1e-3)
    assert_allclose(marginal, -0.5 * (np.log(information + 1) + centres * means), atol=2e-3)


def test_an_item_with_two_optima_leaves_the_worse_one():
    """Steep with a high floor, among models of which the weakest do not even guess."""
    theta = random_abilities(2000)
    responses = simulate_responses(random_bank(300), theta)
    frame = responses.to_frame()
    chance = np.select([theta[frame.index] < -1.2, theta[frame.index] < 1.3], [0.02, 0.38], 0.99)
    frame["q1"] = (np.random.default_rng(0).random(len(frame)) < chance).astype(float)
    responses = responses.replace(values=frame.to_numpy())
    flat = Bank(items=pd.DataFrame({"a": 1.0, "b": 0.5, "c": 0.02}, ["q1"]), model="3pl")

    # Newton's method alone stays near this start, with a slope under 2.
    item = calibrate(responses, "3pl", start=flat).items.loc["q1"]
    assert item["a"] > 5
    assert item[["b", "c"]].tolist() == pytest.approx([1.3, 0.33], abs=0.1)


@pytest.mark.parametrize("seed", range(20, 32))
def test_small_and_narrow_samples_converge(seed):
    """Such samples leave items between two optima. Half of these take only the strongest quarter."""
    theta = random_abilities(400, seed=seed)
    theta = theta.nlargest(100) if seed % 2 else theta.head(100)
    responses = simulate_responses(random_bank(150, seed=seed), theta, seed=seed)
    assert calibrate(responses, "3pl", filter_items=False, max_iterations=150).fit["converged"]


def test_priors_stop_the_slopes_that_run_away_without_them():
    responses = simulate_responses(random_bank(300), random_abilities(40))
    with pytest.warns(IrtbenchWarning, match="did not converge"):
        free = calibrate(responses, "3pl", priors=False, max_iterations=60)
    held = calibrate(responses, "3pl", max_iterations=60)
    assert held.fit["converged"]
    assert held.items["a"].max() < 10 < 30 < free.items["a"].max()
    assert free.fit["log_likelihood"] > held.fit["log_likelihood"]


def test_among_thousands_of_items_an_items_place_changes_nothing():
    responses = simulate_responses(random_bank(2500, "2pl"), random_abilities(120), missing=0.2)
    shuffled = responses.replace(items=np.random.default_rng(0).permutation(responses.items))
    original_id = dict(
        zip(np.random.default_rng(0).permutation(responses.items), responses.items, strict=True)
    )
    first, second = (calibrate(one, "2pl", tolerance=1e-4).items for one in (responses, shuffled))
    assert_allclose(second.rename(index=original_id).loc[first.index, "a"], first["a"], atol=1e-3)


def test_memory_grows_in_proportion_to_the_items():
    peaks = []
    for n_items in (2500, 7500):
        responses = simulate_responses(random_bank(n_items, "1pl"), random_abilities(40))
        tracemalloc.start()
        calibrate(responses)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 3.5 * peaks[0]
