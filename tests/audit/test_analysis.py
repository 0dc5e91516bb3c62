"""An audit must stay quiet on sound data, find what is planted, and say when it cannot tell."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from statsmodels.stats.proportion import proportion_confint

import irtbench
from irtbench.errors import InputError
from irtbench.irt.simulate import random_abilities
from irtbench.responses import Responses

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def audit_of(table, domains=None, **options):
    return irtbench.audit(Responses.from_frame(table, domains=domains, trials=1), **options)


def topics(audit, level):
    return set(audit.findings.loc[audit.findings["level"] == level, "topic"]) - {"verdict"}


def said(audit, topic):
    about = audit.findings[audit.findings["topic"] == topic]
    return " ".join(about["headline"] + ". " + about["detail"])


def alternate(labels, *names):
    return pd.Series(np.resize(names, len(labels)), labels)


def test_fifteen_sound_models_raise_no_alarm_and_their_rank_ranges_hold(draw):
    covered = []
    for seed in range(10):
        audit = audit_of(draw(15, 1000 if seed % 2 else 200, seed))
        assert topics(audit, "check") == set()
        assert topics(audit, "untested") == {"keys", "item-copies", "dependence"}
        true_rank = random_abilities(15, seed=seed).rank(ascending=False)[audit.models.index]
        covered += list(
            true_rank.between(audit.models["accuracy_rank_low"], audit.models["accuracy_rank_high"])
        )
    assert np.mean(covered) >= 0.95


@pytest.mark.parametrize("missing", [0, 0.2])
def test_many_sound_models_are_cleared_of_all_that_answers_can_rule_out(draw, missing):
    table = draw(600, 150, missing=missing)
    audit = audit_of(table, alternate(table.columns, *"xyz"), groups=alternate(table.index, "a", "b"))
    assert audit.bank.model == "3pl"
    assert topics(audit, "check") == set()
    assert topics(audit, "clear") >= {"item-copies", "model-copies", "misfit", "dependence"}
    assert "keys" in topics(audit, "untested")


@pytest.mark.parametrize("n_models", [15, 120])
def test_equal_models_are_not_ranked_by_noise(draw, n_models):
    audit = audit_of(draw(n_models, 1000, spread=0))
    assert audit.bank.model == "1pl"
    assert "barely tells these models apart" in said(audit, "verdict")
    assert audit.findings["level"][0] == "check"


@pytest.mark.parametrize(("wins", "losses"), [(30, 20), (34, 16), (115, 85)])
def test_two_models_are_compared_as_by_mcnemar(wins, losses):
    row = np.repeat([1, 0], [wins, losses])
    models = audit_of(pd.DataFrame([row, 1 - row], ["a", "b"])).models
    z = (models["theta"]["a"] - models["theta"]["b"]) / np.hypot(*models["se"])
    assert z == pytest.approx((wins - losses) / np.sqrt(wins + losses), rel=0.08)


def test_planted_faults_are_found_among_fifteen_models(draw):
    table = draw(13, 1000)
    keys = ["q1", "q2", "q3"]
    table[keys] = 1 - table[keys]
    rng, middling = np.random.default_rng(0), table.mean(axis=1).sort_values().index[6]
    table.loc["rerun"] = abs(table.loc["simulated-1"] - (rng.random(1000) < 0.01))
    table.loc["shuffled"] = rng.permutation(table.loc[middling])
    audit = audit_of(table)
    assert audit.models["twin"].dropna().to_dict() == {"rerun": "simulated-1", "simulated-1": "rerun"}
    assert list(audit.models.index[audit.models["fit"] == "erratic"]) == ["shuffled"]
    assert (audit.items.loc[keys, "status"] == "leans backwards").sum() >= 2
    assert topics(audit, "check") == {"model-copies", "misfit"}


def test_a_correlation_of_zero_does_not_lean_backwards_by_rounding(draw):
    items = audit_of(draw(15, 300, spread=0)).items
    assert set(items.loc[items["correlation"].abs() < 1e-12, "status"]) == {""}


def test_planted_faults_are_found_among_many_models(draw):
    table = draw(600, 150)
    table[["q1", "q2"]] = 1 - table[["q1", "q2"]]
    table = table.assign(again=table["q3"], impossible=0.0)
    table.loc["leaked"] = table.iloc[0].mask(table.mean().between(0.01, 0.45), 1)
    table.loc["crashed"] = table.loc["crashed too"] = 0
    table = table.copy().assign(unasked=np.nan)
    audit = audit_of(table)
    status = audit.items["status"]
    assert set(status.index[status == "backwards"]) == {"q1", "q2"}
    assert status[["impossible", "unasked"]].tolist() == ["always wrong", "too few answers"]
    assert audit.items.loc[["q1", "impossible"], "b"].isna().all()
    assert audit.items["twin"].dropna().to_dict() == {"again": "q3", "q3": "again"}
    assert audit.models["fit"]["leaked"] == "erratic"
    assert audit.models["twin"].isna().all()
    assert "2 models got nothing right" in said(audit, "ranking")
    assert audit.models["accuracy"].to_dict() == pytest.approx(table.mean(axis=1).to_dict())


def test_a_second_ability_is_reported_as_dependence_and_as_bias(draw):
    table = draw(400, 120)
    groups, domains = alternate(table.index, "a", "b"), alternate(table.columns, *"wxyz")
    taught = np.outer(groups == "b", domains == "w") & (np.random.default_rng(0).random(table.shape) < 0.8)
    audit = audit_of(table.mask(taught, 1), domains, groups=groups)
    assert topics(audit, "check") >= {"dependence", "groups"}
    favouring = re.search(r"(\d+) are easier for b and (\d+) for a", said(audit, "groups"))
    assert 25 <= int(favouring[1]) <= 30 and int(favouring[2]) <= 3
    assert "the easiest w" in said(audit, "domains")


def test_lineages_stop_copied_models_from_making_items_suspect(draw):
    originals = draw(25, 300)
    lineages = pd.Series(originals.index.repeat(10), [f"tune-{k}" for k in range(250)])
    table = originals.loc[lineages].set_axis(lineages.index)
    assert "keys" in topics(audit_of(table), "check")
    assert "keys" not in topics(audit_of(table, lineages=lineages), "check")


def test_small_groups_are_not_declared_unbiased(draw):
    table = draw(15, 100)
    groups = pd.Series(["a"] * 7 + ["b"] * 6 + ["rare"], table.index[:14])
    audit = audit_of(table, alternate(table.columns, "x", "y"), groups=groups)
    about = audit.findings.query("topic == 'groups'")
    assert about["level"].tolist() == ["untested"] * 2
    assert "'rare'" in said(audit, "groups") and "without a group were left out: 1" in said(audit, "groups")


def test_gaps_are_not_wrong_answers(draw):
    table = draw(40, 400)
    full = audit_of(table).models.loc["simulated-1"]
    table.loc["simulated-1", table.mean() > table.mean().median()] = np.nan
    table.loc["silent"] = np.nan
    audit = audit_of(table)
    partial = audit.models.loc["simulated-1"]
    assert partial["accuracy"] < full["accuracy"] - 0.08
    assert partial["low"] < full["theta"] < partial["high"]
    assert audit.models.index[-1] == "silent"
    assert "1 model has no rank" in said(audit, "ranking")


def test_a_model_given_easier_items_is_ranked_on_the_items_that_it_shares(draw):
    table = draw(15, 1000)
    weak = table.mean(axis=1).sort_values().index[7]
    assert "easier items" not in said(audit_of(table), "ranking")
    table.loc[weak, table.mean() < 0.6] = np.nan
    audit = audit_of(table)
    assert audit.models["accuracy"].rank(ascending=False)[weak] <= 4
    assert audit.models.loc[weak, "accuracy_rank"] > 5


def test_first_place_is_open_to_just_the_models_that_a_paired_test_cannot_rule_out(draw):
    table = draw(40, 300)
    audit = audit_of(table)
    pairs = irtbench.compare(Responses.from_frame(table))
    shown = pairs[pairs["p"] <= 0.05 / 39]
    beaten = shown["model_b"].where(shown["difference"] > 0, shown["model_a"])
    open_to = audit.models.index[audit.models["could_be_first"]]
    assert 1 < len(open_to) < 40 and set(open_to) == set(table.index) - set(beaten)


def test_groups_that_share_no_item_are_named_and_ranked_apart(draw):
    table = draw(20, 200)
    table.iloc[:10, :100] = table.iloc[10:, 100:] = np.nan
    audit = audit_of(table)
    assert "The models fall into 2 groups that share no item" in said(audit, "ranking")
    assert all(repr(best) in said(audit, "ranking") for best in audit.models.index[[0, 10]])
    for column in ("rank", "rank_high", "accuracy_rank", "accuracy_rank_high", "rank_without_suspects"):
        assert audit.models[column].max() <= 10
    assert "cannot put these models in one order" in said(audit, "verdict")


def test_models_that_share_few_items_are_ranked_by_ability(draw):
    audit = audit_of(draw(60, 600, missing=0.8))
    assert "ability, as they share few items" in said(audit, "ranking")
    assert audit.models["could_be_first"].equals((audit.models["rank_low"] == 1).astype(bool))


def test_strong_models_that_agree_on_a_wrong_answer_give_the_likely_key(choose):
    responses = choose(14, 300, wrong_keys=5)
    audit = irtbench.audit(responses)
    planted = audit.items.loc[responses.items[:5]]
    assert set(planted.index) <= set(audit.suspects.index[:10])
    assert planted["likely_key"].tolist() == ["A"] * 5
    assert planted["reason"].str.contains("of them answer A").all()
    assert "keys" in topics(audit, "check")
    kept = responses.to_frame().drop(columns=audit.suspects.index).mean(axis=1)
    assert audit.models["accuracy_without_suspects"].to_dict() == pytest.approx(kept.to_dict())


def test_a_wrong_key_to_a_free_form_question_leads_the_list_and_is_not_cleared(draw):
    table = draw(300, 100)
    table["q7"] = (np.random.default_rng(0).random(300) < 0.01).astype(float)
    audit = audit_of(table)
    assert audit.suspects.index[0] == "q7"
    assert "keys" not in topics(audit, "clear")


def test_a_twin_is_found_through_the_sketch_of_a_long_test(draw):
    table = draw(30, 2500)
    table.loc["rerun"] = abs(table.loc["simulated-1"] - (np.random.default_rng(0).random(2500) < 0.03))
    assert set(audit_of(table).models["twin"].dropna().index) == {"rerun", "simulated-1"}


USABLE = np.array([[1, 1, 0.5, 0], [0, 1, np.nan, 1], [0, 0, 0, 1]])


@settings(max_examples=40)
@example(USABLE)
@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=10),
        elements=st.sampled_from([0, 1, 0.5, np.nan]),
        fill=st.nothing(),
    )
)
def test_any_small_matrix_is_audited_or_refused_by_name(values):
    try:
        audit = audit_of(pd.DataFrame(values))
    except InputError as error:
        assert re.search("needs at least 2|nothing to rank them by", str(error))
        assert not np.array_equal(values, USABLE)
        return
    assert not any("nan" in said(audit, topic) for topic in audit.findings["topic"])
    assert len(audit.models) == len(values)


@pytest.mark.parametrize("n_models", [2, 3, 4])
@pytest.mark.parametrize("trials", [1, 5, 1000])
def test_a_few_models_show_no_duplicate_or_suspect_items(draw, n_models, trials):
    rng = np.random.default_rng(0)
    audit = audit_of(pd.DataFrame(rng.binomial(trials, rng.beta(0.3, 0.3, (n_models, 500))) / trials))
    assert audit.items["twin"].isna().all() and audit.suspects.empty
    assert topics(audit, "untested") >= {"item-copies", "keys", "precision", "misfit"}


def test_an_item_that_is_merely_hard_is_no_suspect(draw):
    table = draw(40, 200)
    order = table.mean(axis=1).rank(method="first")
    table = table.assign(unsolved=0.0, hard=1.0 * (order > 38), odd=1.0 * order.isin([3, 8, 15]))
    audit = audit_of(table)
    assert "odd" in audit.suspects.index and not {"unsolved", "hard"} & set(audit.suspects.index)
    assert "solved by none" in said(audit, "dead")


@pytest.mark.parametrize(("accuracy", "verdict"), [(0.25, "may be guessing"), (0.8, "fits poorly")])
def test_only_a_model_at_chance_may_be_guessing(accuracy, verdict):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(1.0 * (rng.logistic(size=(12, 2000)) < rng.normal(4, 3, 2000)))
    table.loc["odd"] = 1.0 * (rng.random(2000) < accuracy)
    assert audit_of(table).models["fit"]["odd"] == verdict


@pytest.mark.parametrize(
    ("best", "n_items", "verdict"),
    [(0.97, 400, "is saturated"), (0.7, 400, "is not saturated"), (0.95, 12, "may be saturated")],
)
def test_the_verdict_comes_first_and_says_whether_there_is_room_left(best, n_items, verdict):
    values = np.random.default_rng(0).random((6, n_items)) < np.linspace(0.3, best, 6)[:, None]
    leading = audit_of(pd.DataFrame(values)).findings.iloc[0]
    assert leading["topic"] == "verdict" and verdict in leading["headline"]


def test_the_intervals_of_accuracy_are_wilsons_and_clusters_widen_them(draw):
    table = draw(6, 200)
    table.iloc[0] = np.repeat([1, 0], 100)
    limits = audit_of(table).models.loc[table.index, ["accuracy_low", "accuracy_high"]]
    wilson = proportion_confint(table.sum(axis=1), 200, method="wilson")
    assert pytest.approx(np.array(wilson), abs=1e-3) == limits.to_numpy().T
    clusters = pd.Series(np.arange(200) // 20, table.columns)
    clustered = irtbench.audit(Responses.from_frame(table, clusters=clusters)).models.loc[table.index[0]]
    assert clustered["accuracy_low"] < 0.3 and clustered["accuracy_high"] > 0.7


def test_where_lower_is_better_the_audit_mirrors_the_usual_one(draw):
    table = draw(15, 200)
    usual = audit_of(table)
    mirrored = irtbench.audit(Responses.from_frame(1 - table, higher_is_better=False))
    same = ["theta", "accuracy_rank", "accuracy_rank_high", "rank_without_suspects", "could_be_first"]
    pd.testing.assert_frame_equal(mirrored.models[same], usual.models[same])
    assert mirrored.models["accuracy"].tolist() == pytest.approx(1 - usual.models["accuracy"])
    assert mirrored.suspects.index.equals(usual.suspects.index)
    assert mirrored.findings["headline"][0] == usual.findings["headline"][0]


def test_a_macro_average_is_ranked_as_the_benchmark_scores_it():
    small = np.arange(120) < 20
    table = pd.DataFrame([small | (np.arange(120) % 2 == 0), ~small], ["even", "lopsided"], dtype=float)
    weights = pd.Series(np.where(small, 5, 1))
    models = irtbench.audit(Responses.from_frame(table, weights=weights)).models
    assert models["accuracy"].to_dict() == pytest.approx({"even": 0.75, "lopsided": 0.5})
    assert models["accuracy_rank"].to_dict() == {"even": 1, "lopsided": 2}


def test_failed_trials_and_unfinished_runs_are_findings(draw):
    table = draw(6, 200)
    failed = np.zeros(table.shape)
    failed[0] = table.iloc[0] == 0
    table = table.mask(failed > 0)
    audit = irtbench.audit(Responses.from_frame(table, failed=failed, incomplete={"gone": "its run crashed"}))
    assert "ended without a score" in said(audit, "ranking")
    assert "For gone, its run crashed." in said(audit, "ranking")
    crashing = audit.models.loc[table.index[0]]
    assert crashing["accuracy"] == 1 and crashing["accuracy_low"] < 1 - failed[0].mean()


def test_numbered_groups_take_a_number_as_their_reference(draw):
    table = draw(12, 60)
    audit = audit_of(table, groups=alternate(table.index, 1, 2), reference=2)
    assert "2 or 1" in said(audit, "groups")
