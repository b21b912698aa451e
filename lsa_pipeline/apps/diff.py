"""The differences between two versions: objects, terms and nearest neighbors."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.space import Space


@dataclass(frozen=True)
class NeighborChange:
    """The change in one object's nearest neighbors within its kind."""

    id: str
    kept: float  # the fraction of the neighbors that both versions have
    gained: list[str]
    lost: list[str]


@dataclass(frozen=True)
class KindDiff:
    """The differences within one kind. Lists hold ids."""

    before: int  # object counts
    after: int
    added: list[str]
    removed: list[str]
    changed: list[str]  # in text or parts
    columns_changed: dict[str, list[str]]  # by kept column
    compared: int  # the number of objects whose neighbors were compared
    neighbours_kept: float | None  # their mean `NeighborChange.kept`
    moved: list[NeighborChange]  # by ascending `kept`

    @property
    def changes(self) -> dict[str, list[str]]:
        """The ids for each type of change."""
        columns = {f"changed in {column}": ids for column, ids in self.columns_changed.items()}
        return {"added": self.added, "removed": self.removed, "changed": self.changed} | columns


@dataclass(frozen=True)
class VersionDiff:
    """The result of `compare_versions`."""

    old: int  # version numbers
    new: int
    same_basis: bool  # whether the vectors of the two versions are comparable
    same_frame: bool  # whether their aligned vectors are
    settings: list[str]  # the configuration keys that differ
    kinds: dict[str, KindDiff]
    terms_added: list[str]  # surface forms, by descending frequency
    terms_removed: list[str]


def compare_versions(old: Space, new: Space, *, top: int = 10, sample: int = 2000) -> VersionDiff:
    """Compare two versions.

    Args:
        old: The earlier version.
        new: The later version.
        top: The number of nearest neighbors to compare for each object.
        sample: The maximum number of objects of each kind whose neighbors are compared.

    Returns:
        The differences in settings, terms and each kind.
    """
    old_config, new_config = old.manifest.config, new.manifest.config
    return VersionDiff(
        old=old.version,
        new=new.version,
        same_basis=old.basis_id == new.basis_id,
        same_frame=old.frame_id == new.frame_id and new.frame_id is not None,
        settings=[key for key in new_config | old_config if old_config.get(key) != new_config.get(key)],
        kinds={kind: _compare_kind(old, new, kind, top, sample) for kind in new.schema | old.schema},
        terms_added=_subtract_vocabulary(new, old),
        terms_removed=_subtract_vocabulary(old, new),
    )


def _subtract_vocabulary(space: Space, other: Space) -> list[str]:
    """Return the surface forms of the terms that are in `space` but not in `other`."""
    is_shared = pc.is_in(space.terms["term"], other.terms["term"].combine_chunks())
    return space.terms["word"].filter(pc.invert(is_shared)).to_pylist()


def _compare_kind(old: Space, new: Space, kind: str, top: int, sample_size: int) -> KindDiff:
    old_ids, new_ids = (set(space.ids(kind) if kind in space.kinds else []) for space in (old, new))
    common_ids = sorted(old_ids & new_ids)
    sample_indices = np.sort(np.random.default_rng(0).permutation(len(common_ids))[:sample_size])
    sample_ids = [common_ids[index] for index in sample_indices]
    neighbor_changes = _compare_neighbors(old, new, kind, sample_ids, top) if common_ids else []
    column_changes = _compare_columns(old, new, kind, common_ids) if common_ids else {}
    changed_ids = {*column_changes.pop("text", []), *_compare_parts(old, new, kind)}
    return KindDiff(
        before=len(old_ids),
        after=len(new_ids),
        added=sorted(new_ids - old_ids),
        removed=sorted(old_ids - new_ids),
        changed=[id for id in common_ids if id in changed_ids],
        columns_changed=column_changes,
        compared=len(neighbor_changes),
        neighbours_kept=float(np.mean([change.kept for change in neighbor_changes]))
        if neighbor_changes
        else None,
        moved=sorted(
            (change for change in neighbor_changes if change.kept < 1), key=lambda change: change.kept
        ),
    )


def _compare_columns(old: Space, new: Space, kind: str, ids: list[str]) -> dict[str, list[str]]:
    """Return the differing ids of each column. A column of only one version counts as a setting."""
    old_table, new_table = (space.objects(kind).take(space.rows(kind, ids)) for space in (old, new))
    changes = {}
    for column in (name for name in new_table.column_names if name in old_table.column_names):
        cells = zip(ids, _format_cells(old_table[column]), _format_cells(new_table[column]), strict=True)
        if changed_ids := [id for id, old_cell, new_cell in cells if old_cell != new_cell]:
            changes[column] = changed_ids
    return changes


def _format_cells(column: pa.ChunkedArray) -> list[str]:
    """Return strings, so that 3 from a workbook equals "3" from a text file, and NaN equals itself."""
    return ["" if value is None else str(value) for value in column.to_pylist()]


def _compare_parts(old: Space, new: Space, kind: str) -> set[str]:
    """Return the owners of the links that only one version has."""
    links = [_normalize_links(space.links(kind)) for space in (old, new) if space.schema.get(kind)]
    if not links:
        return set()
    link_counts = pa.concat_tables(links).group_by(links[0].column_names).aggregate([([], "count_all")])
    return set(link_counts.filter(pc.field("count_all") == 1)["owner"].to_pylist())


def _normalize_links(links: pa.Table) -> pa.Table:
    keys = {name: links[name].cast(pa.string()) for name in ("owner", "kind", "id")}
    return pa.table(keys | {"weight": pc.round(links["weight"].cast(pa.float64()), 5)})


def _compare_neighbors(old: Space, new: Space, kind: str, ids: list[str], top: int) -> list[NeighborChange]:
    def find_neighbors(space: Space) -> list[list[str]]:
        hit_lists = space.nearest(space.vectors(kind)[space.rows(kind, ids)], kind, top + 1)
        return [
            [hit.id for hit in hits if hit.id != id][:top] for id, hits in zip(ids, hit_lists, strict=True)
        ]

    changes = []
    for id, old_neighbors, new_neighbors in zip(ids, find_neighbors(old), find_neighbors(new), strict=True):
        if neighbor_count := max(len(old_neighbors), len(new_neighbors)):
            gained = [neighbor for neighbor in new_neighbors if neighbor not in old_neighbors]
            lost = [neighbor for neighbor in old_neighbors if neighbor not in new_neighbors]
            changes.append(
                NeighborChange(id, (len(old_neighbors) - len(lost)) / neighbor_count, gained, lost)
            )
    return changes
