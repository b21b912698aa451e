"""The reader of a space. It imports none of Dask, Prefect, scikit-learn and pydantic.

Applications import only from this module.
"""

from lsa_pipeline.space.options import ReaderOptions
from lsa_pipeline.space.schema import Schema
from lsa_pipeline.space.search.explanation import Evidence, format_citation
from lsa_pipeline.space.search.filters import Where, parse_where
from lsa_pipeline.space.search.retrieval import Hits, Ranking, SimilarityMetric
from lsa_pipeline.space.search.score_fusion import (
    ENCODER_WEIGHT,
    fuse_encoder_scores,
    interpolate_scores,
    sum_standardized_scores,
)
from lsa_pipeline.space.search.top_k import Hit, validate_top
from lsa_pipeline.space.space import Space, open_candidate, open_space
from lsa_pipeline.space.storage.name_index import is_title_column
from lsa_pipeline.utils.results import ResultList

__all__ = [
    "ENCODER_WEIGHT",
    "Evidence",
    "Hit",
    "Hits",
    "Ranking",
    "ReaderOptions",
    "ResultList",
    "Schema",
    "SimilarityMetric",
    "Space",
    "Where",
    "format_citation",
    "fuse_encoder_scores",
    "interpolate_scores",
    "is_title_column",
    "open_candidate",
    "open_space",
    "parse_where",
    "sum_standardized_scores",
    "validate_top",
]
