"""The scaffold study's loaders and summaries, on planted and on real data."""

import numpy as np
import pandas as pd
import pytest

from irtbench.comparison.noise import noise_split
from study.agents.noise import half_test, neighbour_counts
from study.agents.scaffolds import swing_summary, swings_by_llm
from study.sources.agents import load_math500, load_terminal_bench, simulate_math500
from study.sources.pinned import MIRROR_VARIABLE, fetch_sources, read_manifest
from study.workspace import Accounting, CleanData


def test_swings_find_a_planted_scaffold_and_otherwise_match_reruns(labelled):
    rng = np.random.default_rng(0)
    chance = np.tile(rng.uniform(0.1, 0.7, 100), (60, 1))
    chance[4] += 0.25
    responses = labelled(rng.binomial(5, chance) / 5, 5)
    agents = pd.DataFrame({"llm": np.arange(60) // 3, "scaffold": ["x", "y", "z"] * 20}, responses.models)
    agents = agents.assign(accuracy=responses.accuracy(), se_reruns=noise_split(responses)["se_reruns"])
    swings = swings_by_llm(responses, agents)
    assert (swings.index[0], swings["best"].iloc[0], swings["pairs_differing"].iloc[0]) == (1, "y", 2)
    assert swings["low"].iloc[0] < 0.25 < swings["high"].iloc[0]
    # One family of tests in twenty has a false positive, and this seed's does.
    assert swings["pairs_differing"].iloc[1:].sum() <= 1
    summary = swing_summary(swings, agents, n_draws=200)
    by_chance = summary.loc["reruns", "median"]
    assert by_chance["low"] < summary.loc[("observed", "median"), "estimate"] < by_chance["high"]


def test_neighbours_differ_only_across_the_gap(labelled):
    counts = neighbour_counts(labelled(np.arange(100) < np.array([[40], [80], [79], [41]])))
    assert counts[["neighbours", "differing", "differing_holm", "could_be_first"]].tolist() == [3, 1, 1, 2]


@pytest.mark.filterwarnings("ignore:With only")
def test_the_half_test_tells_right_errors_from_wrong_ones():
    simulated = simulate_math500(np.random.default_rng(0), "x")
    lineages = simulated.tables["models"]["lineage"]
    sd = half_test(simulated.responses["x"], lineages, n_folds=2, n_splits=3, n_draws=20)["estimate"]
    assert sd["one"] < 0.8 < sd["dispersion"] < 1.25 < sd["trials"]


def test_trials_survive_the_clean_folder(tmp_path):
    simulated = simulate_math500(np.random.default_rng(0), "x")
    CleanData(tmp_path).save(simulated)
    again = CleanData(tmp_path).responses("x", include_sealed=True)
    np.testing.assert_array_equal(again.values, simulated.responses["x"].values)
    np.testing.assert_array_equal(again.trials, simulated.responses["x"].trials)


def test_the_real_files(root, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv(MIRROR_VARIABLE, str(mirror))
    manifest = read_manifest(root / "data_raw/manifest.csv").filter(regex="terminal_bench|math500", axis=0)
    fetch_sources(manifest, tmp_path)
    terminal = load_terminal_bench(tmp_path, "x", Accounting())
    agents = terminal.tables["models"]
    assert terminal.responses["x"].shape == (83, 88)
    assert agents["llm"].isna().sum() == 4
    assert not agents.dropna(subset="llm").duplicated(["llm", "scaffold"]).any()
    # The leaderboard gives 64.9% over 89 tasks.
    assert terminal.responses["x"].accuracy().max() == pytest.approx(0.649, abs=0.01)
    math = load_math500(tmp_path, "y", Accounting())
    assert math.responses["y"].shape == (48, 500)
    assert math.tables["models"].loc["qwen2.5-coder-0.5b-instruct", "lineage"] == "MATH500: qwen2.5-coder"
