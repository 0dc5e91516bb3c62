from typing import TYPE_CHECKING, Annotated

import irtbench
from irtbench.errors import InputError, counted, name_some
from irtbench.tool.cli.options import Data, DomainsOption, FormatOption, SeedOption, option, with_domains
from irtbench.tool.cli.output import Format, print_table, say

if TYPE_CHECKING:
    import pandas as pd

    from irtbench.invariance.regimes import SRRC, ProfileAgreement

_DOMAINS_NAMED = 3


def regimes(
    data: Data,
    domains: DomainsOption = None,
    k: Annotated[
        list[int] | None, option("N", "A number of regimes to try. May repeat. Default: 2 to 8.", min=2)
    ] = None,
    min_size: Annotated[
        int | None,
        option("N", "The fewest models in a regime. Default: 100, or a tenth of the models.", min=1),
    ] = None,
    seed: SeedOption = 0,
    format: FormatOption = Format.table,
) -> None:
    """Group models by their strengths and weaknesses.

    Clusters the models' accuracies by domain, once the overall score is taken out.
    Regimes are numbered from 1 by falling mean score. If one ability and chance explain the accuracies,
    it says that there are none.
    """
    import pandas as pd

    from irtbench.invariance.regimes import domain_profile, profile_agreement

    responses, unlabelled = with_domains(data.read(), domains)
    if responses.domains is None:
        raise InputError("The data names no tasks: add --domains FILE, with the columns item and domain.")
    if unlabelled:
        say(f"Warning: left out {counted(len(unlabelled), 'item')} with no domain: {name_some(unlabelled)}.")
        responses = responses.select(items=responses.items.drop(unlabelled))
    profile, sizes = domain_profile(responses)
    complete = profile.dropna()
    if len(partial := profile.index.difference(complete.index)):
        say(f"Warning: models that lack a whole domain get no regime: {name_some(partial)}.")
    agreement = profile_agreement(responses.select(models=complete.index), seed=seed)
    regime = pd.Series(index=profile.index, dtype="Int64", name="regime")
    if agreement is not None and not agreement.found and not k:
        regime[complete.index] = 1
        print_table(regime.to_frame(), format)
        say(f"Found no regimes: {_describe(agreement)}. All models are listed as regime 1; --k forces a cut.")
        return
    estimator = irtbench.SRRC(min_size=min_size, weights=sizes, random_state=seed)
    if k:
        estimator.set_params(k=k)
    regime[complete.index] = estimator.fit_predict(complete)
    print_table(regime.to_frame(), format)
    if agreement is None:
        say("Warning: the domains have too few items to tell whether these regimes are more than chance.")
    elif agreement.found:
        say(f"More than chance: {_describe(agreement)}.")
    else:
        say(f"Warning: found no regimes, so this cut is arbitrary: {_describe(agreement)}.")
    _say_findings(estimator, complete)


def _describe(agreement: "ProfileAgreement") -> str:
    verdict = "repeat" if agreement.found else "are not shown to repeat"
    return (
        f"at equal ability, strengths by domain {verdict} from one half of the items to the other "
        f"(correlation {agreement.correlation:.2f}, p = {agreement.p:.2g})"
    )


def _say_findings(estimator: "SRRC", profile: "pd.DataFrame") -> None:
    import pandas as pd

    say("k  stability  balance  R^2 with score")
    for row in estimator.selection_.itertuples():
        remark = "  chosen" if row.chosen else "" if row.eligible else f"  a regime of only {row.smallest:,}"
        say(f"{row.Index:<3}{row.stability:9.3f}{row.balance:9.2f}{row.r2:16.3f}{remark}")
    score = estimator.overall_score(profile)
    residuals = pd.DataFrame(estimator.residuals(profile), columns=profile.columns)
    for regime, means in residuals.groupby(estimator.labels_).mean().iterrows():
        members = estimator.labels_ == regime
        marked = means[means.abs().nlargest(_DOMAINS_NAMED).index]
        gaps = ", ".join(f"{name!r} {100 * gap:+.1f}" for name, gap in marked.items())
        say(f"Regime {regime}: {members.sum():,} models, mean score {score[members].mean():.1%}.")
        say(f"  Points above what the score predicts: {gaps}.")
    say(
        "k-means also cuts a continuum stably, so regimes need not be distinct types. "
        "Test them for DIF only on other items."
    )
