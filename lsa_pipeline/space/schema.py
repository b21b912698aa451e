"""The kinds of a version: their graph, their sizes and their roles."""

from collections.abc import Sequence

import msgspec

from lsa_pipeline.errors import InputError, NotFoundError, suggest_name
from lsa_pipeline.store.manifest import Manifest
from lsa_pipeline.utils.kind_graph import KindGraph


class _StoredSource(msgspec.Struct, frozen=True):
    """The keys of `manifest.config["sources"]` that readers depend on. They are part of the store format."""

    kind: str
    parts: str | None = None
    group_by: dict[str, str] = {}
    background: bool = False
    weight: str | None = None
    wide: bool = False
    answer: str | None = None
    format: str | None = None

    @property
    def has_exam_items(self) -> bool:
        is_bank = self.format in ("moodle", "gift", "aiken", "qti")
        return bool(self.answer) or is_bank or self.kind.casefold() == "item"


class Schema(KindGraph):
    """A mapping from each kind of a version to the kinds of its direct parts; see `Space.schema`.

    Attributes:
        object_counts: The number of objects of each kind.
        weighted_kinds: The kinds whose parts are weighted, as in a service record (`weight` or `wide`).
        exam_item_kinds: The kinds that are named "item", or have an `answer` or an exam bank's `format`.
        people_kinds: The kinds that are named "person" or are weighted.
    """

    def __init__(self, manifest: Manifest, version_number: int) -> None:
        sources = msgspec.convert(manifest.config["sources"], list[_StoredSource])
        super().__init__(sources)
        for kind in manifest.kinds:  # reinsert the kinds in the order of `Space.kinds`
            self[kind] = self.pop(kind)
        self._version_number = version_number
        self._named_person_kinds = [kind for kind in self if kind.casefold() == "person"]
        self.object_counts = {kind: files.count for kind, files in manifest.kinds.items()}
        self.weighted_kinds = list({source.kind: None for source in sources if source.weight or source.wide})
        self.exam_item_kinds = list({source.kind: None for source in sources if source.has_exam_items})
        self.people_kinds = [kind for kind in self if kind in self._named_person_kinds + self.weighted_kinds]

    def validate_kind(self, kind: str) -> str:
        """Return `kind` unchanged.

        Raises:
            NotFoundError: The version has no such kind. The message suggests the closest name.
        """
        if kind not in self:
            raise NotFoundError(
                f"Version {self._version_number} has no kind {kind!r}. {suggest_name(kind, self)}"
            )
        return kind

    def get_part_kinds(self, kind: str) -> tuple[str, ...]:
        """Return the kinds of the direct parts of `kind`, in declaration order.

        Raises:
            NotFoundError: `kind` is unknown.
        """
        return self[self.validate_kind(kind)]

    def resolve_person_kind(self, requested: str | None = None) -> str:
        """Return the kind that holds people.

        Args:
            requested: An explicit choice. The default is the kind named "person", else the only weighted
                kind, else the only composed kind, else the only kind.

        Raises:
            InputError: The default is ambiguous.
            NotFoundError: `requested` is unknown.
        """
        candidates = self._named_person_kinds or self.weighted_kinds or self.composed_kinds or list(self)
        return self.validate_kind(requested or _get_only_kind(candidates, "people", "person"))

    def resolve_task_kind(self, owner_kind: str, requested: str | None = None) -> str | None:
        """Return the leaf kind that holds the tasks of `owner_kind`, or None if `owner_kind` has no parts.

        Args:
            owner_kind: The kind of the people or occupations.
            requested: An explicit choice, required if `owner_kind` has several leaf kinds.

        Raises:
            InputError: The default is ambiguous, or `requested` is not a leaf kind of `owner_kind`.
            NotFoundError: `owner_kind` is unknown.
        """
        leaf_kinds = self.find_leaf_kinds(owner_kind) if self.get_part_kinds(owner_kind) else []
        if requested and requested not in leaf_kinds:
            raise InputError(
                f"A {owner_kind} is not made of {requested!r}. {suggest_name(requested, leaf_kinds)}"
            )
        return requested or (_get_only_kind(leaf_kinds, "tasks", "task") if leaf_kinds else None)


def _get_only_kind(kinds: Sequence[str], role: str, option: str) -> str:
    if len(kinds) > 1:
        raise InputError(
            f"Say which kind holds the {role}, with --{option}-kind or `{option}=`. {suggest_name('', kinds)}"
        )
    return kinds[0]
