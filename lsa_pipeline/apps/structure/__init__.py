"""The cognitive structure test. Figures are in `drawing`, and the HTML report is in `report`."""

from lsa_pipeline.apps.structure.cohort import RatingGap, RespondentScore, score_cohort
from lsa_pipeline.apps.structure.comparison import Effect, effects
from lsa_pipeline.apps.structure.elicitation import interview, questionnaire
from lsa_pipeline.apps.structure.geometry import (
    TermMap,
    Triad,
    compute_pathfinder_networks,
    find_inconsistent_triads,
    term_map,
)
from lsa_pipeline.apps.structure.ratings import Rating, Ratings, Respondent, Scale, collect
from lsa_pipeline.apps.structure.reference import SuggestedPassage, readings, space_ratings
from lsa_pipeline.apps.structure.spreading_activation import Harmony, HarmonyBatch, harmonies, harmony
from lsa_pipeline.apps.structure.table_readers import read_ratings, read_terms
from lsa_pipeline.apps.structure.term_selection import ProposedTerm, propose_terms

__all__ = [
    "Effect",
    "Harmony",
    "HarmonyBatch",
    "ProposedTerm",
    "Rating",
    "RatingGap",
    "Ratings",
    "Respondent",
    "RespondentScore",
    "Scale",
    "SuggestedPassage",
    "TermMap",
    "Triad",
    "collect",
    "compute_pathfinder_networks",
    "effects",
    "find_inconsistent_triads",
    "harmonies",
    "harmony",
    "interview",
    "propose_terms",
    "questionnaire",
    "read_ratings",
    "read_terms",
    "readings",
    "score_cohort",
    "space_ratings",
    "term_map",
]
