import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from irtbench import InputError, IrtbenchWarning, Responses
from irtbench.invariance.drift import item_drift
from irtbench.tool.cli.app import run

PLANTED = [f"q{k}" for k in range(6)]


def periods(n_models, n_groups=2, *, shift=0.0, slope=1.0, floor=0.0, trials=1, gaps=0.0, seed=0):
    """Simulated groups, each stronger than the one before. The planted items change in the last."""
    rng = np.random.default_rng(seed)
    group = np.arange(n_models * n_groups) // n_models
    changed = np.outer(group == n_groups - 1, np.arange(60) < len(PLANTED))
    difficulty = np.where(np.arange(60) < len(PLANTED), 0, rng.normal(size=60))
    logits = 1.3 * (rng.normal(0.6 * (group - group.mean()))[:, None] - difficulty)
    rates = floor + (1 - floor) * expit(np.where(changed, slope * logits - shift, logits))
    scores = np.where(rng.random(rates.shape) < gaps, np.nan, rng.binomial(trials, rates) / trials)
    models = [f"m{k}" for k in range(len(group))]
    responses = Responses(scores, models, [f"q{k}" for k in range(60)], trials=trials if trials > 1 else None)
    return responses, pd.Series(2023 + group, responses.models, name="group").astype(str)


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def call(responses, labels, options=""):
        responses.to_frame().to_csv("data.csv")
        labels.to_csv("groups.csv")
        with pytest.raises(SystemExit) as stop:
            run(f"drift data.csv --groups groups.csv {options}".split())
        return stop.value.code, *capfd.readouterr()

    return call


@pytest.mark.parametrize("design", [{}, {"gaps": 0.3}, {"trials": 4}])
def test_planted_drift_is_found_at_its_size(design):
    items = item_drift(*periods(400, shift=1.5, **design)).items
    assert items["flagged"][PLANTED].all()
    assert items["flagged"].drop(PLANTED).sum() <= 1  # false discoveries are rare, not absent
    logits = 1.3 * np.random.default_rng(0).normal(0, 0.9, 10_000)
    truth = (expit(logits - 1.5) - expit(logits)).mean()
    assert items["difference"][PLANTED].mean() == pytest.approx(truth, abs=0.04)


def test_curves_that_cross_are_found_although_their_means_agree():
    planted = item_drift(*periods(600, slope=0.2)).items.loc[PLANTED]
    assert planted["flagged"].all()
    assert planted["difference"].abs().mean() < planted["gap"].mean() / 3


@pytest.mark.filterwarnings("ignore::irtbench.IrtbenchWarning")
@pytest.mark.parametrize(("n_models", "design"), [(30, {}), (200, {"floor": 0.25}), (60, {"n_groups": 3})])
def test_false_alarms_keep_their_rate(n_models, design):
    runs = [item_drift(*periods(n_models, seed=seed, **design)).items for seed in range(8)]
    assert sum(items["flagged"].any() for items in runs) <= 1
    assert 0.005 < (pd.concat(runs)["p"] < 0.05).mean() < 0.065


def test_the_order_of_the_labels_changes_nothing():
    responses, groups = periods(60)
    pd.testing.assert_frame_equal(
        item_drift(responses, groups).items, item_drift(responses, groups[::-1]).items
    )


def test_what_is_too_small_to_test_is_named():
    responses, groups = periods(100)
    table = responses.to_frame()
    table.loc[groups == "2023", "q9"] = np.nan
    table.loc["m50"] = np.nan
    groups.iloc[:3] = "rare"
    with pytest.warns(IrtbenchWarning) as caught:
        result = item_drift(Responses.from_frame(table), groups)
    assert [str(warning.message).split()[-1] for warning in caught] == ["'rare'.", "'q9'.", "'m50'."]
    assert result.items.index[result.items["p"].isna()].tolist() == ["q9"]
    with pytest.raises(InputError, match="'rare' is too small"), pytest.warns(IrtbenchWarning):
        item_drift(responses, groups, reference="rare")


def test_dates_become_periods_and_the_period_that_drifted_is_named(command):
    responses, years = periods(300, 3, shift=1.5)
    status, out, _ = command(responses, (years + "-05-17").rename("date"), "--period year --format csv")
    table = pd.read_csv(io.StringIO(out))
    assert (status, table.columns[:4].tolist()) == (0, ["item", "difference", "p", "flagged"])
    planted = table.set_index("item").loc[PLANTED]
    assert planted["flagged"].all() and table["flagged"].sum() <= len(PLANTED) + 1
    assert set(planted["focal"]) == {2025} and (planted["difference"] < 0).all()


def test_pairs_against_a_reference_with_lineages(command, tmp_path):
    responses, groups = periods(100, 3)
    pd.Series(np.arange(300) // 2, groups.index, name="lineage").to_csv(tmp_path / "lineages.csv")
    _, out, err = command(responses, groups, "--reference 2024 --pairs --lineages lineages.csv")
    assert {tuple(line.split()[1:3]) for line in out.splitlines()[2:]} == {("2024", "2023"), ("2024", "2025")}
    assert "100 models in 50 lineages" in err and "Nothing flagged among 60 items" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [("", "two groups of at least 30"), ("--reference x", "no group 'x'"), ("--alpha 5", "alpha")],
)
def test_bad_input_exits_with_one_message(command, options, message):
    status, out, err = command(*periods(10), options)
    assert (status, out, err.count("Error:")) == (2, "", 1)
    assert message in err
