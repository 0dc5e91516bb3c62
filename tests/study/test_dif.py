import numpy as np
import pandas as pd
import pytest

from irtbench import InputError, run_protocol
from study.dif import bbh, nulls
from study.dif.regimes import Population, examine_all, find_populations
from study.dif.report import gap_claims
from study.intervals import summarise_runs
from study.sources.matrices import load_user_bbh
from study.sources.synthetic import simulate_collection
from study.workspace import Accounting, CleanData


def wide(responses):
    return responses.to_frame().set_axis(responses.domains + "/" + responses.items, axis=1)


def test_a_users_bbh_table_gets_the_original_protocol(planted, tmp_path):
    collection = simulate_collection()
    models = collection.tables["models"]
    wide(planted.responses)[: len(models)].set_axis(models.index).to_parquet(tmp_path / "bbh_full.parquet")
    collection.responses |= load_user_bbh(tmp_path, "bbh_full", Accounting()).responses
    clean = CleanData(tmp_path / "clean")
    clean.save(collection)

    findings = examine_all(
        find_populations(clean, seed=0, main_only=True), models["lineage"], n_draws=10, seed=0
    )
    _, direct = run_protocol(
        collection.responses["bbh_full"], lineages=models["lineage"], families=models["family"], n_draws=10
    )
    pd.testing.assert_frame_equal(findings["bbh_full"].gaps, direct.gaps)
    assert direct.discovery.domains.nunique() == 6

    pools = findings["bbh_full"].gaps
    assert {claim.kind for claim in gap_claims("bbh_full", pools, leading=True)} == {"replication"}


@pytest.mark.parametrize(
    ("overall", "focal", "verdicts"),
    [
        (0.0, -0.1, ["holds", "holds"]),
        (0.12, 0.04, ["does not hold", "does not hold"]),
        (0.0, -0.02, ["holds", "weaker"]),
    ],
)
def test_gaps_on_other_data_are_judged_on_the_claim(overall, focal, verdicts):
    gap = pd.Series({"all": overall, "favours_reference": 0.3, "favours_focal": focal})
    pools = pd.DataFrame({"gap": gap, "gap_low": gap - 0.01, "gap_high": gap + 0.01})
    pools = pools.assign(matched_shift=0.0, matched_shift_low=-0.01, matched_shift_high=0.01)
    assert [claim.verdict for claim in gap_claims("v1", pools, leading=True)] == [*verdicts, "holds"]


def test_no_table_is_no_error(tmp_path):
    assert load_user_bbh(tmp_path, "bbh_full", Accounting()).responses == {}


def test_a_model_without_a_subtask_is_dropped_and_counted(tmp_path):
    (tmp_path / "bbh_full.csv").write_text("model,task,item,correct\na,x,0,1\na,y,0,0\nb,x,0,1\n")
    account = Accounting()
    responses = load_user_bbh(tmp_path, "bbh_full", account).responses["bbh_full"]
    assert (responses.models.tolist(), responses.domains.tolist()) == (["a"], ["x", "y"])
    assert account.table()["rows"].tolist() == [2, 1, 1]


def test_items_need_subtasks(tmp_path):
    (tmp_path / "bbh_full.csv").write_text("model,x/1,q2\na,1,0\nb,0,1\n")
    with pytest.raises(InputError, match="subtask of 'q2'"):
        load_user_bbh(tmp_path, "bbh_full", Accounting())


def test_twins_show_dif_only_with_a_second_ability(planted):
    regimes, findings = run_protocol(planted.responses, n_draws=0)
    test = planted.responses.select(items=findings.dif.items.index[:200])
    twins = nulls.without_types(Population(regimes, {"planted": test}), (1, 2), n_runs=2, seed=0)["estimate"]
    assert twins["planted", 1, "class_c"] < 0.01
    assert twins["planted", 2, "class_c"] > 0.05


def test_runs_are_summarised_with_t_limits():
    row = summarise_runs(pd.DataFrame({"case": "a", "x": np.arange(9.0)}), "case").loc[("a", "x")]
    margin = 2.306004 * np.sqrt(7.5 / 9)
    assert row[["estimate", "low", "high", "least", "most"]].tolist() == pytest.approx(
        [4, 4 - margin, 4 + margin, 0, 8]
    )


def test_the_interval_of_a_few_runs_covers_as_often_as_it_says():
    # Cut to the least and most of three runs, it would cover 75%.
    values = np.random.default_rng(0).normal(size=6000)
    table = summarise_runs(pd.DataFrame({"case": np.arange(6000) // 3, "x": values}), "case")
    assert ((table["low"] < 0) & (table["high"] > 0)).mean() == pytest.approx(0.95, abs=0.015)


def test_the_interval_of_a_share_stops_at_zero_and_one():
    table = summarise_runs(pd.DataFrame({"case": "a", "class_c": [0.1, 0.9]}), "case")
    assert table[["low", "high"]].iloc[0].tolist() == [0, 1]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    clean = CleanData(tmp_path_factory.mktemp("clean"))
    clean.save(simulate_collection())
    return clean


def test_tested_bbh_items_have_no_part_in_the_profiles_and_lineages_stay_whole(simulated):
    population = bbh.item_level_population(simulated, 0)
    answers, tested = simulated.responses("bbh_items", include_sealed=True), population.tests["bbh_items"]
    others = answers.to_frame().drop(columns=tested.items).T.groupby(answers.domains).mean().T
    np.testing.assert_allclose(
        population.regimes.profile.loc[others.index, others.columns], others, atol=1e-6
    )
    held_out = population.regimes.models["held_out"]
    assert len(held_out) == len(simulated.table("subtasks_bbh"))
    assert (held_out.groupby(simulated.models()["lineage"]).nunique() == 1).all()
    assert held_out[answers.models].mean() == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("size", [0, 2])
def test_regression_finds_planted_item_effects_and_none_from_unequal_ability(two_groups, size):
    deltas = np.repeat([-size, size, 0], [100, 100, 200])
    responses, groups = two_groups(120, 400, deltas=deltas, impact=1.0)
    models = pd.DataFrame(
        {"score": responses.accuracy(), "is_reference": groups == "r", "held_out": np.arange(120) % 3 == 0}
    )
    found = bbh.held_out_effects(responses, models)
    if size:
        assert found["favours_reference"] > 0.06 and found["favours_focal"] < -0.06
        assert found["recurrence"] > 0.25
    else:
        assert abs(found["excess"]) < 0.06 and abs(found["recurrence"]) < 0.15


def test_power_grows_with_the_thinned_sample(planted):
    regimes, findings = run_protocol(planted.responses, n_draws=0)
    population = Population(regimes, {"planted": planted.responses.select(items=findings.dif.items.index)})
    table = bbh.thinning(
        population, "planted", findings, planted.responses.models[:80], [700], n_runs=2, seed=0
    )
    power = table["estimate"].xs(("random", "power_c"), level=["sample", "statistic"])
    assert power[80] < 0.2 < 0.5 < power[700]
