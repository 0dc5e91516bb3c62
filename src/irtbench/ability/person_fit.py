"""Does a model's pattern of answers look like that of any model of its ability?"""

import numpy as np
import pandas as pd

from irtbench.ability.scoring import estimate_abilities, shared_items
from irtbench.answers import Answers
from irtbench.bank.bank import PARAMETERS_PER_ITEM, Bank
from irtbench.bank.dispersion import cell_weights
from irtbench.errors import InputError, name_some
from irtbench.parallel import row_blocks
from irtbench.responses import Responses


def person_fit(responses: Responses, bank: Bank, abilities: pd.DataFrame | None = None) -> pd.DataFrame:
    """Snijders' (2001) lz* as column `lz`, by model: near N(0, 1) if the bank holds, and negative for misfit.

    With w = logit P, r = P' / (P Q) and k = sum(P' w) / sum(P' r) over the answered items,

        lz* = sum((x - P) (w - k r)) / sqrt(sum(P Q (w - k r)^2)).

    Snijders writes the numerator as sum((x - P) w) + k r0, where r0 + sum((x - P) r) = 0 defines the
    estimator. The two agree at that root, and this form also serves the EAP and the ends of the scale.
    It is NaN for a model whose answers leave nothing to test, as with fewer than two items.
    For mean scores, P Q is divided by the cell's weight, and its terms of the sums are multiplied by it.

    Args:
        abilities: from `estimate_abilities` on the same responses, by any method. By default, the WLE.
    """
    responses, bank = shared_items(responses, bank)
    theta = aligned_theta(responses, bank, abilities)
    excess, spread = _lz_parts(responses, bank, theta)
    return pd.DataFrame({"lz": excess / spread}, index=responses.models)


def optimism(responses: Responses, bank: Bank, abilities: pd.DataFrame) -> pd.Series:
    """How much lower each new model's lz* is expected to be than if the bank had been fitted to it too.

    As in Akaike's criterion, an item with k parameters and n answers predicts a new answer worse by k / n.
    Priors make the true loss smaller, so this errs on the side of the new model.
    """
    responses, bank = shared_items(responses, bank)
    if "n" not in bank.items:
        return pd.Series(0.0, responses.models)
    loss = (PARAMETERS_PER_ITEM[bank.model] / bank.items["n"].astype(float).clip(lower=1)).fillna(0)
    _, spread = _lz_parts(responses, bank, aligned_theta(responses, bank, abilities))
    return pd.Series((responses.values >= 0) @ loss.to_numpy() / spread, responses.models)


def aligned_theta(responses: Responses, bank: Bank, abilities: pd.DataFrame | None) -> np.ndarray:
    """The `theta` of each row of `responses`: looked up by model, or else estimated."""
    if abilities is None:
        abilities = estimate_abilities(responses, bank)
    unknown = responses.models.difference(abilities.index)
    if len(unknown):
        raise InputError(
            f"No ability was given for {name_some(unknown)}. Use `estimate_abilities` on the same responses."
        )
    return abilities["theta"].loc[responses.models].to_numpy(dtype=float)


def _lz_parts(responses: Responses, bank: Bank, theta: np.ndarray) -> np.ndarray:
    """The numerator and the denominator of lz*, with shape (2, models)."""
    a, b, c = bank.parameters
    weights = cell_weights(responses, bank.dispersion)
    parts = np.empty((2, len(theta)))
    for rows in row_blocks(*responses.shape):
        answers = Answers.of(responses.values[rows], float, None if weights is None else weights[rows])
        e = np.exp(np.clip(a * (theta[rows, None] - b), -300, 300))
        odds = (e + c) / (1 - c)
        q = 1 / (1 + odds)
        p = odds * q
        variance = p * q * answers.attempts
        w, r = np.log(odds), e / odds * (a / (1 - c))
        with np.errstate(invalid="ignore", divide="ignore"):
            k = np.vecdot(variance * r, w) / np.vecdot(variance * r, r)
            corrected = w - k[:, None] * r
            spread = np.vecdot(variance * corrected, corrected)
            # What is left of a weight that the correction cancels is rounding error.
            spread[~(spread > 1e-12 * np.vecdot(variance * w, w))] = np.nan
            residual = answers.right * q - (answers.attempts - answers.right) * p
            parts[:, rows] = np.vecdot(residual, corrected), np.sqrt(spread)
    return parts
