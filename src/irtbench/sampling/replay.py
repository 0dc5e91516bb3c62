"""Sampled tests, run on answers that are already known: for studies, and to plan a test's length."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from irtbench.bank.bank import Bank
from irtbench.parallel import one_thread, row_blocks
from irtbench.resampling import model_seed
from irtbench.responses import Responses
from irtbench.sampling.draws import Design, Sampler
from irtbench.sampling.estimator import Evidence
from irtbench.sampling.gate import GateTest
from irtbench.sampling.sampled_test import AccuracyTest, SampledTest

_BLOCK_CELLS = 100_000  # enough tests at once that Python's own time is small
_CHECK_GROWTH = 1.5  # whether a block has ended is checked when it has grown by this factor
_PLANNED_MODELS = 200


def replay(
    responses: Responses,
    bank: Bank | Iterable[str],
    *,
    lengths: Iterable[int] = (),
    margins: Iterable[float] = (),
    ses: Iterable[float] = (),
    draw_for: str = "accuracy",
    ability: bool = False,
    runs: int = 1,
    seed: int = 0,
    costs: pd.DataFrame | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Test every model `runs` times, as `AccuracyTest` would, and stop at each length, margin and `se`.

    There is a row per rule (`length`, `margin` or `target_se`), `model` and `run`, with that run's `seed`
    and the columns of `replay_tests`. An item that a model has not answered is skipped.

    Args:
        draw_for: "accuracy" or "ability", for the `lengths`.
        ability: add the ability to tests that draw for accuracy, which takes several times as long.
        costs: of each answer, by model and item.
        settings: those of `AccuracyTest`, such as `weights` and `baseline`.
    """
    at_length: dict[str, Any] = {"se": 0} if draw_for == "ability" else {"margin": None}
    rules: list[tuple[dict, dict]] = [({"length": n}, {"max_items": n, **at_length}) for n in lengths]
    rules += [({"margin": margin}, {"margin": margin}) for margin in margins]
    rules += [({"target_se": se}, {"se": se}) for se in ses]
    bank = bank if isinstance(bank, Bank) else list(bank)
    tests = [AccuracyTest(bank, **rule, **settings) for _, rule in rules]
    rows = pd.MultiIndex.from_product([responses.models, range(runs)], names=["model", "run"]).to_frame(False)
    rows["seed"] = [model_seed(seed, f"{model}/{run}") for model, run in rows.itertuples(index=False)]

    def by_row(table: pd.DataFrame) -> np.ndarray:
        return table.reindex(index=rows["model"], columns=tests[0].items).to_numpy(dtype=float)

    answers, prices = by_row(responses.to_frame()), None if costs is None else by_row(costs)
    tables: dict[int, pd.DataFrame] = {}
    for aim in sorted({test.design.draw_for for test in tests}):
        alike = {number: test for number, test in enumerate(tests) if test.design.draw_for == aim}
        found = replay_tests(list(alike.values()), answers, rows["seed"], ability or aim == "ability", prices)
        tables.update(zip(alike, found, strict=True))
    unset = dict.fromkeys(("length", "margin", "target_se"), np.nan)
    labelled = [rows.assign(**unset | label).join(tables[number]) for number, (label, _) in enumerate(rules)]
    return pd.concat(labelled, ignore_index=True)


@one_thread()
def replay_tests(
    tests: Sequence[SampledTest],
    answers: np.ndarray,
    seeds: Iterable[int],
    ability: bool = False,
    costs: np.ndarray | None = None,
) -> list[pd.DataFrame]:
    """How each of some new tests of one design would end on each row of answers, under that row's seed.

    `answers` has shape (rows, items), or (rows, items, epochs). The columns are `n_items`, `stop_reason`,
    `accuracy`, `low` and `high`. Where they apply, there are also `theta` and `difference`, each with `_low`
    and `_high`, a gate's `verdict`, and the sum of the `costs`, which are laid out like the answers.
    """
    design = tests[0].design if ability else replace(tests[0].design, equation=None)
    answers = np.atleast_3d(answers)
    # A block runs until its longest test ends, and models of like accuracy need about as many items.
    order = np.nansum(answers, axis=(1, 2)).argsort(kind="stable")
    seeds = np.array(list(seeds))
    parts = []
    for block in row_blocks(len(answers), design.size, cells=_BLOCK_CELLS):
        rows = order[block]
        prices = None if costs is None else np.atleast_3d(costs)[rows]
        parts.append(
            [table.set_axis(rows) for table in _run(design, tests, answers[rows], seeds[rows], prices)]
        )
    return [pd.concat(tables).sort_index() for tables in zip(*parts, strict=True)]


def _run(
    design: Design,
    tests: Sequence[SampledTest],
    answers: np.ndarray,
    seeds: np.ndarray,
    costs: np.ndarray | None,
) -> list[pd.DataFrame]:
    """Draw until every row has stopped under every test's rule."""
    sampler = Sampler(design, seeds.tolist())
    rows = np.arange(len(answers))[:, None]

    def drawn(table: np.ndarray, start: int = 0) -> np.ndarray:
        epoch = np.arange(start, sampler.n_drawn) // len(design.items)
        return table[rows, sampler.draws.items[:, start:], epoch]

    ended: list[list[pd.DataFrame]] = [[] for _ in tests]
    running = np.ones((len(tests), len(answers)), dtype=bool)
    while running.any():
        checked = sampler.n_drawn
        longest = max(test.max_items for test, some in zip(tests, running, strict=True) if some.any())
        target = min(longest, int(checked * _CHECK_GROWTH) + 100)
        while (start := sampler.n_drawn) < target:
            sampler.draw(
                min(sampler.batch_size, target - start)
            )  # a live test renews its predictions then too
            sampler.learn(drawn(answers, start))
        for test, is_running, tables in zip(tests, running, ended, strict=True):
            end = min(target, test.max_items)
            at = [n for n in range(checked + 1, end + 1) if test.looks_at(n - 1, n) or n == test.max_items]
            if at and len(some := np.flatnonzero(is_running)):
                evidence = Evidence(design, sampler.draws.first(end, some), drawn(answers)[some, :end])
                table = _stopped(test, evidence, np.array(at))
                table.index = some[table.index]
                if costs is not None:
                    table["cost"] = drawn(costs).cumsum(axis=1)[table.index, table["n_items"] - 1]
                is_running[table.index] = False
                tables.append(table)
    return [pd.concat(tables).sort_index() for tables in ended]


def _stopped(test: SampledTest, evidence: Evidence, at: np.ndarray) -> pd.DataFrame:
    """The results of the rows that stop after one of these numbers of steps, indexed by their positions."""
    stops = test.stops(evidence, at)
    holds = np.array([np.broadcast_to(one, (len(evidence.likely.scores), len(at))) for one in stops.values()])
    rows = np.flatnonzero(holds.any(axis=(0, 2)))
    when = holds.any(axis=0).argmax(axis=1)[rows]
    reasons = np.array(list(stops))[holds[:, rows, when].argmax(axis=0)]
    table = pd.DataFrame({"n_items": at[when], "stop_reason": reasons}, rows)
    last = rows, at[when] - 1
    table[["accuracy", "low", "high"]] = np.transpose([part[last] for part in evidence.accuracy[0]])
    if evidence.design.equation is not None:
        lengths, which = np.unique(at[when], return_inverse=True)
        ability = evidence.ability(lengths)[0]
        table[["theta", "theta_low", "theta_high"]] = np.transpose([part[rows, which] for part in ability])
    if evidence.design.baseline is not None:
        difference = np.transpose([part[last] for part in evidence.difference(test.z)])
        table[["difference", "difference_low", "difference_high"]] = difference
    if isinstance(test, GateTest):
        verdicts = test.verdicts(evidence)[last]
        table["verdict"] = np.where(verdicts == "", "undecided", verdicts)
    return table


def plan(test: AccuracyTest | GateTest) -> pd.DataFrame:
    """How many answers a new test is likely to need: one row of `items`, `items_low` and `items_high`.

    They are the median and the limits of the middle 95% over simulated models. No model is asked.
    """
    answers = _plausible_answers(test.design, np.random.default_rng(0))
    for_ability = test.settings.get("se") is not None
    lengths = replay_tests([test], answers, range(len(answers)), for_ability)[0]["n_items"]
    middle, low, high = np.quantile(lengths, [0.5, 0.025, 0.975], method="nearest")
    return pd.DataFrame({"items": [middle], "items_low": [low], "items_high": [high]})


def _plausible_answers(design: Design, rng: np.random.Generator) -> np.ndarray:
    """Answers of models like the bank's or the baseline, but more varied in strength and less predictable."""
    shape = _PLANNED_MODELS, len(design.items)
    logits = rng.normal(0, 1.4, (shape[0], 1)) + np.zeros(shape)
    if design.regressions:
        regression = design.regressions[-1]
        logits += (
            regression.offset
            + rng.standard_normal((shape[0], regression.design.shape[1])) @ regression.design.T
        )
    # What the predictions miss is partly an item's own, and the same in every epoch.
    logits += rng.uniform(0, 2, (shape[0], 1)) * rng.standard_normal(shape)
    return (rng.random((*shape, design.epochs)) < expit(logits)[:, :, None]).astype(float)
