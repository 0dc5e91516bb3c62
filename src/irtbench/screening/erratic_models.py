"""Erratic models: those whose person fit, lz*, is bad enough for an audit to name them.

Against N(0, 1), a long test would reject most real models, and curves without a floor reject every weak
model that guesses. So a model is judged against the others, and a weak one also against those just below it.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from irtbench.resampling import Z
from irtbench.responses import Responses
from irtbench.screening.blind import listed_options

ERRATIC = "erratic"
GUESSING = "may be guessing"
POOR = "fits poorly"
FEWEST_MODELS = 8
FALSE_ALARM_RATE = 0.01  # over all models
_SKEW = 2.5  # the skewness of lz* is roughly minus this over the root of the number of items
_WEAK_SHARE = 1 / 3
_FEWEST_PEERS = 3
_PEER_SHARE = 0.02


def judge_fit(responses: Responses, models: pd.DataFrame) -> pd.Series:
    """By model, from its `theta`, `lz` and `n_items`: ERRATIC, GUESSING, POOR, or "" if nothing stands out.

    An outlier in the weakest third is only POOR if it fits no worse than the models just below it, and
    GUESSING if it is also at chance. Under 8 models, none is judged.
    """
    tested = models.dropna(subset="lz").sort_values("theta", kind="stable")
    if len(tested) < FEWEST_MODELS:
        return pd.Series("", models.index)
    lz = tested["lz"]
    spread = max(1.0, (lz - lz.median()).abs().median() / ndtri(0.75))
    z = -ndtri(FALSE_ALARM_RATE / len(lz))
    margin = spread * (z + (z**2 - 1) / 6 * _SKEW / np.sqrt(tested["n_items"]))  # Cornish and Fisher
    peers = max(_FEWEST_PEERS, round(_PEER_SHARE * len(lz)))
    weaker = lz.rolling(peers, min_periods=1).median().shift()
    outlying = lz < min(lz.median(), 0) - margin
    excused = (tested["theta"].rank(pct=True) <= _WEAK_SHARE) & ~(lz < weaker - margin)
    verdicts = pd.Series(np.where(outlying, np.where(excused, POOR, ERRATIC), ""), lz.index, dtype=object)
    poor = verdicts.index[verdicts == POOR]
    verdicts[poor[_at_chance(responses, poor)]] = GUESSING
    return verdicts.reindex(models.index, fill_value="")


def _at_chance(responses: Responses, models: pd.Index) -> np.ndarray:
    """Whether each model is no better than chance on the easier items, and half as good on the harder.

    Where the options were not logged, chance is at most a coin's.
    """
    counts = [len(options) for options in listed_options(responses) if options]
    chance = np.mean(1 / np.array(counts)) if counts else 0.5
    scores = responses.select(models=models).to_frame().loc[models]
    others = responses.select(models=responses.models.difference(models))
    is_easier = others.item_accuracy().rank(pct=True, method="first") > 0.5
    easier, harder = scores.loc[:, is_easier], scores.loc[:, ~is_easier]
    luck = Z * np.sqrt(chance * (1 - chance) / easier.count(axis=1))
    easy, hard = easier.mean(axis=1), harder.mean(axis=1)
    return ((easy <= chance + luck) & (hard > easy / 2)).to_numpy(dtype=bool)
