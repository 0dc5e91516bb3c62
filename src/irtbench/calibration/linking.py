"""Putting separate calibrations on one scale, and ATLAS's partition-and-link route."""

from dataclasses import replace

import pandas as pd

from irtbench.ability.scoring import estimate_abilities, marginal_log_likelihood
from irtbench.bank.bank import Bank
from irtbench.errors import InputError
from irtbench.responses import Responses

BLOCK_SIZE = 100


def mean_sigma(source: pd.Series, target: pd.Series) -> tuple[float, float]:
    """A and B for which A * source + B has the mean and SD of `target`, over the labels they share."""
    source, target = source.dropna().align(target.dropna(), join="inner")
    if len(source) < 2 or not source.std() > 0:
        raise InputError("Linking needs at least two shared models or items, with different values.")
    slope = target.std() / source.std()
    return float(slope), float(target.mean() - slope * source.mean())


def rescale(items: pd.DataFrame, slope: float, shift: float) -> pd.DataFrame:
    """The same curves on the scale theta' = slope * theta + shift."""
    moved = items.assign(a=items["a"] / slope, b=slope * items["b"] + shift)
    if "se_a" in items:
        moved = moved.assign(se_a=items["se_a"] / abs(slope), se_b=items["se_b"] * abs(slope))
    return moved


def partition(responses: Responses) -> list[Responses]:
    """Blocks of at least 100 items. Items are dealt out in turn, so each block spans the benchmark."""
    count = max(1, len(responses.items) // BLOCK_SIZE)
    return [responses.select(items=responses.items[first::count]) for first in range(count)]


def block_links(blocks: list[Bank]) -> list[tuple[float, float]]:
    """Each block's A and B to the first block's scale, by mean-sigma on the common models."""
    return [mean_sigma(block.known("theta"), blocks[0].known("theta")) for block in blocks]


def link_blocks(blocks: list[Bank], responses: Responses) -> Bank:
    """One bank from blocks that were fitted to the same models."""
    linked = [rescale(block.items, *link) for block, link in zip(blocks, block_links(blocks), strict=True)]
    bank = Bank(items=pd.concat(linked), model=blocks[0].model, dispersion=blocks[0].dispersion)
    fit = {key: max(block.fit[key] for block in blocks) for key in ("iterations", "change", "nodes")}
    fit["converged"] = all(block.fit["converged"] for block in blocks)
    fit["priors"] = blocks[0].fit["priors"]
    fit["log_likelihood"] = float(marginal_log_likelihood(responses, bank).sum())
    return replace(
        bank, abilities=estimate_abilities(responses, bank, method="eap")[["theta", "se"]], fit=fit
    )
