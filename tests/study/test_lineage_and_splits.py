import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from irtbench import InputError
from irtbench.parallel import JOBS_VARIABLE, run_tasks, task_seeds
from irtbench.resampling import bootstrap_weights
from study.intervals import bootstrap_means, group_folds
from study.sources.models import assign_lineages, is_sealed

MODELS = pd.DataFrame(
    {"architecture": "LlamaForCausalLM", "size": [7, 7, 7, 7, 70, 7, 7]},
    index=["a/Heron-7B", "a/Other", "b/heron-7b-v2-chat", "c/child", "a/Heron-70B", "d/test-7b", "e/test-7b"],
)
PARENTS = [("c/child", "a/Other"), ("a/Heron-70B", "a/Other")]


def test_organisation_stem_and_parent_link_models_of_one_foundation():
    lineage = assign_lineages(MODELS, PARENTS)["lineage"]
    assert set(lineage[lineage == "a/Heron-7B"].index) == set(MODELS.index[:4])
    assert lineage[MODELS.index[4:]].tolist() == list(MODELS.index[4:])


def test_lineages_do_not_depend_on_order():
    pd.testing.assert_frame_equal(
        assign_lineages(MODELS, PARENTS), assign_lineages(MODELS[::-1], PARENTS[::-1])
    )


def test_a_fifth_of_lineages_is_sealed():
    assert np.mean([is_sealed(f"org/model-{k}") for k in range(5000)]) == pytest.approx(0.2, abs=0.02)


@given(st.lists(st.integers(0, 12), min_size=30, max_size=60), st.integers(0, 99))
def test_folds_and_resamples_keep_groups_whole(labels, seed):
    groups = pd.Series([*labels, 20, 21, 22])
    folds = group_folds(groups, 3, seed=seed)
    assert (folds.groupby(groups).nunique() == 1).all()
    assert folds.sort_index().equals(group_folds(groups[::-1], 3, seed=seed).sort_index())
    weights = pd.DataFrame(bootstrap_weights(groups, 4, seed=seed).T)
    assert (weights.groupby(groups).nunique() == 1).all(axis=None)


def test_copies_of_a_model_do_not_narrow_an_interval():
    values = pd.DataFrame({"x": np.random.default_rng(0).normal(size=40)})
    copies = values.loc[values.index.repeat(10)].reset_index(drop=True)
    pd.testing.assert_frame_equal(
        bootstrap_means(values, values.index.to_series()),
        bootstrap_means(copies, copies.index.to_series() // 10),
    )


def test_more_folds_than_groups_is_refused():
    with pytest.raises(InputError, match="5 folds need"):
        group_folds(pd.Series([1, 1, 2]), 5, seed=0)


def test_results_do_not_depend_on_the_number_of_workers(monkeypatch):
    def draw(seed):
        return np.random.default_rng(seed).normal()

    outcomes = []
    for jobs in "12":
        monkeypatch.setenv(JOBS_VARIABLE, jobs)
        outcomes.append(run_tasks(draw, task_seeds(0, 6)))
    assert outcomes[0] == outcomes[1]
    assert len(set(outcomes[0])) == 6
