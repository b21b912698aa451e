"""The leaf texts of composed objects, with their citations and document order."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.errors import InputError
from lsa_pipeline.space import Hit, Space, format_citation

CONTEXT_RADIUS = 2  # passages on each side of a passage that form its context

_MAX_SMOOTHING_FACTOR = 2
_CITATION_COLUMNS = ["document", "heading", "page", "order"]
_REFERENCE_HEADING_PATTERN = re.compile(
    r"(?:^|[>/] ?|\b(?:appendix|section) \w+\W+)"
    r"(?:index|table of contents|references|bibliography|preface|foreword"
    r"|(?:list of (?:figures|tables)|(?:list of )?(?:abbreviations|acronyms))(?: and \w+)?)(?: >|$)"
    r"|^contents(?: >|$)|(?<![a-z])glossary",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TextUnit:
    """A passage, a task or an exam item.

    Attributes:
        kind: The object's kind.
        id: The object's id.
        text: The object's text.
        source: A citation: the document, heading and page, or else the kind and id.
        document: The document's name; empty if the object is not a passage.
        heading: The heading path within the document.
        page: The page number, if the document has pages.
    """

    kind: str
    id: str
    text: str
    source: str
    document: str = ""
    heading: str = ""
    page: int | None = None


def find_leaf_links(space: Space, kind: str, ids: Sequence[str] = ()) -> pa.Table:
    """Return sorted (owner, kind, id) rows that link objects to their transitive, uncomposed parts.

    Empty `ids` selects all objects of `kind`. An uncomposed object is linked to itself.
    """
    space.rows(kind, ids)  # raises NotFoundError for an unknown kind or id
    owners = pa.array(list(dict.fromkeys(ids)) or space.ids(kind), pa.string())
    self_links = pa.table({"owner": owners, "kind": pa.repeat(kind, len(owners)), "id": owners})
    if not space.schema[kind]:
        return self_links
    names, leaf_links = self_links.column_names, [self_links.slice(0, 0)]
    links = space.links(kind).filter(pc.field("owner").isin(owners) & (pc.field("weight") > 0))
    links = links.select(names).cast(self_links.schema)
    for part_kind in links["kind"].unique().to_pylist():
        part_links = links.filter(pc.field("kind") == part_kind)
        if space.schema[part_kind]:
            nested_links = find_leaf_links(space, part_kind, part_links["id"].unique().to_pylist())
            part_links = (
                part_links.select(["owner", "id"])
                .rename_columns(["owner", "part"])
                .join(nested_links.rename_columns(["part", "kind", "id"]), "part", join_type="inner")
            )
        leaf_links.append(part_links.select(names))
    distinct_links = pa.concat_tables(leaf_links).group_by(names).aggregate([])
    return distinct_links.sort_by([(name, "ascending") for name in names])


def group_owners_by_part(links: pa.Table) -> dict[str, list[str]]:
    """Return the owner ids of each part id in a table from `find_leaf_links`."""
    groups = links.group_by("id", use_threads=False).aggregate([("owner", "list")])
    return dict(zip(groups["id"].to_pylist(), groups["owner_list"].to_pylist(), strict=True))


def load_texts(space: Space, kind: str, ids: Sequence[str] | None = None) -> list[TextUnit]:
    """Return the objects `ids`, or all of `kind`: passages in document order, other objects by id."""
    table = space.objects(kind) if ids is None else space.objects(kind).take(space.rows(kind, ids))
    citation_columns = [name for name in _CITATION_COLUMNS if name in table.column_names]
    sort_keys = ["document", "order", "id"] if citation_columns == _CITATION_COLUMNS else ["id"]
    return [
        TextUnit(
            kind,
            row["id"],
            row["text"] or "",
            format_citation(Hit(kind, row["id"], 0), row),
            str(row.get("document") or ""),
            str(row.get("heading") or ""),
            row.get("page"),
        )
        for row in table.select(["id", "text", *citation_columns])
        .sort_by([(key, "ascending") for key in sort_keys])
        .to_pylist()
    ]


def collect_texts(space: Space, kind: str, ids: Sequence[str] = ()) -> dict[TextUnit, list[str]]:
    """Map each leaf text of the objects `ids`, or of all objects of `kind`, to the ids of its owners."""
    links, owners_by_text = find_leaf_links(space, kind, ids), dict[TextUnit, list[str]]()
    for leaf_kind in links["kind"].unique().to_pylist():
        owners = group_owners_by_part(links.filter(pc.field("kind") == leaf_kind))
        owners_by_text |= {unit: owners[unit.id] for unit in load_texts(space, leaf_kind, list(owners))}
    return owners_by_text


def require_texts(space: Space, kind: str, ids: Sequence[str] = ()) -> dict[TextUnit, list[str]]:
    """Return `collect_texts`. Raises InputError if one of `ids`, or the whole kind, has no text."""
    owners_by_text = collect_texts(space, kind, ids)
    owners_with_text = {owner for unit, owners in owners_by_text.items() if unit.text for owner in owners}
    if empty_ids := [id for id in ids if id not in owners_with_text]:
        raise InputError(
            f"The {kind} {empty_ids[0]!r} has no parts with text, so there is nothing to compare."
        )
    if not owners_with_text:
        raise InputError(f"No {kind} has any text, so there is nothing to compare.")
    return owners_by_text


def find_most_common_kind(units: Iterable[TextUnit]) -> str:
    """Return the kind of the largest number of `units`."""
    return Counter(unit.kind for unit in units).most_common(1)[0][0]


def is_reference_matter(passage: TextUnit) -> bool:
    """Return whether `passage` is in front or back matter, such as a preface, a glossary or an index."""
    return any(map(_REFERENCE_HEADING_PATTERN.search, (passage.heading, passage.document)))


def smooth_scores(scores: np.ndarray, passages: Sequence[TextUnit]) -> np.ndarray:
    """Raise each score to its highest moving average within its document, up to `CONTEXT_RADIUS`.

    One step of a procedure carries little signal alone, and belongs with its neighbors. A score is at most
    doubled, so that a new subject between familiar ones keeps a low score.
    """
    documents = np.array([passage.document for passage in passages], object)
    sums, counts, max_means = scores.astype(float), np.ones(len(scores)), scores
    for offset in range(1, CONTEXT_RADIUS + 1):
        is_same_document = (documents[offset:] == documents[:-offset]) & (documents[offset:] != "")
        sums[offset:] += is_same_document * scores[:-offset]
        sums[:-offset] += is_same_document * scores[offset:]
        counts[offset:] += is_same_document
        counts[:-offset] += is_same_document
        max_means = np.maximum(max_means, sums / counts)
    return np.maximum(scores, np.minimum(max_means, _MAX_SMOOTHING_FACTOR * scores))
