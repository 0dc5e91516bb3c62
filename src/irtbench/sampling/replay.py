"""A sampled test, run on many rows of answers that are already known: to study it, or to plan its length."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import expit

from irtbench.parallel import one_thread, row_blocks
from irtbench.resampling import model_seed
from irtbench.responses import Responses
from irtbench.sampling.draws import Design, Draws, Sampler
from irtbench.sampling.estimator import Estimates
from irtbench.sampling.gate import GateTest
from irtbench.sampling.sampled_test import SampledTest

_BLOCK_CELLS = 100_000  # enough tests at once that Python's own time is small
_CHECK_GROWTH = 1.5  # which tests have ended is checked when the answers have grown by this factor, and 100
_PLANNED_MODELS = 200


@one_thread()
def replay(
    test: SampledTest, answers: np.ndarray, seeds: Iterable[int], *, ability: bool = False
) -> pd.DataFrame:
    """How a new test would end on each row of answers, under that row's seed.

    Args:
        answers: shape (rows, items), or (rows, items, epochs). NaN is skipped.
        ability: add the ability to a test of accuracy, which takes several times as long.

    Returns:
        By row: `n_items`, `stop_reason`, the positions of the items `asked`, `accuracy`, `low` and `high`.
        Where they apply, also `difference` and `theta`, each with `_low` and `_high`, and a gate's `verdict`.
    """
    answers, seed_of = np.atleast_3d(answers), np.array(list(seeds))
    # A block runs until its longest test ends, and models of like accuracy need about as many items.
    order = np.nansum(answers, axis=(1, 2)).argsort(kind="stable")
    blocks = [order[block] for block in row_blocks(len(answers), test.design.size, cells=_BLOCK_CELLS)]
    ability = ability or test.for_ability
    tables = [_replay_block(test, answers[rows], seed_of[rows], ability) for rows in blocks]
    return pd.concat(tables).set_axis(order).sort_index()


def _replay_block(test: SampledTest, answers: np.ndarray, seeds: np.ndarray, ability: bool) -> pd.DataFrame:
    """Draw for all the rows together, in batches between which a live test too renews its predictions."""
    design, running = test.design, np.arange(len(answers))
    sampler = Sampler(design, seeds.tolist(), ability=ability)

    def scores(start: int) -> np.ndarray:
        epoch = np.arange(start, sampler.n_drawn) // len(design.items)
        return answers[np.arange(len(answers))[:, None], sampler.draws.items[:, start:], epoch]

    sampler.learn(scores(0))  # the answers known beforehand
    tables, end = [], 0
    while len(running):
        checked, end = end, min(test.max_items, int(end * _CHECK_GROWTH) + 100)
        while (start := sampler.n_drawn) < end:
            sampler.draw(min(sampler.batch_size, end - start))
            sampler.learn(scores(start))
        at = np.array([n for n in range(checked + 1, end + 1) if test.looks_at(n - 1, n)])
        if len(at):
            stopped = _stopped(test, sampler.draws.first(end, running), scores(0)[running, :end], at, ability)
            tables.append(stopped.set_axis(running[stopped.index]))
            running = np.delete(running, stopped.index)
    table = pd.concat(tables).sort_index()
    asked = [items[:n] for items, n in zip(sampler.draws.items, table["n_items"], strict=True)]
    return table.assign(asked=pd.Series(asked, dtype=object))


def _stopped(
    test: SampledTest, draws: Draws, scores: np.ndarray, at: np.ndarray, ability: bool
) -> pd.DataFrame:
    """The results of the rows that stop after one of these numbers of steps, indexed by their positions."""
    estimates = Estimates(test.design, draws, scores, at, z=test.z)
    reasons = test.stop_reasons(estimates)
    rows = np.flatnonzero((reasons != "").any(axis=1))
    when = (reasons[rows] != "").argmax(axis=1)
    columns = {"n_items": np.broadcast_to(at, reasons.shape), "stop_reason": reasons, **estimates.columns()}
    if isinstance(test, GateTest):
        columns["verdict"] = test.verdicts(estimates)
    table = pd.DataFrame({name: values[rows, when] for name, values in columns.items()}, rows)
    if ability:  # It is slow, so it is estimated only where a test stopped.
        lengths, which = np.unique(at[when], return_inverse=True)
        limits = np.array(Estimates(test.design, draws, scores, lengths).ability)
        table[["theta", "theta_low", "theta_high"]] = limits[:, rows, which].T
    return table


def replay_models(
    test: SampledTest, responses: Responses, *, runs: int = 1, seed: int = 0, ability: bool = False
) -> pd.DataFrame:
    """`replay` of every model, `runs` times: a row per `model` and `run`, each with a `seed` of its own."""
    rows = pd.MultiIndex.from_product([responses.models, range(runs)], names=["model", "run"]).to_frame(False)
    rows["seed"] = [model_seed(seed, f"{model}/{run}") for model, run in rows.itertuples(index=False)]
    answers = responses.to_frame().reindex(index=rows["model"], columns=test.items).to_numpy(dtype=float)
    return rows.join(replay(test, answers, rows["seed"], ability=ability))


def plan(test: SampledTest) -> pd.DataFrame:
    """How many answers a new test is likely to need: one row of `items`, `items_low` and `items_high`.

    They are the median and the limits of the middle 95% over simulated models. No model is asked.
    """
    lengths = replay(test, _plausible_answers(test.design), range(_PLANNED_MODELS))["n_items"]
    quantiles = np.quantile(lengths, [0.5, 0.025, 0.975], method="nearest")
    return pd.DataFrame([quantiles], columns=["items", "items_low", "items_high"])


def _plausible_answers(design: Design) -> np.ndarray:
    """Answers of models like the bank's or the baseline, but more varied in strength and less predictable."""
    rng, shape = np.random.default_rng(0), (_PLANNED_MODELS, len(design.items))
    logits = rng.normal(0, 1.4, (_PLANNED_MODELS, 1))
    if design.regressions:
        offset, features = design.regressions[-1]
        logits = logits + (offset + rng.standard_normal((_PLANNED_MODELS, features.shape[1])) @ features.T)
    # What the predictions miss is partly an item's own, and the same in every epoch.
    logits = logits + rng.uniform(0, 2, (_PLANNED_MODELS, 1)) * rng.standard_normal(shape)
    return (rng.random((*shape, design.epochs)) < expit(logits)[:, :, None]).astype(float)
