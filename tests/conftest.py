import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from scipy.special import expit

from irtbench import Responses
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from irtbench.tool.cli.app import run

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def _folder_or_skip(variable, what):
    folder = Path(os.environ.get(variable) or ROOT.parent / "shared" / what)
    if not folder.is_dir():
        pytest.skip(f"needs third-party files that are not distributed here: set {variable} to their folder")
    return folder


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def mirror():
    return _folder_or_skip("IRTBENCH_MIRROR", "mirror")


@pytest.fixture(scope="session")
def samples():
    return _folder_or_skip("IRTBENCH_SAMPLES", "samples")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def irtbench(tmp_path, monkeypatch, capfd):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            run([str(argument) for argument in arguments])
        return Outcome(ended.value.code, *capfd.readouterr())

    return call


# Simulated answers that the tests of several folders use.


@pytest.fixture
def labelled():
    """Responses from an array, with models m0, m1, ... and items q0, q1, ..."""

    def build(values, trials=1, **details):
        values = np.asarray(values, dtype=float)
        items = [f"q{j}" for j in range(values.shape[1])]
        models = [f"m{i}" for i in range(len(values))]
        for name in {"domains", "weights", "clusters", "fingerprints"} & set(details):
            if details[name] is not None:
                details[name] = dict(zip(items, details[name], strict=True))
        return Responses(values, models, items, trials=trials, **details)

    return build


@pytest.fixture(scope="session")
def draw():
    """Sound 3PL answers, as a table that a test may plant faults in."""

    def table(n_models, n_items, seed=0, *, spread=1, missing=0.0):
        bank, theta = random_bank(n_items, seed=seed), spread * random_abilities(n_models, seed=seed)
        return simulate_responses(bank, theta, seed=seed, missing=missing).to_frame()

    return table


@pytest.fixture(scope="session")
def choose():
    """Four-option answers with their questions. The first `wrong_keys` items are easy, with A keyed as B."""

    def responses(n_models, n_items, *, wrong_keys=0, text="Question {}?"):
        rng, letters = np.random.default_rng(0), np.array(list("ABCD"))
        truth = rng.integers(4, size=n_items)
        known = np.linspace(-1, 1, n_models)[:, None] + rng.logistic(size=(n_models, n_items))
        known = known > rng.normal(-1, 1, n_items)
        truth[:wrong_keys], known[:, :wrong_keys] = 0, True
        answers = letters[np.where(known, truth, rng.integers(4, size=known.shape))]
        key = letters[truth + (np.arange(n_items) < wrong_keys)]
        items = [f"q{number}" for number in range(n_items)]
        asked = {"text": map(text.format, items), "options": [("w", "x", "y", "z")] * n_items, "key": key}
        questions = pd.DataFrame({name: list(column) for name, column in asked.items()}, items)
        models = [f"m{number}" for number in range(n_models)]
        return Responses(answers == key, models, items, answers=answers, questions=questions)

    return responses


@pytest.fixture(scope="session")
def two_groups():
    """Draws Rasch answers of groups `r` and `f`, in which the first items have the given deltas."""

    def draw(n_models=600, n_items=40, *, deltas=(), impact=0.0, missing=0.0, seed=0):
        rng = np.random.default_rng(seed)
        focal = np.arange(n_models) % 2
        effects = np.pad(np.array(deltas, dtype=float), (0, n_items - len(deltas))) / 2.35
        logits = (rng.normal(size=n_models) + impact * focal)[:, None] - rng.normal(0, 0.7, n_items)
        right = rng.random(logits.shape) < expit(logits + np.outer(focal, effects))
        responses = Responses(
            np.where(rng.random(right.shape) < missing, np.nan, right),
            [f"m{k}" for k in range(n_models)],
            [f"q{k}" for k in range(n_items)],
        )
        return responses, pd.Series(np.array(["r", "f"])[focal], responses.models, name="group")

    return draw


@pytest.fixture(scope="session")
def planted():
    """Two well separated regimes: the four domains with DIF, and two of those without."""
    from study.dif.nulls import plant  # only these tests need the study's libraries

    truth = plant("strong", n_models=1200, items_per_domain=200, seed=1)
    return replace(truth, responses=truth.responses.select(items=truth.responses.items[:1200]))


@pytest.fixture(scope="session")
def subtasks():
    """Planted parameters of ten subtasks."""
    columns = {
        "a": np.linspace(0.4, 1.3, 10),
        "b": np.random.default_rng(1).permutation(np.linspace(-1.2, 1.2, 10)),
        "c": 0.0,
        "precision": np.linspace(90, 30, 10),
    }
    return pd.DataFrame(columns, index=[f"task{k}" for k in range(10)])


@pytest.fixture(scope="session")
def theta():
    values = np.random.default_rng(2).normal(size=600)
    return pd.Series((values - values.mean()) / values.std(), index=[f"m{k:03}" for k in range(600)])
