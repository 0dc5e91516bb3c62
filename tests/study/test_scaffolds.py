import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from irtbench import InputError
from study.agents.scaffolds import split_scores


def agents(seed, scaffold_sd=0.4, n_llms=12):
    """Each LLM under three of ten scaffolds, and the scaffolds' planted effects."""
    rng = np.random.default_rng(seed)
    llm = np.repeat(np.arange(n_llms), 3)
    scaffold = np.concatenate([rng.choice(10, 3, replace=False) for _ in range(n_llms)])
    planted = rng.normal(0, scaffold_sd, 10)
    score = 2 + rng.normal(0, 1, n_llms)[llm] + planted[scaffold] + rng.normal(0, 0.25, len(llm))
    used = np.unique(scaffold)
    return pd.DataFrame({"score": score, "llm": llm, "scaffold": scaffold}), planted[used] - planted[
        used
    ].mean()


def fit(table, factors=("llm", "scaffold"), **options):
    return split_scores(table["score"], table[list(factors)], **options)


def test_intervals_hold_planted_effects_and_deviations():
    effects, deviations = [], []
    for seed in range(25):
        table, planted = agents(seed)
        split = fit(table, n_draws=600)
        found = split.effects.loc["scaffold"]
        effects.extend((found["low"] <= planted) & (planted <= found["high"]))
        deviations.extend((split.sd["low"] <= [1, 0.4, 0.25]) & (split.sd["high"] >= [1, 0.4, 0.25]))
    assert 0.91 < np.mean(effects) < 0.985
    assert np.mean(deviations) > 0.9


def test_it_agrees_with_statsmodels_reml():
    table, _ = agents(0, n_llms=30)
    components = {"llm": "0 + C(llm)", "scaffold": "0 + C(scaffold)"}
    reml = smf.mixedlm("score ~ 1", table, groups=np.ones(len(table)), vc_formula=components).fit()
    assert fit(table).sd["estimate"].tolist() == pytest.approx(np.sqrt([*reml.vcomp, reml.scale]), rel=0.08)


def test_a_held_out_prediction_never_sees_its_own_score():
    table, _ = agents(1)
    moved = table.assign(score=table["score"] + 3 * (table.index == 7))
    before, after = fit(table).held_out, fit(moved).held_out
    assert after[7] == pytest.approx(before[7])
    assert after[8] != pytest.approx(before[8])


@pytest.mark.parametrize(("scaffold_sd", "low", "high"), [(0.6, 0.2, 0.7), (0, 0.95, 1.1)])
def test_scaffolds_help_prediction_only_if_they_matter(scaffold_sd, low, high):
    table, _ = agents(2, scaffold_sd, n_llms=24)
    both = (fit(table).held_out - table["score"]).abs().mean()
    alone = (fit(table, ["llm"]).held_out - table["score"]).abs().mean()
    assert low < both / alone < high


def test_row_order_does_not_matter_and_gaps_are_refused():
    table, _ = agents(3)
    pd.testing.assert_frame_equal(fit(table).effects, fit(table[::-1]).effects)
    with pytest.raises(InputError, match="level of each factor"):
        fit(table.assign(llm=table["llm"].where(table.index > 0)))


def test_too_many_agents_are_refused_before_their_pairs_fill_the_memory():
    with pytest.raises(InputError, match="at most 250 agents, not 300"):
        fit(agents(0, n_llms=100)[0])
