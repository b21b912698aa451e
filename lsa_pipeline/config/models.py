"""The schema of the configuration.

Field names are YAML keys, and the output of `model_dump` is part of stored fingerprints.
"""

import os
from graphlib import CycleError
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, TypeAdapter, field_validator, model_validator

from lsa_pipeline.encoders import Encoder, load_encoder
from lsa_pipeline.errors import suggest_name
from lsa_pipeline.filesystem.cache_directory import get_default_cache_url
from lsa_pipeline.sources import NameList, Source
from lsa_pipeline.sources.spec import PathOrTable, assign_stream_paths
from lsa_pipeline.text.analyzer import TextAnalyzer, list_languages
from lsa_pipeline.text.weighting import Weighting
from lsa_pipeline.utils.kind_graph import KindGraph
from lsa_pipeline.utils.validation import ConfigModel

# The settings that determine the vocabulary and the SVD.
BASIS_SETTING_NAMES = frozenset(
    {"language", "stop_words", "phrases", "detect_phrases", "min_documents", "max_terms"}
    | {"weighting", "balance", "dimensions", "tolerance", "seed"}
)

_LOWERCASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_PARSE_NONE = BeforeValidator(lambda value: None if str(value).lower() == "none" else value)


class NeighborTableConfig(ConfigModel):
    """A table of the nearest neighbors of every object of one kind.

    Attributes:
        source: The kind whose objects get neighbors (`from` in YAML).
        target: The kind of the neighbors (`to` in YAML).
        top: The number of neighbors of each object.
        approximate: Use approximate nearest neighbor search.
        recall: The target recall of an approximate table.
    """

    source: str = Field(alias="from")
    target: str = Field(alias="to")
    top: int = Field(default=20, ge=1, le=1000)
    approximate: bool = False
    recall: float = Field(default=0.95, gt=0, le=1)

    @property
    def is_approximate(self) -> bool:
        """Whether neighbors may be missed. Only the exact method guarantees a recall of 1."""
        return self.approximate and self.recall < 1


class PhraseDetection(ConfigModel):
    """The thresholds at which two adjacent terms become a phrase.

    Attributes:
        min_count: The minimum number of occurrences of the bigram.
        min_score: The minimum normalized pointwise mutual information.
    """

    min_count: int = Field(default=10, ge=2)
    min_score: float = Field(default=0.5, gt=0, le=1)


class Expectation(ConfigModel):
    """A gate that requires one object to be among the nearest neighbors of another.

    Attributes:
        kind: The kind of the object `id`.
        id: The object whose neighbors are checked.
        near: The id of the expected neighbor.
        to: The kind of the neighbors; by default `kind`.
        within: The maximum rank of the expected neighbor.
    """

    kind: str
    id: str
    near: str
    to: str | None = None
    within: int = Field(default=10, ge=1)


class Evaluation(ConfigModel):
    """Human judgments against which a space is evaluated. `docs/evaluation.md` lists each test's columns.

    Attributes:
        test: The type of evaluation.
        path: The file of judgments, or a pandas, Polars or Arrow table.
        queries: A separate file or table of queries, to which the judgments refer.
        kind: The kind of the judged objects.
        to: The kind of the related objects, if it is not `kind`.
        names: Maps the test's column names to the file's.
        columns: The column names of a file without a header.
        encoding: The text encoding of the files.
        sheet: The worksheet, if the file is a workbook.
    """

    test: Literal["retrieval", "related", "similarity", "choices", "grading"]
    path: PathOrTable
    queries: PathOrTable | None = None
    kind: str | None = None
    to: str | None = None
    names: dict[str, str] = Field(default_factory=dict)
    columns: tuple[str, ...] = ()
    encoding: str = "utf-8"
    sheet: str | None = None


class EvaluationGate(Evaluation):
    """An evaluation that a build must pass.

    Attributes:
        at_least: The minimum score; by default that of the best keyword baseline.
    """

    path: str  # a manifest records the gates, so they cannot have tables
    queries: str | None = None
    at_least: float | None = Field(default=None, ge=-1, le=1)

    @property
    def name(self) -> str:
        return f"{self.test} on {os.path.basename(self.path)}"


class Gates(ConfigModel):
    """The checks that a build must pass to be published.

    Attributes:
        max_shrink: The fraction of objects, links, records or column values that a new version may lose.
        min_neighbours_kept: The minimum overlap with the previous version's nearest neighbors.
        encoder_language: Require that the encoder supports the language of the texts.
        expect: Expected neighbors.
        evaluate: Evaluations against human judgments.
    """

    max_shrink: float = Field(default=0.1, ge=0, le=1)
    min_neighbours_kept: float = Field(default=0.25, ge=0, le=1)
    encoder_language: bool = True
    expect: tuple[Expectation, ...] = ()
    evaluate: tuple[EvaluationGate, ...] = ()


class DriftLimits(ConfigModel):
    """The drift at which an update becomes a full build.

    Attributes:
        folded_in: The limit on the fraction of texts that were folded in.
        unknown_words: The limit on the increase in the fraction of out-of-vocabulary words.
    """

    folded_in: float = Field(default=0.1, ge=0)
    unknown_words: float = Field(default=0.02, ge=0)


class SkillExtraction(ConfigModel):
    """Skill extraction during a build. The keys are the options of `lsa skills extract`."""

    taxonomy: str = Field(min_length=1)
    kinds: NameList = ()
    top: int | None = Field(default=None, ge=1, le=1000)
    encoder: Annotated[str | None, _PARSE_NONE] = "auto"
    classifier: str | None = None
    label: str | None = None
    soft: str | None = None
    translations: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    @property
    def files(self) -> dict[str, str]:
        """The paths of the input files, by key."""
        return self.model_dump(include={"taxonomy", "soft", "translations", "classifier"}, exclude_none=True)


class EncoderPrefixes(ConfigModel):
    """The text that the encoder reads before each query and before each object's text."""

    query: str = ""
    passage: str = ""

    @field_validator("query", "passage")
    @classmethod
    def _separate_from_text(cls, prefix: str) -> str:
        """Add the trailing space that YAML strips, without which the prefix would join the first word."""
        return prefix if not prefix or prefix[-1].isspace() or not prefix[-1].isascii() else f"{prefix} "


class Config(ConfigModel):
    """The validated configuration of a build. `docs/configuration.md` describes every key.

    Create one with `load_config` or `parse_config`, which also resolve its paths.
    """

    store: str = Field(min_length=1)
    work: str | None = None
    sources: tuple[Source, ...] = Field(min_length=1)
    tables: tuple[NeighborTableConfig, ...] = ()

    language: Annotated[str, _LOWERCASE] = "english"
    stop_words: tuple[str, ...] | None = None
    phrases: tuple[str, ...] = ()
    detect_phrases: PhraseDetection | None = None
    min_documents: int = Field(default=2, ge=1)
    max_terms: int = Field(default=200_000, ge=1)
    weighting: Annotated[Weighting, _LOWERCASE] = "log-entropy"
    balance: bool = True
    dimensions: int = Field(default=300, ge=1, le=4096)
    tolerance: float = Field(default=0.01, ge=1e-4, le=0.5)
    seed: int = Field(default=0, ge=0)
    encoder: Annotated[str | None, _PARSE_NONE] = Field(default=None, min_length=1)
    encoder_prefixes: EncoderPrefixes | None = None
    skills: SkillExtraction | None = None

    shard_size: ByteSize = Field(default=ByteSize(16_000_000), ge=100, le=500_000_000)
    driver_memory: ByteSize = Field(default=ByteSize(2_000_000_000), gt=0)
    gates: Gates = Field(default_factory=Gates)
    max_drift: DriftLimits = Field(default_factory=DriftLimits)

    @field_validator("detect_phrases", mode="before")
    @classmethod
    def _expand_boolean(cls, value: Any) -> Any:
        """Treat true as the default thresholds, and false as no phrase detection."""
        if isinstance(value, bool | str):
            return {} if TypeAdapter(bool).validate_python(value) else None
        return value

    @field_validator("sources")
    @classmethod
    def _assign_stream_paths(cls, sources: tuple[Source, ...]) -> tuple[Source, ...]:
        return assign_stream_paths(sources)

    @field_validator("language")
    @classmethod
    def _validate_language(cls, language: str) -> str:
        if language not in list_languages():
            raise ValueError(f"unknown language {language!r}. {suggest_name(language, list_languages())}")
        return language

    @model_validator(mode="after")
    def _validate_across_fields(self) -> Self:
        if self.encoder_prefixes and not self.encoder:
            raise ValueError("`encoder_prefixes` needs `encoder` as well")
        published = self.kind_graph
        for source in self.sources:
            if source.background and source.kind in published:
                raise ValueError(f"the kind {source.kind!r} is both background and published")
        if len({kind.casefold() for kind in published}) < len(published):
            raise ValueError(f"two kinds differ only in letter case, among {', '.join(published)}")
        if not published:
            raise ValueError("every source is background, so there is nothing to publish")
        gates: list[Expectation | Evaluation] = [*self.gates.expect, *self.gates.evaluate]
        for location, kind in [
            *((f"the parts of {kind}", part) for kind, parts in published.items() for part in parts),
            *(("tables", kind) for table in self.tables for kind in (table.source, table.target)),
            *(("gates", kind) for gate in gates for kind in (gate.kind, gate.to) if kind),
            *(("skills", kind) for kind in (self.skills.kinds if self.skills else ())),
        ]:
            if kind not in published:
                raise ValueError(
                    f"{location}: no published kind is called {kind!r}. {suggest_name(kind, published)}"
                )
        if len({(table.source, table.target) for table in self.tables}) < len(self.tables):
            raise ValueError("tables: the same pair of kinds is listed twice")
        try:
            published.sort_topologically()
        except CycleError as error:
            raise ValueError(f"a kind cannot be a part of itself: {' in '.join(error.args[1])}") from None
        for phrase in self.phrases:
            if len(TextAnalyzer(self.language).tokenize(phrase)) < 2:
                raise ValueError(f"phrases: expected two words or more, found {phrase!r}")
        return self

    @property
    def kind_graph(self) -> KindGraph:
        """The published kinds, each with the kinds of its direct parts."""
        return KindGraph(self.sources)

    def get_assembled_kinds(self) -> set[str]:
        """Return the kinds whose objects combine several rows: parts, attributes or text."""
        attribute_kinds = {source.kind for source in self.sources if source.keep and not source.text}
        return attribute_kinds.union(self.kind_graph.composed_kinds)

    def get_basis_settings(self) -> dict[str, Any]:
        """Return the settings that determine the vocabulary and the SVD."""
        return self.model_dump(mode="json", include=set(BASIS_SETTING_NAMES))

    def get_content_settings(self) -> dict[str, Any]:
        """Return the settings that determine the published content, without those of execution and gates."""
        return self.get_basis_settings() | self.model_dump(mode="json", include={"sources", "tables"})

    def load_encoder(self) -> Encoder | None:
        """Load `encoder` with `encoder_prefixes`, or return None if there is no encoder."""
        prefixes = self.encoder_prefixes.model_dump() if self.encoder_prefixes else None
        return load_encoder(self.encoder, prefixes=prefixes) if self.encoder else None

    def get_cache_url(self) -> str:
        """Return the URL of the cache directory: `work`, or by default a sibling of the store."""
        return self.work or get_default_cache_url(self.store)
