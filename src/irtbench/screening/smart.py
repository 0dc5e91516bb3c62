"""SMART filtering: a smaller benchmark, without its easy, question-free and alike items."""

from collections.abc import Callable
from string import ascii_uppercase

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from irtbench.errors import InputError
from irtbench.responses import Responses, require_responses
from irtbench.screening.blind import listed_options
from irtbench.screening.saturation import oriented, strongest_models

EASY = "easy"
NO_QUESTION = "no question"
SIMILAR = "similar"
N_JUDGES = 7
_EASY_KEPT = 0.1

Encoder = str | Callable[[list[str]], ArrayLike]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_NEIGHBOURS = 100
_BANDWIDTH = 0.15  # in standard deviations of the distances


def smart_filter(
    responses: Responses,
    *,
    withheld: Responses | None = None,
    similar: pd.DataFrame | None = None,
    lineages: pd.Series | None = None,
    seed: int = 0,
) -> pd.Series:
    """By item, the first step that removes it: "easy", "no question", "similar", or "" if it is kept.

    1. Easy: all of the 7 best models solve it. A random tenth of these stays.
    2. No question: every model of the `withheld` run solves it.
    3. Similar: of each item and its `similar` ones, a random half goes, rounded down.

    A step without its input is skipped. The original also asks for a confident answer in steps 1 and 2.
    Scores do not hold that, so those steps remove more here, and with few withheld models some by luck.

    Gupta, Ross, Pantoja, Passonneau, Ung and Williams (2025), "Improving model evaluation using SMART
    filtering of benchmark datasets", NAACL, arXiv 2410.20245.

    Args:
        similar: pairs, as from `similar_items`.
        lineages: each model's lineage. The 7 best are then of different lineages.
    """
    require_responses(responses)
    responses = oriented(responses)
    rng = np.random.default_rng(seed)
    removed = pd.Series("", responses.items, name="removed", dtype=object)
    judges = strongest_models(responses, N_JUDGES, lineages=lineages)
    easy = _solved_by_all(responses.select(models=judges))
    shuffled = easy[rng.permutation(len(easy))]
    removed[shuffled[round(_EASY_KEPT * len(easy)) :]] = EASY
    if withheld is not None:
        removed[removed.index.isin(_solved_by_all(oriented(withheld))) & (removed == "")] = NO_QUESTION
    if similar is not None:
        repeats = _half_of_each_cluster(similar, removed.index[removed == ""], rng)
        removed[removed.index.isin(repeats)] = SIMILAR
    return removed


def _solved_by_all(responses: Responses) -> pd.Index:
    """The items that over half of the models answered, and all of those solved."""
    answered = responses.values >= 0
    return responses.items[((responses.values == 1) == answered).all(axis=0) & (answered.mean(axis=0) > 0.5)]


def _half_of_each_cluster(pairs: pd.DataFrame, items: pd.Index, rng: np.random.Generator) -> list[str]:
    """A cluster is an item and its neighbours that are in no earlier one, so that chains do not merge."""
    neighbours: dict[str, set[str]] = {item: {item} for item in items}
    for item, other in zip(pairs["item"].astype(str), pairs["other"].astype(str), strict=True):
        if item in neighbours and other in neighbours:
            neighbours[item].add(other)
            neighbours[other].add(item)
    clustered: set[str] = set()
    removed = []
    for item in items:
        cluster = sorted(neighbours[item] - clustered)
        if item not in clustered and len(cluster) > 1:
            clustered.update(cluster)
            removed += [cluster[k] for k in rng.permutation(len(cluster))[: len(cluster) // 2]]
    return removed


def similar_items(
    responses: Responses, encoder: Encoder | None = ENCODER, *, threshold: float | None = None
) -> pd.DataFrame:
    """Pairs of items with alike text, closest first: `item`, `other`, and their cosine `distance`.

    An item's text is its question and options. The default threshold is half the commonest distance between
    an item and its 100 nearest, as SMART filtering sets it when that distribution has one peak
    (Gupta et al., 2025, NAACL, arXiv 2410.20245). It passes paraphrases, and also items on one narrow topic.

    Args:
        responses: with their `questions`, as from `read_responses(..., details=True)`.
        encoder: the name or folder of a sentence-transformers model, which needs the extra `embeddings`;
            or a function from texts to vectors. None finds only repeats of the same words.
    """
    texts = item_texts(responses)
    if encoder is None:
        first = texts.index.to_series().groupby(texts.str.casefold()).transform("first")
        repeats = first[first != first.index]
        return pd.DataFrame({"item": repeats.to_numpy(), "other": repeats.index, "distance": 0.0})
    if len(texts) < 2:
        raise InputError(
            "Comparing the items' text needs their questions. Read logs that hold them, with `details=True`."
        )
    from sklearn.neighbors import NearestNeighbors  # slow to import, and an audit seldom needs it

    encode = _sentence_transformer(encoder) if isinstance(encoder, str) else encoder
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(texts) - 1), metric="cosine")
    distances, others = search.fit(np.asarray(encode(texts.tolist()), dtype=np.float32)).kneighbors()
    close = distances <= (_commonest(distances) / 2 if threshold is None else threshold)
    first, second = np.sort([close.nonzero()[0], others[close]], axis=0)
    pairs = pd.DataFrame({"item": first, "other": second, "distance": distances[close].astype(float)})
    pairs = pairs.round(4).drop_duplicates(["item", "other"])
    pairs = pairs.sort_values(["distance", "item", "other"], ignore_index=True)
    return pairs.assign(item=texts.index[pairs["item"]], other=texts.index[pairs["other"]])


def item_texts(responses: Responses, *, lettered: bool = False) -> pd.Series:
    """Each known question followed by its options, on one line."""
    if responses.questions is None:
        return pd.Series([], dtype=object)
    lines = []
    for text, options in zip(responses.questions["text"], listed_options(responses), strict=True):
        shown = map("({}) {}".format, ascii_uppercase, options) if lettered else map(str, options)
        lines.append(" ".join(" ".join([str(text), *shown]).split()))
    return pd.Series(lines, responses.items, dtype=object)[responses.questions["text"].notna()]


def _sentence_transformer(name: str) -> Callable[[list[str]], ArrayLike]:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError("Sentence embeddings need an extra: pip install 'irtbench[embeddings]'.") from None
    try:
        return SentenceTransformer(name).encode
    except (OSError, ValueError) as error:
        raise InputError(f"Could not load the sentence encoder {name!r}: {error}") from None


def _commonest(distances: np.ndarray) -> float:
    """The mode of a Gaussian kernel density estimate, on a grid."""
    counts, edges = np.histogram(distances, bins=2000, range=(0, 2))
    width = max(_BANDWIDTH * float(distances.std()) / edges[1], 1.0)
    return float(edges[scipy.ndimage.gaussian_filter1d(counts.astype(float), width).argmax()] + edges[1] / 2)
