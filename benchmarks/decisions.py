"""The gate, the race and the judge's correction beside other packages, on the same real answers.

These count items, so they need no idle machine. We use no bank, since the peers have none.
"""

import itertools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from irtbench import GateTest, Responses, race, score
from irtbench.comparison.gate import gate_verdict
from irtbench.comparison.intervals import difference_interval
from irtbench.sampling.estimator import looks
from irtbench.sampling.replay import replay
from study.workspace import CleanData

FOLDER = Path(__file__).parent
BENCHMARKS = ("swebench_verified", "gsm8k")
CLOSE = 0.05
GATE_WITHIN, BASELINES, CANDIDATES = 0.02, 40, 15
# evalsig's alpha, rho and fewest items.
GATE_SETTINGS = list(itertools.product((0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7), (1, 4, 10), (10, 30)))
RACE_WITHIN, FIELDS, FIELD_SIZE = 0.01, 100, 10
EXPLORATIONS, BATCH_SIZE = (0.25, 1, 4), 32
JUDGED_RUNS, LABELS = 2000, 100


def gate(peer_python, shrink):
    """An error is a verdict other than the full run's. evalsig gets the setting that is best in hindsight."""
    rows = []
    for name, reach in itertools.product(BENCHMARKS, (1, CLOSE)):
        answers, rng = real_answers(name), np.random.default_rng(0)
        ours, gaps = [], []
        for first in rng.choice(len(answers), BASELINES // shrink, replace=False):
            candidates = answers[rng.choice(rivals(answers, first, reach), CANDIDATES)]
            test = GateTest(pd.Series(answers[first]), within=GATE_WITHIN)
            ours.append(replay(test, candidates, rng.integers(2**31, size=CANDIDATES)))
            gaps.append(candidates - answers[first])
        ours, gaps = pd.concat(ours), np.vstack(gaps)
        truth = gate_verdict(*difference_interval(gaps)[1:], GATE_WITHIN)
        streams = rng.permuted(gaps, axis=1) + GATE_WITHIN
        stops = peer(peer_python, "evalsig", gaps=streams, looks=looks(test.design), settings=GATE_SETTINGS)
        used, side = stops.transpose(2, 0, 1)
        # A stream that runs out has seen the full run, and so has its verdict.
        errors = (np.select([side > 0, side < 0], ["pass", "fail"], truth) != truth).mean(axis=1)
        our_errors = (ours["verdict"] != truth).mean()
        rows.append(comparison(name, reach, ours["n_items"].mean(), our_errors, used.mean(axis=1), errors))
    return pd.DataFrame(rows)


def races(peer_python, shrink):
    """An error is a pick over a point behind. UCB-E has no rule to stop, so hindsight sets its budget."""
    rows = []
    for name, reach in itertools.product(BENCHMARKS, (1, CLOSE)):
        answers, rng = real_answers(name), np.random.default_rng(0)
        crowded = [row for row in range(len(answers)) if len(rivals(answers, row, reach)) >= FIELD_SIZE]
        centres = rng.choice(crowded, FIELDS // shrink)
        fields = answers[
            [rng.choice(rivals(answers, row, reach), FIELD_SIZE, replace=False) for row in centres]
        ]
        accuracy = fields.mean(axis=2)
        is_error = accuracy < accuracy.max(axis=1, keepdims=True) - RACE_WITHIN - 1e-9
        picks, used = np.transpose([our_race(field, seed) for seed, field in enumerate(fields)])
        our_errors = is_error[np.arange(len(fields)), picks].mean()
        theirs = peer(
            peer_python, "banditeval", fields=fields, explorations=EXPLORATIONS, batch_size=BATCH_SIZE
        )
        errors = np.take_along_axis(is_error[None], theirs, axis=2).mean(axis=1)
        budgets = np.broadcast_to(BATCH_SIZE * np.arange(errors.shape[1]), errors.shape)
        rows.append(comparison(name, reach, used.mean(), our_errors, budgets.ravel(), errors.ravel()))
    return pd.DataFrame(rows)


def judge(peer_python, shrink):
    """Each run is a real model's answers to items drawn with replacement, so its true accuracy is known."""
    rows = []
    for name in BENCHMARKS:
        answers, rng = real_answers(name), np.random.default_rng(0)
        ordered = answers[answers.mean(axis=1).argsort(kind="stable")]
        n_runs, size = JUDGED_RUNS // shrink, answers.shape[1]
        models = rng.integers(len(ordered) // 4, len(ordered) - 1, (n_runs, 1))
        items = rng.integers(size, size=(n_runs, size))
        scores, truth = ordered[models, items], ordered[models[:, 0]].mean(axis=1)
        labels = np.where(rng.random(scores.shape).argsort(axis=1) < LABELS, scores, np.nan)
        luck = rng.random(scores.shape)
        judges = {
            "simulated: passes 30% of wrong answers, fails 3% of right": luck < np.where(scores, 0.97, 0.3),
            "simulated: passes 5% of wrong answers": luck < np.where(scores, 1, 0.05),
            "the next best model's own scores": ordered[models + 1, items],
        }
        for kind, verdicts in judges.items():
            runs = [Responses(cells, range(n_runs), range(size)) for cells in (labels, verdicts)]
            limits = {
                "ours": score(runs[0], baseline=runs[1])[["accuracy_low", "accuracy_high"]].to_numpy(),
                "ppi-python": peer(peer_python, "ppi-python", labels=labels, verdicts=verdicts.astype(float)),
            }
            row = {"benchmark": name, "judge": kind}
            for package, (low, high) in ((key, pair.T) for key, pair in limits.items()):
                row[f"{package}: covers"] = f"{((low <= truth) & (truth <= high)).mean():.1%}"
                row[f"{package}: width, points"] = f"{100 * np.nanmean(high - low):.1f}"
            rows.append(row)
    return pd.DataFrame(rows)


def real_answers(name):
    return CleanData(FOLDER.parent / "data_clean").responses(name, include_sealed=True).values.astype(float)


def rivals(answers, row, reach):
    """The other models whose accuracy is within `reach` of this row's."""
    accuracy = answers.mean(axis=1)
    return np.setdiff1d(np.flatnonzero(np.abs(accuracy - accuracy[row]) <= reach), [row])


def our_race(field, seed):
    asks = {model: lambda item, row=row: row[int(item)] for model, row in enumerate(field)}
    result = race(asks, range(field.shape[1]), within=RACE_WITHIN, seed=seed)
    return int(result.best), result.n_items


def peer(python, package, **arrays):
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "source.npz"), Path(folder, "target.npy")
        np.savez(files[0], **arrays)
        # -P: this folder's modules must not shadow a package's imports.
        subprocess.run([python, "-P", FOLDER / "peer_runs.py", package, *files], check=True)
        return np.load(files[1])


def comparison(name, reach, our_items, our_errors, items, errors):
    """Our row beside the peer's cheapest setting that errs no more often, or else its surest."""
    best = np.where(errors <= max(our_errors, errors.min()), items, np.inf).argmin()
    return {
        "benchmark": name,
        "models": "any" if reach == 1 else f"within {100 * reach:.0f} points",
        "our answers": f"{our_items:,.0f}",
        "our errors": f"{our_errors:.1%}",
        "its answers": f"{items[best]:,.0f}",
        "its errors": f"{errors[best]:.1%}",
        "its answers over ours": f"{items[best] / our_items:.2f}",
    }
