"""The sampled test in one batch: a form drawn beforehand, for a job that cannot adapt."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from irtbench.bank.bank import Bank
from irtbench.errors import InputError, checked_count, name_some
from irtbench.parallel import row_blocks
from irtbench.responses import Responses, require_responses, text_labels
from irtbench.sampling.draws import Design, Sampler
from irtbench.sampling.estimator import Estimates


def random_form(bank: Bank | Iterable[str], n_items: int, *, seed: int = 0) -> pd.DataFrame:
    """Items in the order drawn, which must be kept, with the `probability` that each had at its `step`."""
    design = Design(bank)
    if checked_count(n_items, "The number of items", least=1) > len(design.items):
        raise InputError(f"The benchmark has {len(design.items):,} items, so a form cannot have {n_items:,}.")
    sampler = Sampler(design, [checked_count(seed, "seed", least=0)])
    items = design.items[sampler.draw(n_items)[0]]
    return pd.DataFrame(
        {"step": np.arange(1, n_items + 1), "probability": sampler.draws.probability[0]}, items
    )


def score_random_form(responses: Responses, form: pd.DataFrame, bank: Bank | Iterable[str]) -> pd.DataFrame:
    """Each model's `accuracy` on the whole benchmark, with `low`, `high`, `n_items` and `n_skipped`.

    The form fixed the probabilities, but each item is still predicted from the answers before it. Any bank
    of the same items will do, or their ids. An item without an answer is a skip, and widens the interval.
    """
    require_responses(responses)
    design = Design(bank)
    form = form.sort_values("step") if "step" in form else form
    items = text_labels(form.index, "item")
    positions = design.items.get_indexer(items)
    if (positions < 0).any():
        raise InputError(f"The form has items that the bank lacks: {name_some(items[positions < 0])}.")
    probability = form["probability"].to_numpy(dtype=float)
    if items.empty or not ((probability > 0) & (probability <= 1)).all():
        raise InputError("A random form needs items, each with a probability above 0 and at most 1.")
    answered = responses.select(items=items.intersection(responses.items))
    scores = answered.to_frame().reindex(columns=items).to_numpy(dtype=float)
    blocks = row_blocks(len(scores), len(design.items), cells=2**18)
    table = pd.concat(_score_block(design, positions, probability, scores[rows]) for rows in blocks)
    n_items = (~np.isnan(scores)).sum(axis=1)
    table = table.set_axis(responses.models).assign(n_items=n_items, n_skipped=len(items) - n_items)
    return table.assign(accuracy=table["accuracy"].where(n_items > 0))


def _score_block(
    design: Design, positions: np.ndarray, probability: np.ndarray, scores: np.ndarray
) -> pd.DataFrame:
    sampler = Sampler(design, [0] * len(scores))
    while (start := sampler.n_drawn) < len(positions):
        steps = slice(start, start + sampler.batch_size)
        sampler.take(*(np.tile(part[steps], (len(scores), 1)) for part in (positions, probability)))
        sampler.learn(scores[:, steps])
    columns = Estimates(design, sampler.draws, scores, np.array([len(positions)])).columns()
    return pd.DataFrame({name: values[:, 0] for name, values in columns.items()})
