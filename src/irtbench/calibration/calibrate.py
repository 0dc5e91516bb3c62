"""From responses to a bank: filter the items, choose the model, fit it, and record what was done."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from irtbench.bank.bank import MODELS, Bank
from irtbench.bank.matching import RECORDED_PROTOCOL, match_anchor, protocol_differences
from irtbench.calibration import em, evidence, filters
from irtbench.calibration.em import NO_PRIORS, Priors
from irtbench.calibration.evidence import Evidence
from irtbench.calibration.fitting import fit_items
from irtbench.calibration.linking import link_blocks, partition
from irtbench.calibration.renewal import DRIFTED, fit_anchored, pooled_statistics
from irtbench.comparison.ranks import linked_groups
from irtbench.errors import InputError, counted, name_some, warn
from irtbench.parallel import one_thread
from irtbench.responses import Responses, require_responses

ROUTES = ("joint", "partition")
# With fewer answers an item, the prior keeps floors well above 0 even where nothing can be guessed.
_FLOORS_SETTLED = 1500
_GAIN_OF_A_FLOOR = 0.25  # in log-likelihood: what a needless parameter at its boundary gains on average
_MIXED_PROTOCOLS = (
    "The new models were not run as the anchor's were, so the bank mixes two protocols, and records the "
    "earlier one. Run them alike, or fit a bank without an anchor."
)
_EXTREME_DIFFICULTY = 6.0
_SMALL_SAMPLE = 200  # from this many answers an item, the bank's own error adds under 1% to an ability's
_LEAST_RELIABILITY = 0.05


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
    model = _checked_model(model, anchor)
    _check_options(route, anchor, tolerance, max_iterations, nodes)
    mixes_protocols = anchor is not None and bool(protocol_differences(responses, anchor))
    if anchor is not None:
        responses = match_anchor(responses, anchor, trust_ids=trust_ids)
    weights = _benchmark_weights(responses, anchor)
    responses = _answering_models(responses, fewest=2 if anchor is None else 1)
    statistics = filters.item_statistics(responses)
    support = Evidence.of(responses, statistics)
    by_default = model is None
    model = model or support.richest_model

    reasons = filters.exclusion_reasons(statistics, reliable=support.reliable)
    if anchor is not None:
        reasons = _reasons_with_anchor(reasons, statistics, anchor)
    excluded = reasons if filter_items else reasons[reasons == filters.UNANSWERED]
    kept = responses.select(items=statistics.index.drop(excluded.index)) if len(excluded) else responses
    if anchor is None:
        _require_items(statistics, excluded, filter_items=filter_items)

    chosen_priors = Priors() if priors else NO_PRIORS
    label = f"Fitting the {model.upper()}"
    # Even a disabled bar takes a twentieth of a small fit to set up.
    with tqdm(desc=label, unit=" steps", delay=1, leave=False) if progress else nullcontext() as bar:
        settings = em.Settings(
            shared_slope=model == "1pl",
            nodes=nodes,
            tolerance=tolerance,
            max_iterations=max_iterations,
            on_iteration=(lambda: None) if bar is None else bar.update,
        )
        if anchor is None:
            bank = _fit(kept, model, chosen_priors, settings, support, route, start)
        else:
            bank = fit_anchored(
                kept, anchor, chosen_priors, settings, release=release_drifted, filtered=filter_items
            )
        if by_default and model == "3pl" and support.answers_per_item < _FLOORS_SETTLED:
            without_floors = _fit(kept, "2pl", chosen_priors, settings, support, route, bank)
            gain = bank.fit["log_likelihood"] - without_floors.fit["log_likelihood"]
            if gain < _GAIN_OF_A_FLOOR * len(bank):
                bank = without_floors

    options = {"route": route, "tolerance": tolerance, "n_models": len(responses.models)}
    options |= {"priors": bank.fit["priors"], "filters": dict(filters.FILTERS) if filter_items else None}
    report = {name: value for name, value in bank.fit.items() if name != "priors"}
    bank = replace(bank, fit=report | options, **_protocol(responses))
    if anchor is None:
        bank = _with_statistics(bank, statistics, excluded, reasons, responses.domains)
        bank = _with_support(bank, kept, support)
        cautions = evidence.fit_warnings(bank, support)
    else:
        cautions = evidence.renewal_warnings(bank, anchor, responses, support)
        bank = _with_inheritance(bank, anchor, responses, statistics, excluded)
    if mixes_protocols and _MIXED_PROTOCOLS not in cautions:
        cautions.append(_MIXED_PROTOCOLS)
    for caution in cautions:
        warn(caution, 4)  # past the frame of `one_thread`
    return replace(bank, weights=weights, warnings=cautions)


def _fit(
    responses: Responses,
    model: str,
    priors: Priors,
    settings: em.Settings,
    support: Evidence,
    route: str,
    start: Bank | None,
) -> Bank:
    pooled = priors != NO_PRIORS and model == "1pl" and support.answers_per_item < filters.FEWEST_TO_FILTER
    blocks = [responses] if route == "joint" else partition(responses)
    fits = [fit_items(block, model, priors, settings, start=start, pooled=pooled) for block in blocks]
    return fits[0] if len(fits) == 1 else link_blocks(fits, responses)


def _checked_model(model: str | None, anchor: Bank | None) -> str | None:
    if model is not None and model.lower() not in MODELS:
        raise InputError(f"Unknown model {model!r}: choose from {', '.join(MODELS)}.")
    if anchor is None:
        return model and model.lower()
    if not isinstance(anchor, Bank):
        raise InputError("Expected a Bank as the anchor: pass its name or folder through `load_bank` first.")
    if model is not None and model.lower() != anchor.model:
        raise InputError(
            f"The anchor is a {anchor.model.upper()}, and so is a bank on its scale: name no model."
        )
    return anchor.model


def _check_options(
    route: str, anchor: Bank | None, tolerance: float, max_iterations: int, nodes: int | None
) -> None:
    if route not in ROUTES:
        raise InputError(f"Unknown route {route!r}: choose from {', '.join(ROUTES)}.")
    if anchor is not None and route != "joint":
        raise InputError("An anchored fit takes all items at once: use the joint route.")
    if max_iterations < 1 or not tolerance > 0 or (nodes is not None and nodes < 5):
        raise InputError("max_iterations and tolerance must be positive, and nodes at least 5.")


def _benchmark_weights(responses: Responses, anchor: Bank | None) -> pd.Series | None:
    """The weights of the new answers, or else the anchor's, whichever cover the items of both."""
    if anchor is None or (anchor.weights is None and responses.weights is None):
        return responses.weights
    items = anchor.benchmark_items.union(responses.items)
    for weights in (responses.weights, anchor.weights):
        if weights is not None and len(weights) == len(items):
            return weights
    if len(anchor.benchmark_items) == len(items):
        return None  # the weights of a part do not make those of the whole unequal
    raise InputError(
        "This benchmark weighs its items unequally, and neither the anchor nor the new answers give every "
        "item a weight. Fit logs of the whole suite, or leave out the items that the anchor lacks."
    )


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


def _reasons_with_anchor(reasons: pd.Series, statistics: pd.DataFrame, anchor: Bank) -> pd.Series:
    """The anchor's items all stay. One that it filtered returns only if the new answers speak for it."""
    answered = statistics.index[statistics["n"] > 0]
    reasons = reasons.drop(anchor.items.index.intersection(answered), errors="ignore")
    uncorrelated = statistics.index[~(statistics["point_biserial"] >= filters.FILTERS["min_point_biserial"])]
    earlier = anchor.excluded["reason"].filter(uncorrelated)
    return reasons.combine_first(earlier[earlier != filters.UNANSWERED]).rename("reason")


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


def _with_statistics(
    bank: Bank, statistics: pd.DataFrame, excluded: pd.Series, reasons: pd.Series, domains: pd.Series | None
) -> Bank:
    """The bank with its items' statistics, domains and flags, and the table of excluded items."""
    facts = statistics if domains is None else statistics.join(domains)
    items = bank.items.join(facts)
    return replace(
        bank, items=items.assign(flags=_flags(items, reasons)), excluded=excluded.to_frame().join(facts)
    )


def _with_support(bank: Bank, kept: Responses, support: Evidence) -> Bank:
    """The bank with what limits it: groups of models that share no item, and a small sample."""
    assert bank.abilities is not None
    items, abilities, report = bank.items, bank.abilities, dict(bank.fit)
    groups = linked_groups(kept)
    if groups.nunique() > 1:
        first_respondent = (kept.values >= 0).argmax(axis=0)
        items = items.assign(group=groups.iloc[first_respondent].to_numpy(dtype=int))
        abilities = abilities.assign(group=groups)
    if support.answers_per_item < _SMALL_SAMPLE:
        report["small_sample"] = {
            "models": support.models,
            "answers_per_item": support.answers_per_item,
            "reliability": float(np.clip(1 - (abilities["se"] ** 2).mean(), _LEAST_RELIABILITY, 1)),
        }
    return replace(bank, items=items, abilities=abilities, fit=report)


def _with_inheritance(
    bank: Bank, anchor: Bank, responses: Responses, statistics: pd.DataFrame, excluded: pd.Series
) -> Bank:
    """The bank with everything of the anchor's that the new answers do not replace."""
    assert bank.abilities is not None
    abilities = bank.abilities
    earlier_reasons = anchor.excluded["reason"].combine_first(pd.Series(DRIFTED, anchor.items.index))
    still_out = excluded.combine_first(earlier_reasons).drop(bank.items.index, errors="ignore")
    earlier_domains = [table["domain"] for table in (anchor.items, anchor.excluded) if "domain" in table]
    known = [one.dropna() for one in (*earlier_domains, responses.domains) if one is not None]
    domains = pd.concat(known).groupby(level=0).first() if known else None
    pooled = pooled_statistics(statistics, abilities["theta"], anchor)
    bank = _with_statistics(bank, pooled, still_out.rename("reason"), pd.Series(dtype=object), domains)
    if anchor.abilities is not None:
        abilities = pd.concat([abilities, anchor.abilities.drop(abilities.index, errors="ignore")])
    inherited = {key: anchor.fit[key] for key in ("small_sample",) if key in anchor.fit}
    return replace(
        bank,
        items=bank.items.join(anchor.items.filter(["group"])),
        abilities=abilities,
        metric=anchor.metric or bank.metric,
        higher_is_better=anchor.higher_is_better and bank.higher_is_better,  # a table does not say
        shots=bank.shots if anchor.shots is None else anchor.shots,
        harness={**bank.harness, **anchor.harness},
        protocol={**bank.protocol, **anchor.protocol},
        ids_verified=anchor.ids_verified,
        fingerprints={**anchor.fingerprints, **bank.fingerprints},
        population=f"{len(abilities):,} models, {len(responses.models):,} of them new",
        fit={**bank.fit, **inherited},
    )


def _flags(items: pd.DataFrame, reasons: pd.Series) -> list[str]:
    """What to know about each item that was kept, including any filter that it would have failed."""
    failed = reasons.reindex(items.index).fillna("").to_numpy()
    backwards = np.where((items["a"].to_numpy() < 0) & (failed != "backwards"), "backwards", "").tolist()
    extreme = np.where(items["b"].abs() > _EXTREME_DIFFICULTY, "difficulty off the scale", "").tolist()
    return ["; ".join(filter(None, flags)) for flags in zip(failed, backwards, extreme, strict=True)]
