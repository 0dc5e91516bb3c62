import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

from irtbench import SRRC, InputError, Responses
from irtbench.invariance.regimes import domain_profile, profile_agreement, variance_explained


def profiles(n_types, *, n_models=300, seed=0):
    """Accuracies in which ability varies far more than type does, and each model's type."""
    rng = np.random.default_rng(seed)
    kind, ability = np.arange(n_models) % n_types, rng.normal(size=(n_models, 1))
    rates = expit(ability * np.linspace(0.5, 1.5, 6) + 0.4 * (np.arange(6) % n_types == kind[:, None]))
    return pd.DataFrame(rng.binomial(3000, rates) / 3000, columns=list("abcdef")), kind


@pytest.mark.parametrize("n_types", [2, 3])
def test_finds_planted_types_and_not_ability_levels(n_types):
    table, kind = profiles(n_types)
    fitted = SRRC(k=(2, 3, 4)).fit(table)
    assert fitted.n_regimes_ == n_types
    assert adjusted_rand_score(kind, fitted.labels_) > 0.95
    assert fitted.selection_.loc[n_types, "r2"] < 0.03
    assert table.mean(axis=1).groupby(fitted.labels_).mean().is_monotonic_decreasing


def test_predict_is_frozen():
    fitted, (new, kind) = SRRC(k=[2]).fit(profiles(2)[0]), profiles(2, seed=1)
    together = fitted.predict(new)
    assert adjusted_rand_score(kind, together) > 0.95
    assert [fitted.predict(new[row : row + 1])[0] for row in range(10)] == together[:10].tolist()
    assert (fitted.predict(new[new.columns[::-1]]) == together).all()


def test_row_order_does_not_matter_even_without_types():
    table, _ = profiles(1)
    shuffled = table.sample(frac=1, random_state=0)
    assert (SRRC(k=[4]).fit_predict(table)[shuffled.index] == SRRC(k=[4]).fit_predict(shuffled)).all()


def test_behaves_as_a_scikit_learn_estimator():
    table, _ = profiles(2)
    fitted = SRRC(k=[2], n_starts=3).fit(table.to_numpy())
    copy = clone(fitted)
    assert copy.get_params() == fitted.get_params()
    with pytest.raises(NotFittedError):
        copy.predict(table)
    assert (copy.fit_predict(table) == fitted.labels_).all()


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, lambda table: table[:5], "at least 10 models"),
        ({}, lambda table: table[["a"]], "2 domains"),
        ({}, lambda table: table.mask(table > 0.95), "lack one"),
        ({}, lambda table: table[["a"]].assign(b=table["a"]), "nothing is left to cluster"),
        ({"k": [2], "min_size": 200}, lambda table: table, "Lower the minimum size"),
        ({"k": [1]}, lambda table: table, "at least 2"),
        ({"k": [500]}, lambda table: table, "only 300 distinct profiles"),
        ({"weights": [1, 2]}, lambda table: table, "one positive number for each domain"),
    ],
)
def test_bad_input(options, change, message):
    with pytest.raises(InputError, match=message):
        SRRC(**options).fit(change(profiles(2)[0]))


def test_a_profile_counts_only_answered_items():
    values = [[1, 0, np.nan], [1, np.nan, 0]]
    table, sizes = domain_profile(Responses(values, "mn", "abc", domains={"a": "x", "b": "x", "c": "y"}))
    np.testing.assert_array_equal(table, [[0.5, np.nan], [1, 0]])
    assert sizes.to_dict() == {"x": 2, "y": 1}


@pytest.mark.parametrize(("trials", "floor"), [(1, 0), (1, 0.25), (5, 0)])
@pytest.mark.parametrize(("tilt", "fewest", "most"), [(0, 0, 1), (0.5, 19, 20)])
def test_profiles_repeat_only_with_a_second_ability(trials, floor, tilt, fewest, most):
    rng = np.random.default_rng(0)
    domain = np.arange(120) % 4
    found = 0
    for _ in range(20):
        logits = (0.5 + domain / 2) * (rng.normal(size=(300, 1)) - rng.normal(size=120))
        logits += tilt * np.outer(rng.choice([-1, 1], 300), (-1) ** domain)
        scores = rng.binomial(trials, floor + (1 - floor) * expit(logits)) / trials
        scores[rng.random(scores.shape) < 0.1] = np.nan
        responses = Responses(scores, range(300), range(120), domains=dict(enumerate(domain)), trials=trials)
        found += profile_agreement(responses).found
    assert fewest <= found <= most


def test_domains_of_one_item_cannot_be_halved():
    assert (
        profile_agreement(Responses(np.eye(12), range(12), range(12), domains=pd.Series(range(12)))) is None
    )


def test_variance_explained_by_hand():
    assert variance_explained([0, 2, 4, 6], list("aabb")) == pytest.approx(16 / 20)
