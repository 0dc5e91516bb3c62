"""Items that models solve with something withheld: the question, the image or the context."""

from string import ascii_uppercase

import numpy as np
import pandas as pd
import scipy

from irtbench.errors import InputError, name_some
from irtbench.resampling import t_margin
from irtbench.responses import Responses, require_responses

LEVEL = 0.05
_MOST_EXACT_MODELS = 200


def blind_items(
    withheld: Responses, *, n_options: int | None = None, control: Responses | None = None
) -> pd.DataFrame:
    """Test each item for being solved above chance in a run with something withheld.

    A model's chance on an item is how often it gives that item's key as its answer to the other items with
    as many options, k: (times + 1) / (others + k). So a liking for one position is not taken for skill.
    Where answers were not logged it is 1 / k. The number of models that solve the item is compared with the
    Poisson-binomial distribution of these chances.

    Models that share a habit, such as choosing the longest option, pass together wherever it happens to
    point at the key. `lucky` allows for that: it is the share of the item's options that would pass if they
    were the key, so its sum is the number of items that pass if the options give nothing away.

    Args:
        withheld: the run without the question, best with its chosen `answers` and its `questions`.
        n_options: the number of options, for items whose options were not logged. Without it, the number of
            different answers in the run stands in.
        control: the same models and items with no information at all, such as neither image nor question.
            A model's chance is then its accuracy there, and `lucky` is whether the item passes there too.

    Returns:
        By item: `n` models, their `accuracy` and `chance`; `p`, and Benjamini and Hochberg's `q`; `blind`,
        whether p is at most 0.05; and `lucky`, which is 0.05 where the options were not logged.
    """
    require_responses(withheld)
    answered = withheld.values >= 0
    if control is None:
        options = _option_counts(withheld, n_options)
        chance, lucky = _chances(withheld, _keys(withheld), options), _lucky_shares(withheld, options)
    elif control.models.equals(withheld.models) and control.items.equals(withheld.items):
        if (silent := control.accuracy().isna()).any():
            raise InputError(f"The control run has no answers of {name_some(control.models[silent])}.")
        chance = np.nanmean(control.values, axis=1, dtype=float, keepdims=True)
        in_control = _upper_tail(np.nansum(control.values, axis=0), chance * (control.values >= 0))
        lucky = (in_control <= LEVEL).astype(float)
    else:
        raise InputError("The control run needs the same models and items as the withheld run.")
    p = _upper_tail(np.nansum(withheld.values, axis=0), chance * answered)
    n = answered.sum(axis=0)
    table = {
        "n": n,
        "accuracy": withheld.item_accuracy(),
        "chance": (chance * answered).sum(axis=0) / np.where(n > 0, n, np.nan),
        "p": p,
        "q": scipy.stats.false_discovery_control(p),
        "blind": p <= LEVEL,
        "lucky": lucky * (n > 0),
    }
    return pd.DataFrame(table, index=withheld.items)


def excess_over_chance(items: pd.DataFrame) -> pd.Series:
    """From `blind_items`: accuracy less chance as `estimate`, with a 95% interval, `low` to `high`.

    The items are the sample, so it holds however alike the models are.
    """
    excess = (items["accuracy"] - items["chance"]).dropna()
    margin = t_margin(excess.sem(), len(excess))
    return pd.Series({"estimate": 0, "low": -margin, "high": margin}) + excess.mean()


def listed_options(responses: Responses) -> list[tuple[str, ...]]:
    """Each item's options, or none where they were not logged."""
    listed = [None] * len(responses.items) if responses.questions is None else responses.questions["options"]
    return [tuple(options) if isinstance(options, tuple | list) else () for options in listed]


def _option_counts(run: Responses, n_options: int | None) -> np.ndarray:
    """By item: its logged options, or else `n_options`, or else the run's different answers."""
    if n_options is not None and n_options < 2:
        raise InputError(f"An item has at least 2 options, not {n_options}.")
    if n_options is None and run.answers is not None:
        n_options = max(2, pd.Series(run.answers.ravel()).nunique())
    counts = [len(options) or n_options for options in listed_options(run)]
    if None in counts:
        raise InputError(
            "Chance cannot be worked out, as the withheld run logs neither options nor answers. "
            "Give the number of options: --options N, or `n_options` in Python."
        )
    return np.array(counts)


def _keys(run: Responses) -> np.ndarray:
    """The logged key, or else an answer that was marked right."""
    keys = pd.Series(None, run.items, dtype=object)
    if run.answers is not None:
        right = (run.values == 1) & pd.notna(run.answers)
        keys[:] = np.where(right.any(axis=0), run.answers[right.argmax(axis=0), np.arange(len(keys))], None)
    if run.questions is not None:
        keys = run.questions["key"].astype(object).fillna(keys)
    return keys.to_numpy()


def _chances(run: Responses, keys: np.ndarray, options: np.ndarray) -> np.ndarray:
    """Each model's chance of giving each item's key, from its answers to the other items."""
    chance = np.tile(1 / options, (len(run.models), 1))
    if run.answers is None:
        return chance
    alike = pd.DataFrame({"options": options, "key": keys}).groupby(["options", "key"]).indices
    for (k, key), columns in alike.items():
        peers = run.answers[:, options == k]
        own = run.answers[:, columns]
        times = (peers == key).sum(axis=1, keepdims=True) - (own == key)
        others = pd.notna(peers).sum(axis=1, keepdims=True) - pd.notna(own)
        chance[:, columns] = (times + 1) / (others + k)
    return chance


def _upper_tail(successes: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """P(at least this many successes) for each column of independent chances. Part scores round down."""
    successes = np.floor(successes + 1e-6).astype(int)
    if len(chances) > _MOST_EXACT_MODELS:
        # Unequal chances only thin the upper tail (Hoeffding, 1956), so the binomial errs high.
        return scipy.stats.binom.sf(successes - 1, len(chances), chances.mean(axis=0))
    # Counted by the failures, since SciPy's `sf` rounds a small upper tail to 0.
    return scipy.stats.poisson_binom.cdf(len(chances) - successes, 1 - chances.T)


def _lucky_shares(run: Responses, options: np.ndarray) -> np.ndarray:
    """By item, the share of its options that would pass the test if they were the key."""
    letters = list(ascii_uppercase[: options.max()])
    if run.answers is None or not pd.Series(run.answers.ravel()).dropna().isin(letters).all():
        return np.full(len(options), LEVEL)
    passing = np.zeros(len(options))
    for position, letter in enumerate(letters):
        chance = _chances(run, np.full(len(options), letter), options) * (run.values >= 0)
        p = _upper_tail((run.answers == letter).sum(axis=0), chance)
        passing += (p <= LEVEL) & (position < options)
    return passing / options
