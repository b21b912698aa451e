"""T-tests between groups of respondents, and between two occasions of one group."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from lsa_pipeline.apps.structure.cohort import RespondentScore
from lsa_pipeline.errors import InputError
from lsa_pipeline.text.normalization import normalize_name
from lsa_pipeline.utils.results import ResultList

MEASURES = ("harmony", "cycles", "correlation", "overlap")
MAX_SAMPLES = 100  # a sample is one group on one occasion

# A directory's files are read in alphabetical order, which would put "after" ahead of "before".
_OCCASION_ORDER = {
    "": -2,
    **dict.fromkeys(["before", "pre", "pretest", "pre-test", "baseline"], -1),
    **dict.fromkeys(["after", "post", "posttest", "post-test"], 1),
}


@dataclass(frozen=True)
class Effect:
    """The difference between two samples in one measure.

    `low`, `high`, `effect_size` and `p_value` are None if the standard error is zero.

    Attributes:
        measure: The compared field of `RespondentScore`.
        first: The first sample's group and occasion.
        second: The second sample's group and occasion.
        paired: True for the same people on two occasions; False for two groups.
        first_count: Size of the first sample.
        second_count: Size of the second sample.
        first_mean: Mean of the first sample.
        second_mean: Mean of the second sample.
        difference: `second_mean - first_mean`.
        low: Lower bound of the 95% confidence interval of `difference`.
        high: Upper bound of that interval.
        effect_size: Hedges' g.
        p_value: Two-sided p-value of the paired t-test, or of Welch's t-test.
    """

    measure: str
    first: str
    second: str
    paired: bool
    first_count: int
    second_count: int
    first_mean: float
    second_mean: float
    difference: float
    low: float | None = None
    high: float | None = None
    effect_size: float | None = None
    p_value: float | None = None


def effects(scores: Sequence[RespondentScore]) -> ResultList[Effect]:
    """Compare every two groups on one occasion, and every two occasions of one group.

    Args:
        scores: The result of `score_cohort`. Respondents flagged `alike` are excluded, since uniform
            ratings can have perfect harmony.

    Returns:
        One effect for each comparison and measure in which both samples have at least two people.

    Raises:
        InputError: If there are more than 100 combinations of group and occasion.
    """
    samples: dict[tuple[str, str], list[RespondentScore]] = defaultdict(list)
    for score in sorted(scores, key=lambda score: _OCCASION_ORDER.get(normalize_name(score.occasion), 0)):
        if not score.alike:
            samples[score.group, score.occasion].append(score)
    if len(samples) > MAX_SAMPLES:
        raise InputError(
            f"Expected up to {MAX_SAMPLES} groups and occasions to compare, found {len(samples):,}."
        )
    results = []
    for keys in combinations(samples, 2):
        groups, occasions = map(set, zip(*keys, strict=True))
        paired = len(groups) == 1
        # A group with no occasion, as experts often are, is compared with every occasion of the others.
        if not (paired or len(occasions) == 1 or "" in occasions):
            continue
        names = [", ".join(filter(None, key)) or "no group" for key in keys]
        for measure in MEASURES:
            first, second = (
                {
                    score.person: value
                    for score in samples[key]
                    if (value := getattr(score, measure)) is not None
                }
                for key in keys
            )
            if paired:
                first = {person: value for person, value in first.items() if person in second}
                second = {person: second[person] for person in first}
            if min(len(first), len(second)) > 1:
                values = (np.array([*sample.values()], float) for sample in (first, second))
                results.append(_compute_effect(measure, names, paired, *values))
    return ResultList(results, Effect)


def _compute_effect(
    measure: str, names: list[str], paired: bool, first: np.ndarray, second: np.ndarray
) -> Effect:
    from scipy import stats  # slow to import, and no other part of the package needs it

    means = float(first.mean()), float(second.mean())
    effect = Effect(measure, names[0], names[1], paired, len(first), len(second), *means, means[1] - means[0])
    variances = first.var(ddof=1), second.var(ddof=1)
    if ((second - first).var(ddof=1) if paired else max(variances)) < 1e-24:
        return effect
    # A common shift changes no statistic. It prevents SciPy's precision warning for a constant, non-zero
    # sample, such as experts who all have a harmony of 1.
    shift = min(first, second, key=np.var)[0]
    test = (
        stats.ttest_rel(second, first)
        if paired
        else stats.ttest_ind(second - shift, first - shift, equal_var=False)
    )
    low, high = map(float, test.confidence_interval())
    # Paired samples also use the between-person deviation, so that both kinds of effect size are comparable.
    pooled_deviation = np.sqrt(np.average(variances, weights=[len(first) - 1, len(second) - 1]))
    hedges_g = effect.difference / pooled_deviation * (1 - 3 / (4 * (len(first) + len(second)) - 9))
    return replace(effect, low=low, high=high, effect_size=float(hedges_g), p_value=float(test.pvalue))
