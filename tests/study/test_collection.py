"""The data stage, on the real pinned files and on the simulated leaderboard."""

import numpy as np
import pandas as pd
import pytest

from irtbench import InputError, IrtbenchWarning, score
from irtbench.irt.simulate import simulate_responses
from irtbench.tool.readers.logs.leaderboard import harness_ids
from study.sources.agents import describe_submissions
from study.sources.collect import SIMULATED_VARIABLE, collect, gather
from study.sources.matrices import BBH_SUBTASK, unshard
from study.sources.pinned import MIRROR_VARIABLE, fetch_sources, read_manifest
from study.sources.synthetic import simulate_collection
from study.workspace import WORKDIR_VARIABLE, CleanData, Results, Workspace


@pytest.fixture(scope="module")
def real(root, mirror, tmp_path_factory):
    raw = tmp_path_factory.mktemp("raw")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(MIRROR_VARIABLE, str(mirror))
        fetch_sources(read_manifest(root / "data_raw/manifest.csv"), raw)
    return collect(raw)


def test_matrices_have_their_documented_shapes(real):
    shapes = {
        "arc": (2162, 1172),
        "gsm8k": (2173, 1319),
        "truthfulqa": (1331, 817),
        "mmlu_pro_math": (1526, 1351),
        "swebench_verified": (134, 500),
    }
    assert {name: real.responses[name].shape for name in shapes} == shapes


@pytest.mark.parametrize("name", ["arc", "gsm8k"])
def test_row_means_are_the_scores_that_a_third_source_lists(real, name):
    gap = (real.responses[name].accuracy() - real.tables["scores_v1"][name]).dropna()
    assert len(gap) > 1500
    assert gap.abs().median() < 1e-4


def test_swebench_has_repositories_dates_and_no_giant_lineage(real):
    responses = real.responses["swebench_verified"]
    submissions = real.tables["models"].loc[responses.models]
    assert responses.domains["astropy__astropy-12907"] == "astropy/astropy"
    assert (responses.item_accuracy() == 0).sum() == 32
    assert submissions.loc["20231010_rag_claude2", "date"] == pd.Timestamp("2023-10-10")
    assert submissions["lineage"].value_counts(normalize=True).max() < 0.1
    assert not submissions["sealed"].any()


def test_submissions_are_related_by_their_llm_or_else_by_their_scaffold():
    lineages = {
        "20240101_one_gpt4o": "gpt-4o",
        "20240201_two_GPT-4o": "gpt-4o",
        "20250101_one_claude-3-7-sonnet": "claude-3.7-sonnet",
        "20241201_one": "claude-3.7-sonnet",
        "20240301_three": "three",
        "20250301_three_v2": "three",
    }
    found = describe_submissions(pd.Index(lineages))["lineage"]
    assert found.str.removeprefix("SWE-bench: ").to_dict() == lineages


def test_a_lineage_is_sealed_whole(real):
    assert (real.tables["models"].groupby("lineage")["sealed"].nunique() == 1).all()


def test_item_numbers_map_to_the_ids_that_were_checked_against_question_text():
    assert (harness_ids("gsm8k")["1"], harness_ids("winogrande")["1"]) == ("588", "187")


def test_sealed_models_stay_out_unless_asked_for(tmp_path):
    collection, clean = simulate_collection(), CleanData(tmp_path)
    clean.save(collection)
    everyone = clean.responses("arc", include_sealed=True)
    pd.testing.assert_frame_equal(everyone.to_frame(), collection.responses["arc"].to_frame())
    sealed = clean.models().query("sealed").index
    assert set(everyone.models) - set(clean.responses("arc").models) == set(sealed) != set()


def test_missing_input_names_the_step_that_makes_it(tmp_path, monkeypatch):
    monkeypatch.delenv(WORKDIR_VARIABLE, raising=False)
    workspace = Workspace(tmp_path)
    with pytest.raises(InputError, match="01_collect_scores"):
        workspace.clean.responses("arc")
    with pytest.raises(InputError, match="02_calibrate_banks"):
        workspace.results.bank("arc")


def test_simulated_data_cannot_replace_the_real_results(tmp_path, monkeypatch):
    monkeypatch.delenv(WORKDIR_VARIABLE, raising=False)
    monkeypatch.setenv(SIMULATED_VARIABLE, "1")
    with pytest.raises(InputError, match="would replace the real results"):
        gather(Workspace(tmp_path))


@pytest.mark.parametrize(
    ("name", "tasks", "resolved", "misreported"),
    [
        ("openhands_swebench", 500, 15705, ["OpenHands with Gemini-3.1-Pro"]),
        ("openhands_gaia", 165, 4326, []),
    ],
)
def test_the_openhands_index_has_its_published_scores(real, name, tasks, resolved, misreported):
    responses, costs = real.responses[name], real.tables[f"{name}_costs"]
    assert (responses.shape, costs.shape, responses.values.sum()) == ((43, tasks), (43, tasks), resolved)
    gap = 100 * responses.accuracy() - real.published[f"{name}_scores"]["score"]
    assert gap.index[gap.abs() > 0.051].tolist() == misreported
    assert costs.loc["Codex with GPT-5.4"].isna().all()
    assert costs.min(axis=None) > 0


def test_later_agents_answer_the_same_tasks_after_the_last_submission(real):
    earlier, later = real.responses["swebench_verified"], real.responses["openhands_swebench"]
    submissions, agents = (real.tables["models"].loc[one.models] for one in (earlier, later))
    assert later.domains.equals(earlier.domains)
    assert agents["llm"].nunique() == agents["lineage"].nunique() == 34
    newest = agents[agents["date"].dt.year == 2026]
    assert len(newest) == 28
    assert newest["date"].min() > submissions["date"].max()
    assert not newest["lineage"].isin(submissions["lineage"]).any()


def test_item_level_bbh_has_its_check_values(real):
    answers = real.responses["bbh_items"].to_frame()
    even = answers.loc[:, answers.columns.str.contains("[02468]$")]
    assert answers.shape == (116, 5761)
    assert (answers.to_numpy().sum(), even.to_numpy().sum()) == (371531, 185982)
    counts = {
        "Qwen/Qwen2.5-72B-Instruct": (4180, 2089),
        "01-ai/Yi-1.5-34B-Chat-16K": (3497, 1727),
        "meta-llama/Meta-Llama-3-8B-Instruct": (2818, 1406),
    }
    assert {model: (answers.loc[model].sum(), even.loc[model].sum()) for model in counts} == counts


def test_unsharded_bbh_answers_are_those_of_a_third_source(real):
    theirs = real.responses["bbh_tracking_five"].to_frame()
    ours = real.responses["bbh_items"].to_frame().filter(like=BBH_SUBTASK)
    shared = ours.index.intersection(theirs.index)
    same = (ours.loc[shared].to_numpy() == theirs.loc[shared].to_numpy()).all(axis=1)
    assert (len(shared), same.sum()) == (100, 99)


def test_unsharding_recovers_a_planted_order():
    rng = np.random.default_rng(0)
    answers = (rng.random((20, 300)) < rng.beta(0.5, 0.5, 300)).astype(float)
    listed = [
        np.concatenate([part[first::gpus] for part in np.split(row, [170]) for first in range(gpus)])
        for row, gpus in zip(answers, [8, 8, 4, 2, 1] * 4, strict=True)
    ]
    assert (unshard(np.array(listed), [170, 130]) == answers).all()


@pytest.mark.parametrize(
    ("name", "shape", "right", "blind", "no_information"),
    [
        ("mmmu", (24, 847), 10651, 0.435, 0.299),
        ("mathvista", (24, 1000), 12515, 0.267, 0.101),
        ("seedbench", (21, 1000), 11921, 0.316, 0.251),
    ],
)
def test_vision_runs_have_their_check_values(real, name, shape, right, blind, no_information):
    full = real.responses[name]
    assert (full.shape, full.values.sum()) == (shape, right)
    means = [real.responses[name + suffix].values.mean() for suffix in ("_no_image", "_no_info")]
    assert means == pytest.approx([blind, no_information], abs=5e-4)
    assert real.tables["models"].loc[full.models, "lineage"].notna().all()


def test_the_simulated_leaderboard_has_every_real_matrix(real):
    assert simulate_collection().responses.keys() == real.responses.keys()


def test_scoring_against_the_mmlu_pro_bank_warns_of_the_later_revision(root):
    bank = Results(root / "data_irt").bank("mmlu_pro_math")
    run = simulate_responses(bank, pd.Series({"new": 0.5}))
    with pytest.warns(IrtbenchWarning, match="MMLU-Pro.*2026-01-18"):
        score(run, bank)
