"""A fixed short form, chosen from a bank alone."""

import numpy as np
from scipy.special import ndtri

from irtbench.bank.bank import Bank
from irtbench.errors import InputError

_LEVELS = (np.arange(60) + 0.5) / 60


def short_form(bank: Bank, n_items: int) -> list[str]:
    """Item ids, most useful first, so that a shorter form is the start of a longer one.

    Each item is the one that most lowers the mean standard error over the bank's models (over N(0, 1) if it
    lists none).
    """
    if not 1 <= n_items <= len(bank):
        raise InputError(f"The bank has {len(bank):,} items, so a form cannot have {n_items:,}.")
    information = _information(bank)
    precision = np.ones(len(_LEVELS))
    chosen = []
    is_open = np.ones(len(bank), dtype=bool)
    for _ in range(n_items):
        summed_errors = (1 / np.sqrt(precision + information)).sum(axis=1)
        item = np.where(is_open, summed_errors, np.inf).argmin()
        chosen.append(item)
        is_open[item] = False
        precision += information[item]
    return list(bank.items.index[chosen])


def usefulness(bank: Bank) -> np.ndarray:
    """How near each item comes to being the most informative for some of the bank's models: 0 to 1."""
    information = _information(bank)
    return (information / information.max(axis=0).clip(min=1e-300)).max(axis=1)


def _information(bank: Bank) -> np.ndarray:
    """A row for each item, and a column for each quantile of the bank's models."""
    known = bank.known("theta")
    return bank.information(np.quantile(known, _LEVELS) if len(known) else ndtri(_LEVELS)).T
