"""The result of a build, and its rendering as text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from lsa_pipeline.store.manifest import Manifest

type Outcome = Literal["published", "unchanged", "superseded"]
type TextTable = list[list[str]]  # the first row is the header


@dataclass(frozen=True)
class BuildSummary:
    """The result of `build_space`.

    Attributes:
        outcome: `published`; `unchanged`, if the store already covers this input and these settings; or
            `superseded`, if a later build, rollback or erasure committed first.
        store: The absolute path or the URL of the store.
        version: The number of the current version, which is this build's only if it published.
        manifest: The manifest of that version.
        timings: The seconds that each stage of this build took.
    """

    outcome: Outcome
    store: str
    version: int
    manifest: Manifest
    timings: dict[str, float]


def format_sections(summary: BuildSummary) -> Iterator[str | TextTable]:
    """Yield the paragraphs and tables that describe `summary`."""
    location = f"version {summary.version} of {summary.store}"
    if summary.outcome == "unchanged":
        yield f"Nothing to publish: this input and these settings are already covered by {location}."
    elif summary.outcome == "superseded":
        yield f"Not published: a later build, rollback or erasure committed first, and {location} is current."
    else:
        yield f"Published {location} in {sum(summary.timings.values()):.1f} s."
        yield from _format_manifest(summary.manifest)


def format_markdown(summary: BuildSummary) -> str:
    """Render `summary` as Markdown, with the names from the input escaped."""
    return "\n\n".join(
        _escape_markdown(section) if isinstance(section, str) else _format_markdown_table(section)
        for section in format_sections(summary)
    )


def _format_manifest(manifest: Manifest) -> Iterator[str | TextTable]:
    yield [["source", "read", "kept", "dropped"]] + [
        [
            source.kind,
            f"{source.read:,}",
            f"{source.kept:,}",
            ", ".join(f"{count:,} {reason}" for reason, count in source.dropped.items()) or "0",
        ]
        for source in manifest.sources
    ]
    for source in manifest.sources:
        if source.omitted:
            counts = ", ".join(f"{count:,} {reason}" for reason, count in source.omitted.items())
            yield f"Omitted from the files of {source.kind}: {counts}."
    targets: dict[str, list[str]] = {kind: [] for kind in manifest.kinds}
    for table in manifest.tables:
        recall = "" if table.recall is None else f", recall {table.recall:.3f}"
        targets[table.source].append(f"{table.target} (top {table.top}{recall})")
    yield [["kind", "objects", "tables to"]] + [
        [kind, f"{files.count:,}", ", ".join(targets[kind])] for kind, files in manifest.kinds.items()
    ]
    basis = manifest.basis
    yield (
        f"Basis {basis.id}: {basis.terms.rows:,} terms from {basis.documents:,} texts; "
        f"{len(basis.singular_values)} dimensions explain {basis.variance_explained:.1%} of the variance."
    )
    if embeddings := manifest.sentences:
        yield f"Sentence vectors by {embeddings.model}: {embeddings.encoded:,} texts were new to it."
    if skills := manifest.skills:
        row_count = sum(file.rows for files in skills.kinds.values() for file in files)
        yield f"Skills by {skills.method}: {row_count:,} found; {skills.extracted:,} texts were new to it."
    if drift := manifest.drift:
        yield (
            f"Drift: {drift.folded_in_share:.1%} of the objects are folded in; "
            f"{drift.unknown_share:.1%} of the words are unknown, "
            f"against {basis.unknown_share:.1%} at the last full build."
        )
    yield from (f"Overridden gate, {gate.name}: {gate.detail}." for gate in manifest.gates if not gate.passed)
    yield from (f"Note: {notice}" for notice in manifest.notices)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#!~])", r"\\\1", " ".join(text.split()))


def _format_markdown_table(rows: TextTable) -> str:
    header, *body = (f"| {' | '.join(map(_escape_markdown, row))} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])
