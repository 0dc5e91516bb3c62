"""From responses to a bank: filter the items, choose the model, fit it, and record what was done."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from irtbench.bank.bank import MODELS, Bank
from irtbench.bank.matching import RECORDED_PROTOCOL, match_items, protocol_differences
from irtbench.calibration import filters, renewal
from irtbench.calibration.em import NO_PRIORS, Priors, Settings
from irtbench.calibration.filters import MIN_MODELS, Sample
from irtbench.calibration.fitting import fit_items
from irtbench.calibration.linking import link_blocks, partition
from irtbench.comparison.ranks import linked_groups, name_groups
from irtbench.errors import InputError, counted, name_some, warn
from irtbench.parallel import one_thread
from irtbench.responses import Responses, require_responses

ROUTES = ("joint", "partition")
# With fewer answers an item, the prior keeps floors well above 0 even where nothing can be guessed.
_FLOORS_SETTLED = 1500
_GAIN_OF_A_FLOOR = 0.25  # in log-likelihood: what a needless parameter at its boundary gains on average
_SMALL_SAMPLE = 200  # from this many answers an item, the bank's own error adds under 1% to an ability's


@one_thread()
def calibrate(
    responses: Responses,
    model: str | None = None,
    *,
    filter_items: bool = True,
    route: str = "joint",
    priors: bool = True,
    start: Bank | None = None,
    anchor: Bank | None = None,
    release_drifted: bool = True,
    trust_ids: bool = False,
    tolerance: float = 0.002,
    max_iterations: int = 1000,
    nodes: int | None = None,
    progress: bool = False,
) -> Bank:
    """Fit P = c + (1 - c) * sigmoid(a * (theta - b)) by marginal maximum a posteriori, with EM.

    The method is Bock and Aitkin's (1981). Ability is scaled to mean 0 and SD about 1 among the given models.
    Missing responses are left out, and mean scores are weighted by their estimated `bank.dispersion`.
    The result is deterministic. `bank.fit` says whether it converged, and `bank.warnings` keeps any warning.

    Args:
        model: "1pl" (one shared slope, c = 0), "2pl" (c = 0) or "3pl". By default, the richest that the
            answers per item support, but the 2PL if floors gain little.
        filter_items: leave out constant, very easy and undiscriminating items, as ATLAS does, where they have
            enough answers to show it. `bank.excluded` gives the reason for each.
        route: "joint" fits all items at once. "partition" fits blocks of 100 or more and links them.
        priors: False gives plain marginal maximum likelihood, whose 3PL slopes can run away.
        start: a bank whose items give starting values.
        anchor: an earlier bank, whose scale and curves are kept. Its other items and models carry over, and
            `bank.items["status"]` says which items are anchors, released, returned from its filters, or new.
        release_drifted: refit the anchor's items whose curves no longer hold. False keeps them all.
        trust_ids: go on although the item ids of a log are not known to be the anchor's.
        tolerance: stop when a step moves no item by this many of its standard errors.
        nodes: the size of the ability grid over [-6, 6]. By default, enough to resolve every posterior.
    """
    require_responses(responses)
    model = _checked_model(model, route, anchor)
    if max_iterations < 1 or not tolerance > 0 or (nodes is not None and nodes < 5):
        raise InputError("max_iterations and tolerance must be positive, and nodes at least 5.")
    weights, mixes_protocols = responses.weights, False
    if anchor is not None:
        mixes_protocols = bool(protocol_differences(responses, anchor))
        responses = match_items(responses, anchor, trust_ids=trust_ids, keep_new=True)
        weights = renewal.benchmark_weights(responses, anchor)
    responses = _answering_models(responses, fewest=2 if anchor is None else 1)

    statistics = filters.item_statistics(responses)
    sample = Sample.of(responses, statistics)
    reasons = filters.exclusion_reasons(statistics, reliable=sample.reliable)
    if anchor is not None:
        reasons = renewal.exclusion_reasons(reasons, statistics, anchor)
    excluded = reasons if filter_items else reasons[reasons == filters.UNANSWERED]
    kept = responses.select(items=statistics.index.drop(excluded.index)) if len(excluded) else responses

    chosen = model or sample.richest_model
    label = f"Fitting the {chosen.upper()}"
    # Even a disabled bar takes a twentieth of a small fit to set up.
    with tqdm(desc=label, unit=" steps", delay=1, leave=False) if progress else nullcontext() as bar:
        step = (lambda: None) if bar is None else bar.update
        settings = Settings(chosen, Priors() if priors else NO_PRIORS, nodes, tolerance, max_iterations, step)
        if anchor is None:
            _require_items(statistics, excluded, filter_items=filter_items)
            bank = _fit(kept, settings, sample, route, start)
        else:
            bank = renewal.fit_anchored(
                kept, anchor, settings, release=release_drifted, filtered=filter_items
            )
        if model is None and chosen == "3pl" and sample.answers_per_item < _FLOORS_SETTLED:
            without_floors = _fit(kept, replace(settings, model="2pl"), sample, route, start=bank)
            gain = bank.fit["log_likelihood"] - without_floors.fit["log_likelihood"]
            bank = without_floors if gain < _GAIN_OF_A_FLOOR * len(bank) else bank

    report = {**bank.fit, "route": route, "tolerance": tolerance, "n_models": len(responses.models)}
    report |= {"priors": report.pop("priors"), "filters": dict(filters.FILTERS) if filter_items else None}
    bank = replace(bank, fit=report, **_protocol(responses))
    if anchor is None:
        described = statistics if responses.domains is None else statistics.join(responses.domains)
        bank = _with_limits(filters.with_statistics(bank, described, excluded, reasons), kept, sample)
        cautions = _cautions(bank, sample)
    else:
        cautions = renewal.cautions(bank, anchor, responses, sample)
        bank = renewal.with_inheritance(bank, anchor, responses, statistics, excluded)
    if not report["converged"]:
        cautions.append(
            f"The {bank.model.upper()} fit did not converge in {report['iterations']} iterations: an item "
            f"still moves by {report['change']:.2g} standard errors a step. Use a simpler model, or more "
            "iterations."
        )
    cautions = list(dict.fromkeys(cautions + [renewal.MIXED_PROTOCOLS] * mixes_protocols))
    for caution in cautions:
        warn(caution, 4)  # past the frame of `one_thread`
    return replace(bank, weights=weights, warnings=cautions)


def _fit(responses: Responses, settings: Settings, sample: Sample, route: str, start: Bank | None) -> Bank:
    few_answers = sample.answers_per_item < filters.FEWEST_TO_FILTER
    pooled = few_answers and settings.model == "1pl" and settings.priors != NO_PRIORS
    blocks = [responses] if route == "joint" else partition(responses)
    fits = [fit_items(block, settings, start=start, pooled=pooled) for block in blocks]
    return fits[0] if len(fits) == 1 else link_blocks(fits, responses)


def _checked_model(model: str | None, route: str, anchor: Bank | None) -> str | None:
    """The model that was asked for, or the anchor's."""
    if model is not None and model.lower() not in MODELS:
        raise InputError(f"Unknown model {model!r}: choose from {', '.join(MODELS)}.")
    if route not in ROUTES:
        raise InputError(f"Unknown route {route!r}: choose from {', '.join(ROUTES)}.")
    if anchor is None:
        return model and model.lower()
    if not isinstance(anchor, Bank):
        raise InputError("Expected a Bank as the anchor: pass its name or folder through `load_bank` first.")
    if model is not None and model.lower() != anchor.model:
        raise InputError(
            f"The anchor is a {anchor.model.upper()}, and so is a bank on its scale: name no model."
        )
    if route != "joint":
        raise InputError("An anchored fit takes all items at once: use the joint route.")
    return anchor.model


def _answering_models(responses: Responses, fewest: int) -> Responses:
    silent = np.isnan(responses.values).all(axis=1)
    if (~silent).sum() < fewest:
        raise InputError(
            f"Calibration needs answers from at least {counted(fewest, 'model')}, and has {(~silent).sum()}. "
            "To measure one model, score it against an existing bank."
        )
    if not silent.any():
        return responses
    warn(f"Left out of the calibration, for having no responses: {name_some(responses.models[silent])}.", 5)
    return responses.select(models=responses.models[~silent])


def _require_items(statistics: pd.DataFrame, excluded: pd.Series, *, filter_items: bool) -> None:
    usable = statistics["accuracy"].drop(excluded.index)
    if filter_items:
        # Items with too few answers to filter are kept, but those that all agree on cannot make a scale.
        usable = usable[usable.between(0, 1, inclusive="neither")]
    if len(usable) < 2:
        left_out = excluded.reindex(statistics.index.drop(usable.index), fill_value="no variance")
        tally = ", ".join(f"{n:,} {why}" for why, n in left_out.value_counts().items())
        raise InputError(
            f"Only {len(usable)} of {len(statistics)} items can be calibrated, and at least 2 are "
            f"needed. Left out: {tally or 'none'}. Add models, or turn the filters off."
        )


def _protocol(responses: Responses) -> dict[str, Any]:
    """The fields of a bank that say how the answers were obtained."""
    protocol = responses.protocol
    return {
        "metric": protocol.get("metric"),
        "higher_is_better": responses.higher_is_better,
        "shots": protocol.get("shots"),
        "harness": {key: protocol[key] for key in ("task", "filter") if key in protocol},
        "protocol": {key: protocol[key] for key in RECORDED_PROTOCOL if key in protocol},
        "fingerprints": {} if responses.fingerprints is None else responses.fingerprints.dropna().to_dict(),
        "population": f"{len(responses.models):,} models",
    }


def _with_limits(bank: Bank, kept: Responses, sample: Sample) -> Bank:
    """The bank with what limits it: groups of models that share no item, and a small sample."""
    assert bank.abilities is not None
    items, abilities, report = bank.items, bank.abilities, dict(bank.fit)
    groups = linked_groups(kept)
    if groups.nunique() > 1:
        first_respondent = (kept.values >= 0).argmax(axis=0)
        items = items.assign(group=groups.iloc[first_respondent].to_numpy(dtype=int))
        abilities = abilities.assign(group=groups)
    if sample.answers_per_item < _SMALL_SAMPLE:
        report["small_sample"] = {
            "models": sample.models,
            "answers_per_item": sample.answers_per_item,
            "reliability": float(np.clip(1 - (abilities["se"] ** 2).mean(), 0.05, 1)),
        }
    return replace(bank, items=items, abilities=abilities, fit=report)


def _cautions(bank: Bank, sample: Sample) -> list[str]:
    found = []
    if sample.answers_per_item < MIN_MODELS[bank.model]:
        found.append(
            f"{sample} are too few for the {bank.model.upper()}, which needs about {MIN_MODELS[bank.model]}. "
            f"Use the {sample.richest_model.upper()}, or score them against an existing bank."
        )
    elif sample.answers_per_item < filters.FEW_ANSWERS:
        found.append(
            f"With only {sample}, item difficulties are rough, and the intervals of ability are wider for "
            "it. Prefer an existing bank, or `irtbench compare`."
        )
    if sample.reliability < filters.LEAST_RELIABILITY:
        found.append(
            "These models differ little more than chance would make them (reliability "
            f"{sample.reliability:.2f}). The scale will follow noise and overstate their differences. Add "
            "items or more varied models."
        )
    if len(groups := bank.known("group")):
        found.append(
            f"The models form groups that share no item: {name_groups(groups)}. Each group has "
            "a scale of its own, and is ranked apart. To compare them, run some models on both groups' "
            "items."
        )
    return found
