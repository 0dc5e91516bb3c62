from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from irtbench.invariance.drift import simulate_scores
from irtbench.invariance.drift_agreement import agreement
from study.drift import items
from study.drift.cohorts import (
    cell_counts,
    cell_tables,
    family_agreement,
    load_sample,
    match_abilities,
    published_fits,
    study_fits,
)
from study.drift.report import REPLICATION_MARGIN, published_pairs
from study.ledger import published
from study.sources.collect import collect
from study.sources.pinned import fetch_sources, read_manifest
from study.sources.synthetic import simulate_collection
from study.workspace import CleanData


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """Simulated. One cell has three models, and one model lacks a subtask."""
    collection = simulate_collection()
    models, scores = collection.tables["models"], collection.tables["subtasks_musr"]
    cell = models.query("cohort == 'Q2-2024' and architecture == 'Gemma2ForCausalLM'").index
    scores.loc[cell[0], "team_allocation"] = np.nan
    collection.tables["subtasks_musr"] = scores.drop(cell[4:])
    clean = CleanData(tmp_path_factory.mktemp("clean"))
    clean.save(collection)
    return clean


def test_a_cell_too_small_to_fit_is_reported_and_stays_empty(clean):
    sample, cell = load_sample(clean, "musr"), ("Q2-2024", "Gemma2")
    assert cell_counts(clean, sample).loc[cell, ["models", "incomplete", "fitted"]].tolist() == [3, 1, False]
    for table in cell_tables(study_fits(sample)).values():
        assert table.shape == (16, 3) and table.index[table.isna().any(axis=1)].tolist() == [cell]


def test_matching_gives_every_architecture_the_same_abilities(theta):
    noisy = theta + np.random.default_rng(0).normal(size=len(theta))
    matched = match_abilities(pd.DataFrame({"architecture": noisy > 0}), theta)
    means = [
        np.average(theta[rows.index], weights=rows["weight"]) for _, rows in matched.groupby("architecture")
    ]
    assert np.ptp(means) < 0.05 and np.ptp(theta.groupby(noisy > 0).mean()) > 1


def test_drift_by_size_is_not_put_down_to_architecture(clean, subtasks):
    sample = load_sample(clean, "bbh")
    theta = sample.pooled.theta
    larger = sample.models["family"].str.endswith("9-16B")
    reversed_slopes = subtasks.assign(a=subtasks["a"].to_numpy()[::-1])
    scores = pd.concat(
        [simulate_scores(subtasks, theta[~larger]), simulate_scores(reversed_slopes, theta[larger])]
    )
    slopes = family_agreement(replace(sample, scores=scores), 5)["estimate"].xs("discrimination", level=1)
    assert slopes["size"] < -0.7 and slopes["architecture"] > 0.7


def test_each_contrast_holds_the_other_traits_fixed():
    families = ["Llama 5-9B", "Llama 60B+", "unknown", "Mistral 5-9B", "Mistral 5-9B", "Mistral 9-16B"]
    models = pd.DataFrame({"family": families, "architecture": ["Llama"] * 3 + ["Mistral"] * 3})
    groups = items.contrast_groups(models, pd.Series(pd.date_range("2024-01-01", periods=6)))
    members = {name: column.dropna().to_dict() for name, column in groups.items()}
    assert members["architecture"] == {0: "Llama 5-9B", 3: "Mistral 5-9B", 4: "Mistral 5-9B"}
    assert members["size"] == {0: "Llama 5-9B", 1: "Llama, other sizes"}
    assert members["period"] == {3: "early", 4: "late"}
    assert members["any_size"] == models["architecture"].to_dict()


def test_the_studys_figures_are_reproduced_on_its_data(tmp_path, root, mirror, monkeypatch):
    monkeypatch.setenv("IRTBENCH_MIRROR", str(mirror))
    fetch_sources(read_manifest(root / "data_raw" / "manifest.csv"), tmp_path / "raw", progress=False)
    clean = CleanData(tmp_path / "clean")
    clean.save(collect(tmp_path / "raw"))
    sample, printed = load_sample(clean, "bbh"), published_pairs("bbh", "discrimination")["value"]
    assert cell_counts(clean, sample)["listings"].sum() == published("xu.listings").value
    pairs = [("architecture", *pair, "discrimination") for pair in printed.index]
    theirs, ours = published_fits(clean, "bbh"), study_fits(sample)
    np.testing.assert_allclose(agreement(theirs).iloc[0][pairs], printed, atol=0.0005)
    np.testing.assert_allclose(agreement(ours).iloc[0][pairs], printed, atol=REPLICATION_MARGIN)


def test_bbh_items_that_one_family_answers_in_another_order_fall_below_the_null(tmp_path):
    collection = simulate_collection()
    answers = collection.responses["bbh_items"]
    is_qwen = collection.tables["models"].loc[answers.models, "architecture"].str.startswith("Qwen2")
    values = np.where(is_qwen.to_numpy()[:, None], answers.values[:, ::-1], answers.values)
    shortfalls = []
    for version in (answers, answers.replace(values=values)):
        collection.responses["bbh_items"] = version
        CleanData(tmp_path).save(collection)
        found = items.bbh_item_drift(CleanData(tmp_path), n_folds=3, n_runs=1).loc[("any_size", "difficulty")]
        shortfalls.append(found["null"] - found["estimate"])
    assert shortfalls[0] < 0.1 and shortfalls[1] > 0.5
