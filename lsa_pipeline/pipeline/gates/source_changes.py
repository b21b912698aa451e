"""Match the sources of two versions, whose configurations may differ."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from lsa_pipeline.store.manifest import Manifest, SourceStatistics

ERASED = "erased"  # the key in `SourceStatistics.dropped` for the records of erased objects


class SourceSettings(Struct, frozen=True):
    """The part of a manifest's `config.sources` entry that the gates use. Other keys are ignored."""

    kind: str
    path: tuple[str, ...]
    id: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    where: dict[str, tuple[str, ...]] = {}
    group_by: dict[str, str] = {}
    parts: str | None = None
    part_id: tuple[str, ...] = ()
    weight: str | None = None
    wide: bool = False
    background: bool = False
    sheet: str | None = None
    query: str | None = None

    @property
    def has_only_attributes(self) -> bool:
        return bool(self.keep) and not (self.text or self.parts)

    def creates_objects(self, kind: str) -> bool:
        return (kind == self.kind and not self.has_only_attributes) or kind in self.group_by

    def creates_links(self, kind: str, part_kind: str) -> bool:
        if self.parts:
            return (kind, part_kind) == (self.kind, self.parts)
        return kind in self.group_by and part_kind == self.kind

    def fills_column(self, kind: str, column: str) -> bool:
        return kind == self.kind and (bool(self.text) if column == "text" else column in self.keep)


@dataclass(frozen=True)
class RecordedSource:
    """A source as a manifest records it."""

    index: int  # in the configuration's `sources`
    settings: SourceSettings
    statistics: SourceStatistics


@dataclass(frozen=True)
class SourceChange:
    """A source of the previous version, and its match in the candidate."""

    before: RecordedSource
    after: RecordedSource | None  # None if the source was removed from the configuration

    @property
    def newly_erased_count(self) -> int:
        if not self.after:
            return 0
        return max(
            0, self.after.statistics.dropped.get(ERASED, 0) - self.before.statistics.dropped.get(ERASED, 0)
        )


def read_sources(manifest: Manifest) -> list[RecordedSource]:
    """Return the settings and statistics of each source in `manifest`."""
    settings = msgspec.convert(manifest.config["sources"], list[SourceSettings])
    return [
        RecordedSource(index, *pair)
        for index, pair in enumerate(zip(settings, manifest.sources, strict=True))
    ]


def _get_role(source: SourceSettings) -> Hashable:
    return source.kind, source.parts, source.background, source.has_only_attributes


def _get_selection(source: SourceSettings) -> Hashable:
    return source.sheet, source.id, source.text, source.part_id, source.weight, repr(source.where)


# From the most to the least specific. A source keeps its match when it is reordered, when its columns
# change, and when its path changes, as that of a dated export does in every build.
_MATCH_KEYS: list[Callable[[SourceSettings], Hashable]] = [
    lambda source: (source.query or source.path, _get_selection(source), source.keep),
    lambda source: (source.path, _get_selection(source)),
    lambda source: source.path,
    lambda source: (_get_selection(source), source.keep),
    # Attribute sources with another path and other columns have nothing in common.
    lambda source: source.keep[0] if source.has_only_attributes else None,
]


def match_sources(before: list[RecordedSource], after: list[RecordedSource]) -> list[SourceChange]:
    """Return one change for each source in `before`. Sources with equal keys are matched in order."""
    matches: dict[int, RecordedSource] = {}
    for get_key in _MATCH_KEYS:
        matched_indices = {source.index for source in matches.values()}
        unmatched: dict[Hashable, list[RecordedSource]] = {}
        for source in after:
            if source.index not in matched_indices:
                key = _get_role(source.settings), get_key(source.settings)
                unmatched.setdefault(key, []).append(source)
        for source in before:
            key = _get_role(source.settings), get_key(source.settings)
            if source.index not in matches and unmatched.get(key):
                matches[source.index] = unmatched[key].pop(0)
    return [SourceChange(source, matches.get(source.index)) for source in before]
