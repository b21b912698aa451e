"""The directed graph in which each kind points to the kinds of its parts."""

from collections.abc import Collection, Iterable
from typing import Protocol


class SourceDeclaration(Protocol):
    """The settings of a source that determine the graph."""

    @property
    def kind(self) -> str: ...
    @property
    def parts(self) -> str | None: ...
    @property
    def group_by(self) -> Collection[str]: ...
    @property
    def background(self) -> bool: ...


class KindGraph(dict[str, tuple[str, ...]]):
    """A mapping from each published kind to the kinds of its direct parts, both in declaration order.

    Args:
        sources: The configured sources. Background sources publish no kind and are skipped.
    """

    def __init__(self, sources: Iterable[SourceDeclaration] = ()) -> None:
        for source in (source for source in sources if not source.background):
            edges = [(source.kind, source.parts), *((group, source.kind) for group in source.group_by)]
            for owner_kind, part_kind in edges:
                part_kinds = filter(None, [*self.get(owner_kind, ()), part_kind])
                self[owner_kind] = tuple(dict.fromkeys(part_kinds))

    @property
    def composed_kinds(self) -> list[str]:
        """The kinds that have parts."""
        return [kind for kind, part_kinds in self.items() if part_kinds]

    def sort_topologically(self, kinds: Iterable[str] | None = None) -> list[str]:
        """Return `kinds` (by default all) and their transitive part kinds, each after its parts.

        Raises:
            graphlib.CycleError: A kind is transitively a part of itself.
        """
        from graphlib import TopologicalSorter  # a search needs the graph, but not this import

        order = list(TopologicalSorter(self).static_order())
        reachable = set(self if kinds is None else kinds)
        for kind in reversed(order):
            reachable.update(self[kind] if kind in reachable else ())
        return [kind for kind in order if kind in reachable]

    def find_leaf_kinds(self, kind: str) -> list[str]:
        """Return the kinds without parts that are reachable from `kind`, or `[kind]` if it has no parts."""
        leaf_kinds = [leaf_kind for part_kind in self[kind] for leaf_kind in self.find_leaf_kinds(part_kind)]
        return list(dict.fromkeys(leaf_kinds)) or [kind]

    def find_owner_kinds(self, part_kind: str) -> list[str]:
        """Return the kinds that have `part_kind` as a direct part."""
        return [kind for kind, part_kinds in self.items() if part_kind in part_kinds]

    def is_composed_of(self, kind: str, part_kinds: Collection[str]) -> bool:
        """Return whether `kind`, or one of its transitive part kinds, is in `part_kinds`."""
        return kind in part_kinds or any(self.is_composed_of(child, part_kinds) for child in self[kind])
