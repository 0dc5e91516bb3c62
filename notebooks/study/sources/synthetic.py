"""A small simulated leaderboard with the names and columns of the real one, for `make demo`."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from irtbench.responses import Responses
from study.datasets import DATASETS, V1, V1_FULL
from study.sources.matrices import BBH_SUBTASK
from study.sources.models import cohort, model_table
from study.sources.scores import OPTIONS, V1_SCORES, V2_SCORES
from study.workspace import Accounting, Collection

_N_MODELS = 900
_N_ORGANISATIONS = 240
_N_ITEMS = 240
_PANEL_ITEMS = 60
_N_BBH_MODELS = 116
_SHARES = {"Llama": 0.3, "Qwen2": 0.25, "Mistral": 0.22, "Gemma2": 0.13, "Mixtral": 0.1}


def simulate_collection(seed: int = 0) -> Collection:
    """Lineages share part of their ability, and architectures differ on a second, weaker one."""
    rng = np.random.default_rng(seed)
    listings, ability = _population(rng)
    models = listings.index
    collection = Collection(simulated=True)
    responses = collection.responses
    tables = collection.tables

    full = {name: _answers(rng, ability, _N_ITEMS, 0.0 if name == "gsm8k" else 0.2) for name in (*V1, "mmlu")}
    for name in V1:
        responses[f"panel_{name}"] = full[name].select(items=full[name].items[:: _N_ITEMS // _PANEL_ITEMS])
    responses |= {name: full[name] for name in V1_FULL}
    mixtral = models[listings["architecture"] == "MixtralForCausalLM"]
    responses["arc_mixtral"] = full["arc"].select(models=mixtral, items=full["arc"].items[:160])
    responses["mmlu_pro_math"] = _answers(rng, ability, _N_ITEMS, 0.1)
    responses["bbh_tracking_five"] = _answers(rng, ability, _PANEL_ITEMS, 0.2)

    for benchmark, subtasks in OPTIONS.items():
        rates = _curves(rng, ability, len(subtasks), 0.0 if benchmark == "math" else 0.2)
        tables[f"subtasks_{benchmark}"] = pd.DataFrame(rng.binomial(250, rates) / 250, models, list(subtasks))
    responses["bbh_items"] = _bbh_items(rng, tables["subtasks_bbh"])
    tables["subtasks_bbh"][BBH_SUBTASK] = responses["bbh_tracking_five"].accuracy()
    tables["scores_v1"] = pd.DataFrame({name: full[name].accuracy() for name in V1_SCORES.values()})
    v2 = {name: tables[f"subtasks_{name}"].mean(axis=1) for name in OPTIONS}
    v2 |= {
        "mmlu_pro": responses["mmlu_pro_math"].accuracy(),
        "ifeval": _answers(rng, ability, 50, 0).accuracy(),
    }
    tables["scores_v2"] = pd.DataFrame(v2)[list(V2_SCORES.values())].sort_index()

    evaluated = pd.Timestamp("2023-07-15") + pd.to_timedelta(rng.integers(0, 335, len(models)), unit="D")
    tables["evaluation_dates"] = pd.DataFrame(dict.fromkeys(V1_FULL, evaluated), index=models)
    tables["listings_v2"] = (
        listings.join(tables["scores_v2"]).assign(cohort=cohort(listings["date"])).reset_index()
    )
    for dataset in DATASETS.values():
        # Seeded by name, so that a new record changes no other's data.
        own_rng = np.random.default_rng([seed, *dataset.name.encode()])
        if dataset.simulate:
            collection.add(dataset.simulate(own_rng, dataset.name))
        elif dataset.name not in responses | tables:
            responses[dataset.name] = _answers(own_rng, ability, _N_ITEMS, 0.0)
    tables["models"] = model_table(listings, listings, others=[], parents=[], described=tables.get("models"))
    tables["unreadable_files"] = pd.DataFrame({"file": [], "reason": []}, dtype=str)
    account = Accounting()
    for name, matrix in responses.items():
        account.read(name, len(matrix.models))
        account.kept(name, len(matrix.models))
    tables["accounting"] = account.table()
    return collection


def _population(rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Listings, and abilities with shape (models, 2)."""
    organisation = rng.integers(_N_ORGANISATIONS, size=_N_MODELS)
    kind = rng.choice(len(_SHARES), size=_N_ORGANISATIONS, p=list(_SHARES.values()))[organisation]
    ability = 0.7 * rng.normal(size=(_N_ORGANISATIONS, 2))[organisation] + 0.7 * rng.normal(
        size=(_N_MODELS, 2)
    )
    ability[:, 1] += np.linspace(-1, 1, len(_SHARES))[kind]
    listings = pd.DataFrame(
        {
            "model": [f"simulated-{org:03}/model-{number:03}" for number, org in enumerate(organisation)],
            "architecture": [f"{list(_SHARES)[k]}ForCausalLM" for k in kind],
            "size": rng.choice([3.0, 7.0, 14.0], size=_N_ORGANISATIONS)[organisation],
            "precision": "bfloat16",
            "type": "fine-tuned",
            "date": pd.Timestamp("2024-04-01") + pd.to_timedelta(rng.integers(0, 360, _N_MODELS), unit="D"),
            "base_model": "",
            **{
                flag: rng.random(_N_MODELS) < share
                for flag, share in {"chat_template": 0.5, "flagged": 0.03, "merged": 0.3, "moe": 0.1}.items()
            },
        }
    ).sort_values("model")
    return listings.set_index("model"), pd.DataFrame(ability[listings.index], index=listings["model"])


def _bbh_items(rng: np.random.Generator, profiles: pd.DataFrame) -> Responses:
    """A few models' answers to 40 items of each subtask, at about their accuracy on it."""
    rates = profiles.sample(_N_BBH_MODELS, random_state=rng).clip(0.01, 0.99)
    domains = pd.Series({f"{subtask}/{number}": subtask for subtask in rates for number in range(40)})
    chance = expit(logit(rates[domains].to_numpy()) + rng.normal(size=len(domains)))
    return Responses(rng.random(chance.shape) < chance, rates.index, domains.index, domains=domains)


def _curves(rng: np.random.Generator, ability: pd.DataFrame, n_items: int, floor: float) -> np.ndarray:
    loadings = np.stack([rng.lognormal(0.4, 0.35, n_items), rng.normal(0, 0.25, n_items)])
    return floor + (1 - floor) * expit(ability.to_numpy() @ loadings - loadings[0] * rng.normal(size=n_items))


def _answers(rng: np.random.Generator, ability: pd.DataFrame, n_items: int, floor: float) -> Responses:
    rates = _curves(rng, ability, n_items, floor)
    return Responses(rng.random(rates.shape) < rates, ability.index, range(n_items))
