"""The API's request and response schemas. Field names are public parameter names and JSON keys."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from lsa_pipeline.space import Evidence, Hit, Ranking, SimilarityMetric
from lsa_pipeline.web.request_limits import MAX_CONDITIONS, MAX_TEXTS, MAX_TOP, QueryText
from lsa_pipeline.web.space_registry import VersionEntry

Texts = Annotated[list[str], Field(max_length=MAX_TEXTS)]
ResultCount = Annotated[int, Field(ge=1, le=MAX_TOP)]
Aligned = Annotated[bool, Field(description="Return vectors in the `frame`, comparable across versions.")]
Conditions = Annotated[
    list[str], Field(max_length=MAX_CONDITIONS, description="COLUMN=VALUE, COLUMN>=LOW or COLUMN<=HIGH")
]


class _RequestModel(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelled filter must not be ignored silently


class VersionQuery(_RequestModel):
    version: str | None = Field(None, description="A number or tag; by default the current version.")


class _SearchOptions(_RequestModel):
    kind: list[str] | str = Field([], description="By default every kind.")
    top: ResultCount = 10
    where: Conditions = []
    ranking: Ranking = "blended"


class SearchQuery(_SearchOptions, VersionQuery):
    text: QueryText
    kind: list[str] = Field([], description="By default every kind.")
    explain: bool = Field(True, description="Add each hit's words, snippet, source and kept columns.")


class BatchSearchRequest(_SearchOptions):
    texts: Annotated[list[QueryText], Field(max_length=MAX_TEXTS)]
    explain: bool = False


class SimilarQuery(VersionQuery):
    kind: str
    id: str
    to: str | None = None
    top: ResultCount = 10
    where: Conditions = []
    ranking: SimilarityMetric = "cosine"
    explain: bool = False


class PageQuery(VersionQuery):
    offset: int = Field(0, ge=0)
    limit: ResultCount = 100
    where: Conditions = []


class VectorQuery(VersionQuery):
    aligned: Aligned = False


class EmbedRequest(_RequestModel):
    texts: Texts
    aligned: Aligned = False


class CompareRequest(_RequestModel):
    texts: Texts
    others: Texts
    score: Ranking = "cosine"


@dataclass
class VersionedResponse:
    version: int


@dataclass
class HitsResponse(VersionedResponse):
    hits: list[Evidence] | list[Hit]


@dataclass
class SearchResponse(HitsResponse):
    unknown_words: list[str]
    reason: str | None


@dataclass
class BatchSearchResponse(VersionedResponse):
    results: list[SearchResponse]


@dataclass
class EmbedResponse(VersionedResponse):
    basis: str
    vectors: list[list[float]]
    without_direction: list[int]
    frame: str
    aligned: bool


@dataclass
class CompareResponse(VersionedResponse):
    scores: list[list[float]]


@dataclass
class ObjectListResponse(VersionedResponse):
    total: int
    objects: list[dict[str, Any]]


@dataclass
class ObjectResponse(VersionedResponse):
    object: dict[str, Any]
    vector: list[float]
    parts: list[dict[str, Any]]
    basis: str
    frame: str
    aligned: bool


@dataclass
class VersionsResponse(VersionedResponse):
    kinds: dict[str, int]
    dimensions: int
    basis: str
    versions: list[VersionEntry]
    frame: str
