"""The table of every model, and which are relatives: by metadata alone, and never by responses."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from irtbench.errors import InputError
from study.sources.matrices import model_name

_FLAGS = ["flagged", "merged", "moe"]
_METADATA = ["architecture", "size", "type", "date", "chat_template", *_FLAGS]
SEALED_SHARE = 0.2
# Edges in billions of parameters, placed between the sizes that base models come in.
_SIZE_EDGES = [0, 0.9, 2.2, 5, 9.5, 16, 26, 40, 60, np.inf]
_SIZE_BANDS = ["<1B", "1-2B", "2-5B", "5-9B", "9-16B", "16-26B", "26-40B", "40-60B", "60B+"]
_VARIANT = re.compile(
    r"([-_.](v?\d+([._]\d+)*|instruct|chat|it|base|hf|sft|dpo|orpo|preview|fp16|bf16|gptq|awq|[48]bit))+$"
)
# A stem this short, or made only of such words, says nothing about where a model came from.
_GENERIC = re.compile(
    r"test|model|merged?|mergekit|slerp|ties|dare|lora|final|llm|moe|exp|\d+(\.\d+)?[bm]?|[-_.x]"
)
_SHORTEST_STEM = 4


def declared_parents(raw: Path, v2: pd.DataFrame) -> list[tuple[str, str]]:
    """(child, parent) for models that declare exactly one parent.

    Merges of several parents are not followed: they would chain most models of a size into one lineage.
    """
    cards = json.loads((raw / "cofail" / "lineage.json").read_text(encoding="utf-8"))
    pairs = [
        (model_name(key), card["parents"][0]) for key, card in cards.items() if len(card["parents"]) == 1
    ]
    bases = v2["base_model"].dropna().str.removesuffix(" (Merge)")
    return pairs + [(model, base) for model, base in bases.items() if base not in (model, "Removed", "")]


def model_table(
    v1: pd.DataFrame,
    v2: pd.DataFrame,
    others: Iterable[str],
    parents: list[tuple[str, str]],
    *,
    described: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Metadata, lineage and seal of the models in both leaderboards' listings and of `others`.

    Where both list a model, v2 comes first. `cohort` is the quarter of v2's upload date.
    Models that their own loader has `described` keep that description, and are not sealed.
    """
    names = {*v1.index, *v2.index, *others}
    if described is None:
        return _leaderboard_models(v1, v2, names, parents)
    table = _leaderboard_models(v1, v2, names.difference(described.index), parents)
    described = described.assign(**dict.fromkeys([*_FLAGS, "in_v1", "in_v2", "sealed"], False))
    described["family"] = described.get("family", described["lineage"]).fillna(described["lineage"])
    if described.index.has_duplicates or described.index.isin([*v1.index, *v2.index]).any():
        raise InputError("Two data sets describe a model of the same name. Give one's names a prefix.")
    return pd.concat([table, described]).sort_index()


def _leaderboard_models(
    v1: pd.DataFrame, v2: pd.DataFrame, names: set[str], parents: list[tuple[str, str]]
) -> pd.DataFrame:
    index = pd.Index(sorted(names), name="model")
    old, new = (listing.reindex(index=index, columns=_METADATA) for listing in (v1, v2))
    table = new.combine_first(old)[_METADATA]
    table[_FLAGS] = old[_FLAGS].eq(True) | new[_FLAGS].eq(True)
    table["chat_template"] = table["chat_template"].astype("boolean")
    table["cohort"] = cohort(new["date"])
    table["in_v1"] = index.isin(v1.index)
    table["in_v2"] = index.isin(v2.index)
    return table.join(assign_lineages(table, parents))


def cohort(dates: pd.Series) -> pd.Series:
    """The quarter of each date, such as `Q2-2024`."""
    return dates.dt.to_period("Q").dt.strftime("Q%q-%Y")


def name_stem(model: str) -> str | None:
    """The name without its organisation, versions and tuning suffixes. None if too generic to link on."""
    stem = _VARIANT.sub("", model.split("/")[-1].lower()).replace("_", "-")
    return stem if len(_GENERIC.sub("", stem)) >= _SHORTEST_STEM else None


def foundation(models: pd.DataFrame) -> pd.Series:
    """Architecture and size band, such as `Mistral 5-9B`: the nearest that metadata gets to a base model."""
    band = pd.cut(models["size"], _SIZE_EDGES, labels=_SIZE_BANDS).astype(object)
    return models["architecture"].str.replace(r"ForCausalLM$|Model$", "", regex=True) + " " + band


def assign_lineages(models: pd.DataFrame, parents: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """Group models, indexed by `org/name` with `architecture` and `size`, into lineages and families.

    Two models share a *lineage* when they have one foundation (architecture and size band) and a chain of
    these links joins them:

    - one organisation published both;
    - they have the same name stem;
    - one is the other's declared parent, or they declare the same one. `parents` has (child, parent) pairs.

    A *family* joins all lineages on one foundation. It is the coarse grouping for
    sensitivity checks. A lineage is named after its first member in ASCII order.
    """
    models = models.sort_index()
    base = foundation(models)
    known = base.fillna("unknown").to_dict()
    links = [
        (child, f"descent from {parent} on {known[child]}") for child, parent in parents if child in known
    ]
    for model, built_on in known.items():
        links.append((model, f"descent from {model} on {built_on}"))
        links.append((model, f"organisation {model.split('/')[0].lower()} on {built_on}"))
        if stem := name_stem(model):
            links.append((model, f"stem {stem} on {built_on}"))
    codes, nodes = pd.factorize(np.array(links, dtype=object).ravel())
    graph = coo_array((np.ones(len(links)), (codes[::2], codes[1::2])), shape=(len(nodes), len(nodes)))
    component = pd.Series(connected_components(graph, directed=False)[1], index=nodes)[models.index]
    lineage = models.index.to_series().groupby(component).transform("first")
    return pd.DataFrame(
        {
            "lineage": lineage,
            "family": base.fillna("unknown"),
            "sealed": lineage.map(is_sealed),
        }
    )


def is_sealed(lineage: str) -> bool:
    """Whether the lineage is held back until a method is committed. Its name's hash alone decides."""
    return int(hashlib.sha256(lineage.encode()).hexdigest(), 16) % 1000 < 1000 * SEALED_SHARE
