"""The gate and the race, on simulated answers."""

import numpy as np
import pandas as pd
import pytest

import irtbench
from irtbench import GateTest, InputError, plots
from irtbench.comparison.gate import gate_verdict
from irtbench.comparison.intervals import difference_interval
from irtbench.sampling.race import Race
from irtbench.sampling.replay import replay

N = 400
ITEMS = [f"q{k}" for k in range(N)]


def models(shifts, seed=0):
    """A row of answers for each shift in logits, on items of varied difficulty."""
    logits = np.random.default_rng(0).normal(0, 2.5, N) + np.asarray(shifts)[:, None]
    return pd.DataFrame(
        np.random.default_rng(seed + 1).logistic(size=logits.shape) < logits, columns=ITEMS, dtype=float
    )


def asks(table):
    return {f"m{name}": row.to_dict().get for name, row in table.iterrows()}


def test_the_gate_gives_the_full_runs_verdict_and_stops_early_when_it_is_plain():
    baseline, candidates = models([0], seed=9).iloc[0], models(np.linspace(-2.5, 2.5, 150))
    runs = replay(GateTest(baseline), candidates.to_numpy(), range(150))
    gap, low, high = difference_interval(candidates - baseline)
    assert set(runs["verdict"]) == {"pass", "fail", "undecided"}
    assert (runs["verdict"] == gate_verdict(low, high, 0.02)).mean() > 0.97
    assert runs["n_items"][np.abs(gap) > 0.2].mean() < 0.15 * N


@pytest.mark.parametrize("graded", [False, True])
def test_a_candidate_at_the_margin_seldom_passes(graded):
    rng = np.random.default_rng(0)
    baseline = np.full(N, 0.8) if graded else (np.arange(N) < 300).astype(float)
    if graded:  # slight jitter, and a rare fall to zero
        candidates = (baseline + rng.normal(0, 0.01, (300, N))) * (rng.random((300, N)) > 0.025)
    else:
        candidates = np.abs(baseline - (rng.random((300, N)) < np.where(baseline, 0.08, 0.16)))
    runs = replay(GateTest(pd.Series(baseline, ITEMS)), candidates, range(300))
    assert (runs["verdict"] == "pass").mean() < 0.045


def test_a_live_gate_is_its_replay_and_honours_direction(world):
    baseline, worse = (row for _, row in models([0, -1.5]).iterrows())
    gate = GateTest(baseline, bank=world[0], seed=4).run(worse.get)
    run = replay(GateTest(baseline, bank=world[0]), worse[gate.items].to_numpy()[None], [4]).iloc[0]
    assert (gate.verdict, gate.passed, gate.n_items) == ("fail", False, run["n_items"])
    assert gate.difference_interval[1] < -0.02
    assert GateTest(baseline, higher_is_better=False).run(worse.get).passed


def test_the_gate_honours_weights():
    baseline = pd.Series(np.arange(N) % 2, ITEMS, dtype=float)
    candidate = baseline.mask(np.arange(N) < 300, 1).mask(np.arange(N) >= 300, 0)
    weights = pd.Series(np.where(np.arange(N) < 300, 1, 20), ITEMS)
    verdicts = [GateTest(baseline, weights=one).run(candidate.get).verdict for one in (None, weights)]
    assert verdicts == ["pass", "fail"]


def test_what_is_not_shown_does_not_pass():
    baseline, better, worse = (row for _, row in models([0, 1.5, -1.5]).iterrows())
    assert GateTest(baseline).run(better.get).passed
    assert not GateTest(baseline).run(lambda item: worse[item] or None).passed  # every wrong answer crashes
    assert GateTest(baseline.mask(np.arange(N) >= 120)).run(better.get).verdict == "undecided"
    assert GateTest(baseline.mask(np.arange(N) < 4)).run(better.get).passed
    assert GateTest(baseline, max_items=10).run(baseline.get).verdict == "undecided"
    assert not GateTest(baseline).passed


def test_a_race_finds_the_best_from_a_part_of_the_runs():
    right, shares = [], []
    for seed in range(12):
        field = models(np.linspace(-2, 1, 6), seed)
        race = irtbench.race(asks(field), ITEMS, seed=seed)
        right.append(field.mean(axis=1).max() - field.loc[int(race.best[1:])].mean() <= 0.01)
        shares.append(race.n_items / field.size)
        assert (
            race.decided and race.table["n_items"].sum() == race.n_items and race.table.index[0] == race.best
        )
    assert np.mean(right) > 0.9 and np.median(shares) < 0.35


def test_a_race_does_not_depend_on_the_order_of_models_or_of_answers(world):
    field = asks(models([0, 0.5, 1]))
    one = irtbench.race(field, ITEMS, bank=world[0])
    other = Race(reversed(field), ITEMS[::-1], bank=world[0], **one.settings)
    while not other.done:
        for model, item in reversed(other.next_items(5)):
            other.record((model, item), field[model](item))
    pd.testing.assert_frame_equal(one.trace, other.trace)


def test_a_race_honours_direction_and_weights():
    field = models([-2, 0, 2])
    assert irtbench.race(asks(field), ITEMS, higher_is_better=False).best == "m0"
    field.iloc[0, :20], field.iloc[1:, :20] = 1, 0
    weights = pd.Series(np.where(np.arange(N) < 20, 100, 1), ITEMS)
    assert irtbench.race(asks(field), ITEMS, weights=weights).best == "m0"


def test_crashes_do_not_win_a_race():
    field = models([-1, 1])
    race = irtbench.race(
        {"crashes": lambda item: field.loc[0, item] or None, "sound": field.loc[1].get}, ITEMS, max_items=80
    )
    assert race.best == "sound" and not race.decided


def test_a_race_takes_a_retried_item_after_it_has_ended():
    race = irtbench.race({"a": lambda item: None if item == "0" else 1, "b": lambda _: 1}, range(8))
    assert race.stop_reason == "skipped items leave it open" or race.best == "b"
    race.reopen(("a", "0"), outage=True)
    race.record(("a", "0"), 1)
    assert race.decided and race.table["accuracy"].tolist() == [1, 1] and len(race.trace) == 2


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (lambda: GateTest([1, 0]), "Series of scores"),
        (lambda: GateTest(pd.Series({"a": 1}), within=2), "0.03 for 3 points"),
        (lambda: irtbench.race({"a": float}, ITEMS), "two models"),
        (lambda: irtbench.race([float, float], ITEMS), "dict"),
        (lambda: irtbench.race({"a": float, "b": float}), "list of item ids"),
    ],
)
def test_bad_settings_name_their_cause(start, message):
    with pytest.raises(InputError, match=message):
        start()


def test_a_gate_and_a_race_are_drawn():
    field = models([0, 2])
    gate = plots.trace(GateTest(field.loc[0]).run(field.loc[1].get)).axes[0]
    assert "baseline" in gate.get_ylabel() and "allowed" in gate.get_legend_handles_labels()[1]
    race = plots.trace(irtbench.race(asks(field), ITEMS)).axes[0]
    assert [name.strip() for name in race.get_legend_handles_labels()[1]] == ["m0", "m1"]
