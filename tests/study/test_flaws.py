"""The study's statistics against libraries and published counts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from irtbench import InputError, Responses
from irtbench.screening.reading_list import WEIGHTS
from study.flaws import suspects
from study.flaws.removal import blind_shares
from study.flaws.suspects import bug_statistics
from study.sources import flaws
from study.sources.pinned import MIRROR_VARIABLE, fetch_sources, read_manifest
from study.workspace import Accounting


def test_auc_equals_scikit_learns_and_ties_share_the_top():
    rng = np.random.default_rng(0)
    labels = pd.DataFrame({"flawed": rng.random(300) < 0.3, "wrong_key": rng.random(300) < 0.1})
    scores = pd.DataFrame({suspects.HELD_OUT: rng.integers(9, size=300) + 2.0 * labels["flawed"]})
    found = suspects.detection(scores.assign(difficulty=0.0), labels, n_draws=20)["estimate"]
    for label in labels:
        expected = roc_auc_score(labels[label], scores[suspects.HELD_OUT])
        assert found[suspects.HELD_OUT, f"auc_{label}"] == pytest.approx(expected)
    assert found["difficulty", "precision"] == pytest.approx(labels["flawed"].mean())


def test_the_rival_statistics_equal_their_definitions(draw):
    table = draw(8, 40)
    varying = table.loc[:, table.std() > 0].astype(float)
    found = bug_statistics(Responses.from_frame(table)).loc[varying.columns]
    assert found["item-total"].to_dict() == pytest.approx(varying.corrwith(table.sum(axis=1)).to_dict())
    observed, most = (frame.cov().to_numpy() for frame in (varying, pd.DataFrame(np.sort(varying, axis=0))))
    scalability = (observed.sum(axis=0) - observed.diagonal()) / (most.sum(axis=0) - most.diagonal())
    assert found["scalability"].to_numpy() == pytest.approx(scalability)


def test_the_shipped_weights_are_the_fit_to_both_sets(root):
    fitted = pd.read_csv(root / "data_irt/flaws/weights.csv", index_col="signal")["both"]
    assert fitted.to_dict() == pytest.approx(WEIGHTS, abs=0.006)


def test_the_labels_have_their_published_counts(root, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv(MIRROR_VARIABLE, str(mirror))
    fetch_sources(
        read_manifest(root / "data_raw/manifest.csv").filter(regex="^(mmlu_redux|text)/", axis=0), tmp_path
    )
    counts = [
        load(tmp_path, "labels", Accounting()).tables["labels"][["flawed", "wrong_key"]].sum().tolist()
        for load in (flaws.load_mmlu_redux, flaws.load_gsm8k_platinum)
    ]
    assert counts == [[370, 107], [120, 10]]


def test_a_run_without_information_sets_the_chance_level_and_shows_shared_luck():
    rng = np.random.default_rng(0)
    guessing = np.where(np.arange(600) < 60, 0.95, 0.2)  # every model likes these keys' letter
    needs_no_image = np.arange(600) >= 480
    control, withheld = (
        Responses.from_frame(pd.DataFrame(rng.random((24, 600)) < chance))
        for chance in (guessing, np.where(needs_no_image, 0.9, guessing))
    )
    found = blind_shares(withheld, control)
    assert found.loc[["blind", "lucky"], "estimate"].tolist() == pytest.approx([0.3, 0.1], abs=0.015)
    assert found.loc["excess", "low"] < needs_no_image.mean() < found.loc["excess", "high"]
    with pytest.raises(InputError, match="same models and items"):
        blind_shares(withheld, control.select(models=control.models[1:]))
