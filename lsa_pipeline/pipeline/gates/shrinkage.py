"""The gates of `max_shrink`, which stop incomplete input from replacing complete input."""

import math
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from lsa_pipeline.pipeline.gates.published_counts import PublishedCounts
from lsa_pipeline.pipeline.gates.source_changes import (
    ERASED,
    RecordedSource,
    SourceChange,
    SourceSettings,
    match_sources,
)
from lsa_pipeline.store.manifest import GateResult, SourceStatistics

_SMALL_COUNT = 50  # a lower count gets the allowance of this count
_MAX_SMALL_SHRINK = 1 / 3  # but by no more than this fraction
_FILTERED_REASON = "not chosen by `where`"  # the key in `SourceStatistics.dropped`


def get_allowed_loss(count: int, max_shrink: float, removed_fraction: float = 0) -> int:
    """Return how far `count` may fall. `removed_fraction` is from `_get_removed_fraction`."""
    small_loss = min(
        max_shrink * max(count, _SMALL_COUNT) + removed_fraction * count,
        max(1, _MAX_SMALL_SHRINK * count, math.ceil(removed_fraction * count)),
    )
    return math.floor(max(max_shrink * count, small_loss) + 1e-9)  # 0.29 * 100 is below 29


@dataclass(frozen=True)
class ShrinkGates:
    """Compares the objects, links, values and records of a candidate with those of the previous version."""

    before: PublishedCounts
    after: PublishedCounts
    previous_number: int
    max_shrink: float

    def check_all(self) -> Iterator[GateResult]:
        for kind in self.before.manifest.kinds:
            yield self._check_size(kind)
        kinds = self.after.manifest.kinds
        configured = [source.settings for source in self.after.sources]
        for kind, part_kind in self.before.links:
            if any(source.creates_links(kind, part_kind) for source in configured):
                yield self._check_links(kind, part_kind)
        for kind, column in self.before.values:
            if column == "text" and (kind, column) not in self.after.values:
                continue  # the kind has no parts any more, so every object has text
            if kind in kinds and any(source.fills_column(kind, column) for source in configured):
                yield self._check_column(kind, column)
        for change in self._changes:
            if change.after:
                yield self._check_kept_records(change, change.after)
                yield from self._check_dropped_records(change.before.statistics, change.after)

    @cached_property
    def _changes(self) -> list[SourceChange]:
        return match_sources(self.before.sources, self.after.sources)

    def _check_size(self, kind: str) -> GateResult:
        name, old = f"size of {kind}", self.before.manifest.kinds[kind]
        previous_count = old.count - old.without_direction
        if not (new := self.after.manifest.kinds.get(kind)):
            detail = (
                f"0 objects, since no source has this kind; version {self.previous_number} has "
                f"{previous_count:,}, and gates.max_shrink is {self.max_shrink:g}"
            )
            return GateResult(name, False, detail)
        contributes = partial(SourceSettings.creates_objects, kind=kind)
        baseline = previous_count - self._count_removed(contributes) - self._count_erased(contributes)
        count = new.count - new.without_direction
        return self._compare_counts(name, "objects with a non-zero vector", count, previous_count, baseline)

    def _check_links(self, kind: str, part_kind: str) -> GateResult:
        previous_count = self.before.links[kind, part_kind]
        contributes = partial(SourceSettings.creates_links, kind=kind, part_kind=part_kind)
        # A record of a wide source has any number of links, so no baseline follows from its record count.
        if self._count_removed(lambda source: contributes(source) and source.wide):
            baseline = 0
        else:
            baseline = previous_count - self._count_removed(contributes) - self._count_erased(contributes)
        return self._compare_counts(
            f"links from {kind} to {part_kind}",
            "links with a weight above 0",
            self.after.links[kind, part_kind],
            previous_count,
            baseline,
            self._get_removed_fraction(kind),
        )

    def _check_column(self, kind: str, column: str) -> GateResult:
        previous_count = self.before.values[kind, column]
        removed_count = self._count_removed(partial(SourceSettings.fills_column, kind=kind, column=column))
        # Lost objects are reported by the size gate, so their values are not expected here.
        remaining_fraction = self.after.manifest.kinds[kind].count / self.before.manifest.kinds[kind].count
        baseline = math.floor(min(previous_count - removed_count, previous_count * remaining_fraction))
        count = self.after.values[kind, column]
        return self._compare_counts(
            f"column {column!r} of {kind}", "non-blank values", count, previous_count, baseline
        )

    def _check_kept_records(self, change: SourceChange, source: RecordedSource) -> GateResult:
        settings, previous_count = source.settings, change.before.statistics.kept
        unpublished_count = self._count_unpublished(change.before)
        if not source.statistics.kept and not settings.has_only_attributes:
            unpublished_count = 0  # it is the total of several sources, and must not hide an empty one
        return self._compare_counts(
            f"records of {_describe_source(source)}",
            "records kept",
            source.statistics.kept,
            previous_count,
            previous_count - max(change.newly_erased_count, unpublished_count),
            self._get_removed_fraction(settings.kind) if settings.parts else 0,
        )

    def _check_dropped_records(
        self, previous: SourceStatistics, source: RecordedSource
    ) -> Iterator[GateResult]:
        reasons = _get_error_counts(source.statistics)
        if not (count := sum(reasons.values())):
            return
        previous_count = sum(_get_error_counts(previous).values())
        total, previous_total = source.statistics.kept + count, previous.kept + previous_count
        # The previous count, or more if the source has grown.
        baseline = math.ceil(previous_count * max(1, total / max(1, previous_total)))
        maximum = baseline + get_allowed_loss(total, self.max_shrink)
        breakdown = ", ".join(f"{reason}: {reason_count:,}" for reason, reason_count in reasons.items())
        detail = (
            f"{count:,} of {total:,} ({breakdown}); "
            f"version {self.previous_number} has {previous_count:,} of {previous_total:,}, "
            f"and gates.max_shrink {self.max_shrink:g} allows {maximum:,}"
        )
        yield GateResult(f"dropped records of {_describe_source(source)}", count <= maximum, detail)

    def _compare_counts(
        self,
        name: str,
        unit: str,
        count: int,
        previous_count: int,
        baseline: int,
        removed_fraction: float = 0,
    ) -> GateResult:
        """`baseline` is `previous_count` less what was erased or removed from the configuration."""
        minimum = 0
        if baseline > 0:
            minimum = max(1, baseline - get_allowed_loss(baseline, self.max_shrink, removed_fraction))
        detail = (
            f"{count:,} {unit}; version {self.previous_number} has {previous_count:,}, "
            f"and gates.max_shrink {self.max_shrink:g} requires {minimum:,}"
        )
        return GateResult(name, count >= minimum, detail)

    def _get_removed_fraction(self, kind: str) -> float:
        """Return the fraction of a small kind's objects that were removed. Its links may fall by as much."""
        old, new = self.before.manifest.kinds[kind], self.after.manifest.kinds[kind]
        return max(0, 1 - new.count / old.count) if old.count < _SMALL_COUNT else 0

    def _count_removed(self, contributes: Callable[[SourceSettings], bool]) -> int:
        """Count the records of sources that no longer contribute, because the configuration changed."""
        return sum(
            change.before.statistics.kept
            for change in self._changes
            if contributes(change.before.settings)
            and not (change.after and contributes(change.after.settings))
        )

    def _count_erased(self, contributes: Callable[[SourceSettings], bool]) -> int:
        """Count the records that are now dropped as erased, and that the previous version may still hold."""
        return sum(
            max(0, change.newly_erased_count - self._count_unpublished(change.before))
            for change in self._changes
            if contributes(change.before.settings)
        )

    def _count_unpublished(self, source: RecordedSource) -> int:
        """Return an upper bound on the records that the previous version counts as kept but does not hold.

        A version published by an erasure has its predecessor's statistics. The difference from its files is
        known only where one record makes one object or link, as the candidate shows; otherwise this is 0.
        """
        settings = source.settings
        if settings.background:
            return 0
        if settings.has_only_attributes:
            value_count = max(self.before.values[settings.kind, column] for column in settings.keep)
            return max(0, source.statistics.kept - value_count)
        if _count_excess_records(self.after, settings):
            return 0
        return max(0, _count_excess_records(self.before, settings))


def _count_excess_records(counts: PublishedCounts, source: SourceSettings) -> int:
    """Count the kept records of all sources like `source`, less the objects or links that they make."""
    kind, parts = source.kind, source.parts
    kept_count = sum(
        other.statistics.kept
        for other in counts.sources
        if (other.settings.kind, other.settings.parts) == (kind, parts)
        and not other.settings.has_only_attributes
    )
    if parts and not source.wide:
        return kept_count - counts.links[kind, parts]
    if not parts and (kind, "text") in counts.values:
        return kept_count - counts.values[kind, "text"]
    return kept_count - (files.count if (files := counts.manifest.kinds.get(kind)) else 0)


def _get_error_counts(statistics: SourceStatistics) -> dict[str, int]:
    """Return the counts of dropped records by reason, without those dropped on purpose."""
    return {
        reason: count
        for reason, count in statistics.dropped.items()
        if reason not in (ERASED, _FILTERED_REASON)
    }


def _describe_source(source: RecordedSource) -> str:
    """Name `source` without its directory, since the web application shows the gates' names."""
    first, *others = source.settings.path
    name = posixpath.basename(first) + (f" and {len(others):,} more" if others else "")
    return f"sources[{source.index}] ({source.settings.kind}, {name})"
