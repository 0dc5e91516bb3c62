"""Scores of simulated models, and the checks that their items are the bank's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from irtbench import InputError, IrtbenchWarning, Responses, load_bank, score
from irtbench.ability.scorecard import with_scores
from irtbench.bank.matching import match_items
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses

pytestmark = pytest.mark.filterwarnings("ignore:Outside the range", "ignore:The bank may no longer")


@pytest.fixture(scope="module")
def bank():
    """Items 0 to 299 of the task `toy`, with a simulated population."""
    drawn = random_bank(300, seed=1)
    drawn = replace(drawn, items=drawn.items.set_axis(range(300)), metric="acc", shots=5, ids_verified=True)
    drawn = replace(drawn, harness={"task": "toy", "filter": "none"})
    return with_scores(drawn, simulate_responses(drawn, random_abilities(1000, seed=1), seed=1))


@pytest.fixture(scope="module")
def theta():
    return random_abilities(600, seed=2)


@pytest.fixture(scope="module")
def responses(bank, theta):
    return simulate_responses(bank, theta, seed=2)


def relabelled(responses, items=None, **protocol):
    return Responses(
        responses.values, responses.models, responses.items if items is None else items, protocol=protocol
    )


def test_intervals_and_percentiles_recover_the_truth(bank, theta, responses):
    table = score(responses, bank)
    assert 0.92 < theta.between(table["low"], table["high"]).mean() < 0.98
    assert (table["percentile"] - 100 * norm.cdf(theta)).abs().mean() < 4
    assert (table["lz_percentile"] < 1).mean() < 0.03
    for column in table.filter(like="full_accuracy"):
        np.testing.assert_allclose(table[column], responses.accuracy())


def test_a_model_with_no_answers_is_not_scored(bank):
    values = np.repeat([[1], [np.nan]], 40, axis=1)
    with pytest.warns(IrtbenchWarning, match="Not scored.*'silent'"):
        table = score(Responses(values, ["always", "silent"], range(40)), bank)
    assert table.loc["silent"].drop(["n_items", "range"]).isna().all()


def test_where_lower_is_better_the_lowest_ranks_first(bank, responses):
    few = responses.select(models=responses.models[:10])
    usual, turned = score(few, bank), score(few.replace(higher_is_better=False), bank)
    assert turned["theta"].equals(usual["theta"])
    assert list(turned["rank"]) == list(11 - usual["rank"])
    assert list(turned["rank_low"]) == list(11 - usual["rank_high"])


def test_a_model_beyond_the_population_is_an_extrapolation(bank):
    weak = replace(bank, abilities=bank.abilities.query("theta < 0"))
    with pytest.warns(IrtbenchWarning, match="extrapolation: 'm'"):
        score(simulate_responses(bank, pd.Series({"m": 2.0})), weak)


def test_only_models_that_share_few_items_are_compared_by_ability(irtbench, bank):
    bank.save("bank")
    frame = simulate_responses(bank, pd.Series({"strong": 1.5, "weak": -1.5})).to_frame()
    frame.to_csv("all.csv")
    half = np.random.default_rng(0).random(300) < 0.5
    frame.where(np.array([half, ~half])).to_csv("halves.csv")
    shared, apart = (irtbench("score", name, "--bank", "bank").err for name in ("all.csv", "halves.csv"))
    assert "'strong' is ahead of 'weak'" in shared and "By ability" not in shared
    assert "'strong' is above 'weak'" in apart and "is ahead of" not in apart


def test_shuffled_ids_show_as_misfit(bank, responses):
    shuffled = relabelled(responses, np.random.default_rng(0).permutation(responses.items))
    assert (score(shuffled, bank)["lz_percentile"] < 1).mean() > 0.95


@pytest.mark.parametrize(
    ("items", "protocol", "message"),
    [
        (None, {"source": "lm-eval", "task": "other"}, "task 'other', but the bank is for 'toy'"),
        (None, {"source": "Inspect", "task": "toy"}, "Inspect logs"),
        (range(1, 301), {}, "counted from 1"),
        ([f"X{k}" for k in range(300)], {}, "come from R"),
    ],
)
def test_doubtful_ids_need_trust(bank, responses, items, protocol, message):
    doubtful = relabelled(responses, items, **protocol)
    with pytest.raises(InputError, match=f"{message}.*--trust-ids"):
        score(doubtful, bank)
    assert score(doubtful, bank, trust_ids=True)["n_items"].min() >= 299


def test_foreign_ids_are_refused_with_examples(bank, responses):
    with pytest.raises(InputError, match="none of the bank's items.*'q0'.*'0'"):
        score(relabelled(responses, [f"q{k}" for k in range(300)]), bank)


def test_ids_match_in_another_case_unless_that_is_ambiguous():
    bank = random_bank(3)
    matched = match_items(Responses([[1, 0, 1, 0]], ["m"], ["Q1", "q2", "Q2", "other"]), bank)
    assert matched.to_frame().loc["m"].to_dict() == {"q1": 1, "q2": 0}


@pytest.mark.parametrize("change", [{"metric": "acc_norm"}, {"shots": 0}, {"filter": "loose"}])
def test_another_protocol_warns(bank, responses, change):
    with pytest.warns(IrtbenchWarning, match=f"calibrated with {next(iter(change))}"):
        score(relabelled(responses, source="lm-eval", task="toy", **change), bank)


@pytest.mark.filterwarnings("error")
def test_the_bank_task_is_found_among_others(bank, responses):
    first = responses.to_frame().iloc[[0]].set_axis(["m"])
    frame = first.add_prefix("toy/").join((1 - first).add_prefix("other/"))
    both = Responses.from_frame(frame, protocol={"source": "lm-eval", "task": ["other", "toy"]})
    assert score(both, bank).loc["m", "theta"] == pytest.approx(score(responses, bank)["theta"].iloc[0])


@pytest.mark.parametrize(
    ("name", "task", "metric", "shots", "ids", "verified"),
    [
        ("arc", "arc_challenge", "acc_norm", 25, range(1172), True),
        ("gsm8k", "gsm8k", "exact_match", 5, range(1319), True),
        ("truthfulqa", "truthfulqa_mc1", "acc", 0, range(817), True),
        ("mmlu_pro_math", "leaderboard_mmlu_pro", "acc", 5, range(7504, 7504 + 1351), True),
    ],
)
def test_shipped_banks_account_for_every_doc_id(name, task, metric, shots, ids, verified):
    bank = load_bank(name)
    assert (bank.harness["task"], bank.metric, bank.shots, bank.ids_verified) == (
        task,
        metric,
        shots,
        verified,
    )
    assert sorted(map(int, [*bank.items.index, *bank.excluded.index])) == list(ids)
    assert {"theta", "accuracy", "lz"} <= set(bank.abilities)
