"""The manifest, which describes one build. `docs/store-format.md` specifies it.

The field names are the stored JSON keys, so they cannot change.
"""

from typing import Any, Literal

from msgspec import Struct, json

from lsa_pipeline.errors import StoreError
from lsa_pipeline.filesystem import StoredFile

BASE_FORMAT = 1
# For a version with sentence embeddings or skills, whose files a reader of format 1 would ignore.
EXTENDED_FORMAT = 2
# For a version of analyzer version 2, some of whose terms a reader of format 2 would never find.
SPELLING_FORMAT = 3
# Within a build's directory. Release 0.1.0 reads such a build, but leaves these behind when it deletes it.
ROTATION_FILE = "rotation.arrow"
REFERENCE_TERMS_FILE = "reference-terms.arrow"
CHANGE_DIRECTORY = "changes"


class InputFileRecord(Struct, frozen=True):
    """A source file that the build read; or the root of a table, or the result of a query."""

    path: str
    size: int
    fingerprint: str  # XXH3-128 of the content; in release 0.1.0, the ETag for an S3 object
    etag: str = ""  # of a remote file
    snapshot: str = ""  # of a table or a database, such as "delta:3"
    bank_format: str = ""  # of a file that was read as an exam bank, such as "gift"


class SourceStatistics(Struct, frozen=True):
    """The record counts of a source: `read` equals `kept` plus the sum of `dropped`."""

    kind: str
    path: str
    read: int
    kept: int
    dropped: dict[str, int]  # by reason
    omitted: dict[str, int] = {}  # content inside the files that was not read, such as hidden text, by reason


class KindFiles(Struct, frozen=True):
    """A published kind. `objects[i]`, `vectors[i]` and `keywords[i]` have the same rows in order."""

    count: int
    without_direction: int  # the number of zero vectors
    objects: list[StoredFile]  # Parquet: id, text, kept columns
    vectors: list[StoredFile]  # Arrow: id, vector
    parts: list[StoredFile]  # Parquet: owner, kind, id, weight
    keywords: list[StoredFile]  # Arrow: see `KeywordBlock`


class TableFiles(Struct, frozen=True):
    """A table of the `top` nearest objects of kind `target` for each object of kind `source`."""

    source: str
    target: str
    top: int
    files: list[StoredFile]  # Parquet: source, target, rank, score
    recall: float | None = None  # measured on a sample; None for an exact table


class EmbeddingFiles(Struct, frozen=True):
    """One kind's sentence embeddings, partitioned and ordered like its objects."""

    vectors: list[StoredFile]  # Arrow: id, vector; and text_hash, unless the kind is composed
    moments: StoredFile  # Arrow: vector. The mean, and then the rows of the covariance matrix


class Embeddings(Struct, frozen=True):
    """The encoder's output. A query must be encoded by a model with the same `fingerprint`."""

    model: str
    fingerprint: str
    dimensions: int
    encoded: int  # the number of texts whose embedding was not cached
    kinds: dict[str, EmbeddingFiles]
    revision: str | None = None  # the commit hash of a model from the hub
    prefixes: dict[str, str] = {}  # `query` and `passage`, if they replace the prompts in the model's files


class SkillFiles(Struct, frozen=True):
    """The output of skill extraction."""

    method: str
    fingerprint: str  # of the taxonomy, the models and the settings
    extracted: int  # the number of texts whose skills were not cached
    kinds: dict[str, list[StoredFile]]  # Parquet: id, skill, label, type, score, evidence


class AnalyzerSettings(Struct, frozen=True):
    """The arguments of the `TextAnalyzer` that converts text to this space's terms."""

    language: str
    stop_words: list[str]
    phrases: list[str]  # each is its stems, joined by spaces
    acronyms: list[str] = []
    version: int = 1  # of the rules; release 0.1.0 did not store it


class Basis(Struct, frozen=True):
    """The vocabulary and the SVD. Vectors are comparable only if their bases have the same `id`."""

    id: str
    rule: AnalyzerSettings
    weighting: Literal["log-entropy", "tf-idf", "none"]
    # The number of texts that the weights were computed from, including background texts.
    documents: int
    terms: StoredFile  # Parquet: term, word, documents, occurrences, weight
    term_vectors: StoredFile  # Arrow: term, vector (the term's row of the singular vectors)
    singular_values: list[float]
    residuals: list[float]  # per dimension, relative to the squared singular value
    converged: bool
    steps: int  # of the Lanczos iteration
    variance_explained: float  # fraction of the matrix's sum of squares
    unknown_share: float  # fraction of the published texts' words that are out of vocabulary


class Drift(Struct, frozen=True):
    """How far updates have moved a space from the corpus that its basis was computed on."""

    folded_in_share: float
    unknown_share: float


class FrameFit(Struct, frozen=True):
    """How well the best rotation maps a new basis to the basis of the version `base_version`."""

    base_version: int
    objects: int  # the number of unchanged objects that were sampled
    # Between their two aligned vectors; on held-out objects if there are enough. None if `objects` is 0.
    mean_cosine: float | None
    fifth_percentile_cosine: float | None
    term_cosine: float  # between the two aligned matrices of the most frequent terms


class Frame(Struct, frozen=True):
    """The reference frame. Aligned vectors are comparable only if their frames have the same `id`."""

    id: str  # the id of the basis that started the frame
    rotation: StoredFile | None = None  # Arrow: vector, the rows of the matrix. None for the identity
    fit: FrameFit | None = None  # None if no rotation was fitted, as in an update
    rotation_count: int = 0  # the number of fitted rotations that were composed since the frame started
    # Arrow: vector, a row for each of the first terms of the vocabulary. An erasure deletes this file
    reference_terms: StoredFile | None = None


class KindChangeFiles(Struct, frozen=True):
    """The lists of one kind. Each file is Parquet, with the column id."""

    added: list[StoredFile]
    changed: list[StoredFile]
    removed: list[StoredFile] | None  # None if withheld by an erasure, which may also delete these files


class ChangeFiles(Struct, frozen=True):
    """The objects that differ from those of the version that was current when the build began."""

    since_version: int
    since_build: str
    kinds: dict[str, KindChangeFiles]

    def list_removal_files(self) -> list[StoredFile]:
        """Return the lists of removed ids of all kinds."""
        return [file for kind in self.kinds.values() for file in kind.removed or ()]


class GateResult(Struct, frozen=True):
    """The outcome of one quality gate."""

    name: str
    passed: bool
    detail: str


class Manifest(Struct, frozen=True):
    """The files, inputs, settings and statistics of one build."""

    format: int
    created: str  # ISO 8601, UTC
    package_version: str
    config: dict[str, Any]
    fingerprint: str  # of the input and the settings: equal fingerprints give equal spaces
    inputs: list[InputFileRecord]
    sources: list[SourceStatistics]
    basis: Basis
    kinds: dict[str, KindFiles]
    tables: list[TableFiles]
    timings: dict[str, float]  # seconds by stage
    notices: list[str] = []
    gates: list[GateResult] = []
    drift: Drift | None = None  # None after a full build
    sentences: Embeddings | None = None
    skills: SkillFiles | None = None
    frame: Frame | None = None  # None in release 0.1.0, where each basis is its own frame
    changes: ChangeFiles | None = None  # None without an intact previous version, and in release 0.1.0

    @property
    def frame_id(self) -> str:
        """The id of the reference frame of the aligned vectors."""
        return self.frame.id if self.frame else self.basis.id

    def list_erasable_files(self) -> list[StoredFile]:
        """Return the files that an erasure may delete from a retained build."""
        files = [self.frame.reference_terms] if self.frame and self.frame.reference_terms else []
        return files + (self.changes.list_removal_files() if self.changes else [])

    def list_files(self) -> list[StoredFile]:
        """Return every file of the build except the manifest itself."""
        files = [self.basis.terms, self.basis.term_vectors]
        for kind in self.kinds.values():
            files += kind.objects + kind.vectors + kind.parts + kind.keywords
        for embedding_files in self.sentences.kinds.values() if self.sentences else ():
            files += [*embedding_files.vectors, embedding_files.moments]
        for skill_files in self.skills.kinds.values() if self.skills else ():
            files += skill_files
        if self.frame and self.frame.rotation:
            files.append(self.frame.rotation)
        for changes in self.changes.kinds.values() if self.changes else ():
            files += changes.added + changes.changed
        files += self.list_erasable_files()
        return files + [file for table in self.tables for file in table.files]


class _FormatHeader(Struct):
    format: int


def select_format(basis: Basis, *, has_extensions: bool) -> int:
    """Return the lowest format whose readers give correct results. Extensions are embeddings and skills."""
    if basis.rule.version > 1:
        return SPELLING_FORMAT
    return EXTENDED_FORMAT if has_extensions else BASE_FORMAT


def require_supported_format(data: bytes, location: str) -> None:
    """Raise StoreError if the manifest or log entry `data`, read from `location`, has a newer format."""
    if (format_number := json.decode(data, type=_FormatHeader).format) > SPELLING_FORMAT:
        raise StoreError(
            f"{location} has format {format_number}, and this release reads up to {SPELLING_FORMAT}. "
            "Upgrade lsa-pipeline."
        )


def decode_manifest(data: bytes, location: str) -> Manifest:
    """Decode a manifest that was read from `location`. Raises StoreError if it has a newer format."""
    require_supported_format(data, location)
    return json.decode(data, type=Manifest)
