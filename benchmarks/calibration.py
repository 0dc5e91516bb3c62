"""Calibration beside two other packages, and as the matrix grows."""

import os
import signal
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax, logsumexp

from irtbench import calibrate
from irtbench.calibration.filters import exclusion_reasons, item_statistics
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from study.workspace import CleanData

FOLDER = Path(__file__).parent
WORKLOADS = ("arc", "gsm8k", "truthfulqa", "mmlu_pro_math", "swebench_verified", "simulated")
PEERS = ("mirt", "theta-irt")
ROUNDS = 7
QUICK_SECONDS = 10  # a slower fit is run once
GRACE_SECONDS = 10  # theta-irt is stopped this long after mirt's time, and no sooner than twice this
MOST_ITERATIONS_TO_PASS = 30
USUAL_SIZE = (2000, 1300)
FACTORS = (1, 2, 5, 10)
NODES = np.linspace(-6, 6, 1201)


def log_joint(matrix, run):
    """Likelihood times prior, by model and node. It shares no code with any of the packages."""
    a, b, c = (np.asarray(run[name]) for name in "abc")
    chance = np.clip(c + (1 - c) * expit(a * (NODES[:, None] - b)), 1e-15, 1 - 1e-15)
    terms = matrix @ np.log(chance / (1 - chance)).T + np.log1p(-chance).sum(axis=1)
    return terms + log_softmax(-(NODES**2) / 2)


def log_likelihood(matrix, run):
    return logsumexp(log_joint(matrix, run), axis=1).sum()


def fit(matrix, package="irtbench", *options, python=sys.executable):
    """The parameters, time and memory of a fit, by default on every core. None if its patience ran out."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "matrix.npy"), Path(folder, "fit.npz")
        np.save(files[0], matrix.astype(np.int8))
        # -P: this folder's modules must not shadow a package's imports.
        command = [python, "-P", FOLDER / "fit_once.py", package, *files, *options]
        ended = subprocess.run(command, env=environment, check=False)
        if ended.returncode == -signal.SIGALRM:
            return None
        ended.check_returncode()
        with np.load(files[1]) as saved:
            return dict(saved)


def in_turn(fits, rounds=ROUNDS):
    """Each fit's median run, by name. They alternate, since a shared machine's speed drifts."""
    runs = {name: [] for name in fits}
    for _ in range(rounds):
        for name, done in runs.items():
            if not done or done[0]["seconds"] < QUICK_SECONDS:
                done.append(fits[name]())
    return {name: sorted(done, key=itemgetter("seconds"))[len(done) // 2] for name, done in runs.items()}


def median_fit(*arguments):
    return in_turn({"only": partial(fit, *arguments)}, rounds=3)["only"]


def simulated(n_models, n_items):
    bank, theta = random_bank(n_items), random_abilities(n_models)
    return simulate_responses(bank, theta), bank, theta


def workload(name):
    """The simulated matrix, or a real one after ATLAS's filters."""
    if name == "simulated":
        return simulated(3500, 5600)[0]
    responses = CleanData(FOLDER.parent / "data_clean").responses(name)
    excluded = exclusion_reasons(item_statistics(responses)).index
    return responses.select(items=responses.items.difference(excluded))


def seconds_to_pass(responses, target):
    """The time of our whole fit, cut short at the first iteration that passes this log-likelihood."""
    for iterations in range(2, MOST_ITERATIONS_TO_PASS):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*did not converge")
            bank = calibrate(responses, "3pl", filter_items=False, max_iterations=iterations)
        if log_likelihood(responses.values, bank.items) > target:
            return f"{median_fit(responses.values, 'irtbench', f'--iterations={iterations}')['seconds']:.2f}"
        if bank.fit["converged"]:
            break
    return "never"


def against_peers(peer_python, shrink):
    rows = []
    for name in WORKLOADS if shrink == 1 else ["swebench_verified"]:
        print(f"Beside the peers: {name}", file=sys.stderr)
        responses = workload(name)
        matrix = responses.values
        runs = in_turn(
            {
                "irtbench": partial(fit, matrix),
                "mirt": partial(fit, matrix, "mirt", python=peer_python),
            }
        )
        patience = max(runs["mirt"]["seconds"], GRACE_SECONDS) + GRACE_SECONDS
        runs["theta-irt"] = fit(matrix, "theta-irt", f"--patience={patience}", python=peer_python)
        ours = runs["irtbench"]["seconds"]
        for package, run in runs.items():
            row = {"workload": f"{name}, {matrix.shape[0]:,} x {matrix.shape[1]:,}", "package": package}
            if run is None:
                rows.append(
                    row
                    | {"seconds": f"stopped at {patience:.0f}", "times ours": f"over {patience // ours:.0f}"}
                )
                continue
            reached = log_likelihood(matrix, run)
            row |= {
                "seconds": f"{run['seconds']:.2f}",
                "times ours": f"{run['seconds'] / ours:.1f}",
                "peak MB": f"{run['megabytes']:,.0f}",
                "log-likelihood": f"{reached:,.0f}",
                "says converged": "yes" if run["converged"] else "no",
                "our seconds to pass it": seconds_to_pass(responses, reached) if package in PEERS else "",
            }
            rows.append(row)
    return pd.DataFrame(rows).fillna("")


def scaling(shrink):
    """A simulated 3PL with up to ten times the usual models, or items, and how well it is recovered."""
    models, items = (size // shrink for size in USUAL_SIZE)
    sizes = [(models * factor, items) for factor in FACTORS] + [
        (models, items * factor) for factor in FACTORS[1:]
    ]
    rows = []
    for size in sizes:
        print(f"Scaling: {size}", file=sys.stderr)
        responses, bank, theta = simulated(*size)
        run = median_fit(responses.values)
        estimates = NODES[log_joint(responses.values, run).argmax(axis=1)]
        rows.append(
            {
                "models": f"{size[0]:,}",
                "items": f"{size[1]:,}",
                "seconds": f"{run['seconds']:.2f}",
                "seconds per million cells": f"{1e6 * run['seconds'] / np.prod(size):.3f}",
                "peak MB": f"{run['megabytes']:,.0f}",
                "median slope ratio": f"{np.median(run['a'] / bank.items['a']):.3f}",
                "ability correlation": f"{np.corrcoef(estimates, theta[responses.models])[0, 1]:.4f}",
            }
        )
    return pd.DataFrame(rows)
