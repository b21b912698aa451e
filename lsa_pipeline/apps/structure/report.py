"""A cohort's report as a self-contained HTML page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from lsa_pipeline.apps.structure.cohort import SIGNIFICANCE_LEVEL, RatingGap, RespondentScore
from lsa_pipeline.apps.structure.comparison import effects
from lsa_pipeline.apps.structure.drawing import draw_cohort, draw_map, draw_network
from lsa_pipeline.apps.structure.ratings import Ratings
from lsa_pipeline.apps.structure.reference import SuggestedPassage
from lsa_pipeline.reporting.html import render_page
from lsa_pipeline.reporting.plots import encode_data_url

_MAX_FREQUENT_GAPS = 10


def cohort_report(
    ratings: Ratings,
    scores: Sequence[RespondentScore],
    reference: Ratings | None = None,
    passages: Mapping[tuple[str, str], Sequence[SuggestedPassage]] | None = None,
) -> str:
    """Render a cohort's scores, comparisons, networks and maps.

    Args:
        ratings: The cohort's ratings.
        scores: The result of `score_cohort` for `ratings`.
        reference: The reference that was passed to `score_cohort`.
        passages: The result of `readings` for the pairs in the scores' gaps.

    Returns:
        An HTML page that loads no external resource. It names the respondents.
    """
    all_rows, expert_rows = range(len(scores)), ratings.find_shared_rows(reference) if reference else set()
    learner_rows = [row for row in all_rows if row not in expert_rows] or all_rows
    means = [ratings.take(learner_rows).compute_mean("The cohort's mean")]
    if reference:
        means.append(reference.compute_mean("The reference"))
    gaps_by_pair: dict[tuple[str, str], list[RatingGap]] = defaultdict(list)
    for gap in (gap for row in learner_rows if not scores[row].alike for gap in scores[row].gaps):
        gaps_by_pair[gap.first, gap.second].append(gap)
    return render_page(
        __package__,
        "report.html",
        ratings=ratings,
        scores=scores,
        reference=reference,
        effects=effects(scores),
        frequent_gaps=sorted(gaps_by_pair.items(), key=lambda item: -len(item[1]))[:_MAX_FREQUENT_GAPS],
        passages=passages or {},
        significance_level=SIGNIFICANCE_LEVEL,
        scatter_url=encode_data_url(draw_cohort(scores)),
        figures=[
            (mean.respondents[0], encode_data_url(draw_network(mean)), encode_data_url(draw_map(mean)))
            for mean in means
        ],
    )
