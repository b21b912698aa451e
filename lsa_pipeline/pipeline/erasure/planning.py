"""Planning an erasure across a store's versions, and refusing one that could not finish or would not last."""

import shlex
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa

from lsa_pipeline.config import Config
from lsa_pipeline.errors import InputError, NotFoundError, StoreError, suggest_name
from lsa_pipeline.pipeline.erasure.scope import (
    IdsByKind,
    Scope,
    find_exclusive_texts,
    list_tombstones,
    resolve_scope,
)
from lsa_pipeline.pipeline.erasure.version_contents import VersionContents
from lsa_pipeline.pipeline.tombstones import Tombstones
from lsa_pipeline.store import Store, Version
from lsa_pipeline.store.changes import find_removed_ids

_MAX_IDS_SHOWN = 20


@dataclass(frozen=True)
class ErasurePlan:
    scope: Scope | None  # in the current version; None if the store has no version
    digests: frozenset[str]  # of all tombstones, the stored ones included
    versions_to_delete: set[int]


def plan_erasure(store: Store, config: Config, kind: str, ids: set[str], *, unpublished: bool) -> ErasurePlan:
    """Decide what erasing `ids` of `kind` removes. Changes no version and stores no tombstone.

    Raises NotFoundError for an unknown kind or id, InputError if the erasure is refused, and StoreError if
    the current version is damaged.
    """
    versions = store.list_versions()
    contents = _open_versions(versions)
    current = contents.get(versions[-1].build_id) if versions else None
    if versions and not current:
        raise StoreError(
            f"Nothing was erased. {versions[-1].verify_files()[0]} Replace it with `lsa rollback`, or with "
            "`lsa build --force --override-gates`; then erase again."
        )
    configs = [config, *(version.config for version in contents.values())]
    known_kinds = {
        name for item in configs for source in item.sources for name in (source.kind, *source.group_by)
    }
    if kind not in known_kinds:
        raise NotFoundError(f"There is no kind {kind!r}. {suggest_name(kind, sorted(known_kinds))}")
    for version in contents.values():
        _reject_row_number_ids(store, version, kind, ids)

    stored = Tombstones(store, frozenset(store.list_tombstones()))
    scopes = _resolve_scopes(contents, current, {kind: ids}, stored)
    matched_ids = {id for scope in scopes.values() for id in _list_matched_ids(scope, kind)}
    for version in contents.values() if ids - matched_ids else ():
        matched_ids |= find_removed_ids(version.version, kind, ids)
    unknown_ids = sorted(id for id in ids - matched_ids if not stored.contains(kind, id))
    if unknown_ids and not unpublished:
        raise NotFoundError(
            f"Nothing was erased: no version of {store.url} holds the {kind} {_format_ids(unknown_ids)}. "
            "Correct the id, or add --unpublished if it is background text or not yet published."
        )
    # No file records which background texts shaped a version, so all versions count as holding one.
    is_background = any(
        source.background and source.kind == kind for item in configs for source in item.sources
    )
    current_scope = scopes[current.version.build_id] if current else None
    clean_builds = _find_clean_builds(scopes, current_scope) if current_scope and not is_background else set()
    versions_to_delete = _find_versions_to_delete(versions, clean_builds)
    _reject_tagged_versions(store, versions_to_delete)

    tombstones = {(kind, id) for id in ids}
    if current_scope:
        _reject_unpublishable_result(config, current_scope)
        tombstones.update(pair for scope in scopes.values() for pair in list_tombstones(scope, current_scope))
    digests = stored.digests | {store.compute_tombstone(*pair) for pair in tombstones}
    return ErasurePlan(current_scope, digests, versions_to_delete)


def _open_versions(versions: list[Version]) -> dict[str, VersionContents]:
    """Return the newest version of each build by its id, unless its objects or parts are damaged."""
    contents = {}
    for build, version in {version.build_id: version for version in versions}.items():
        try:
            for files in version.manifest.kinds.values():
                for file in [*files.objects, *files.parts]:
                    version.read(file, verify=True)
        except StoreError as error:
            # Storage that is merely unavailable must not mark a version as damaged.
            if error.__cause__:
                raise
        else:
            contents[build] = VersionContents(version)
    return contents


def _resolve_scopes(
    contents: dict[str, VersionContents],
    current: VersionContents | None,
    requested: IdsByKind,
    stored: Tombstones,
) -> dict[str, Scope]:
    """Return each build's scope. What any version attributes to the erased objects is removed from all."""
    ids = defaultdict(set, {kind: set(kind_ids) for kind, kind_ids in requested.items()})
    if current and stored.digests:  # finishes an earlier erasure that was interrupted
        for kind in current.version.manifest.kinds:
            for table in current.read_objects(kind, ["id"]):
                ids[kind].update(
                    table["id"].filter(pa.array(stored.match_values(kind, table["id"]))).to_pylist()
                )
    paths: frozenset[str] = frozenset()
    while True:
        scopes = {
            build: resolve_scope(version, ids, paths, None if version is current else current)
            for build, version in contents.items()
        }
        previous_size = len(paths) + sum(map(len, ids.values()))
        for scope in scopes.values():
            paths |= {file.path for file in scope.documents}
            for kind, kind_ids in scope.stable_ids.items():
                ids[kind] |= kind_ids
        if len(paths) + sum(map(len, ids.values())) == previous_size:
            return scopes


def _list_matched_ids(scope: Scope, kind: str) -> set[str]:
    """Return the ids of `kind` that name something in the scope: objects, documents and their groups."""
    names = {file.object_id or file.name for file in scope.documents if file.source.kind == kind}
    return scope.ids[kind] | names


def _find_clean_builds(scopes: dict[str, Scope], current_scope: Scope) -> set[str]:
    """Return the builds that hold no erased object, whether under its id or under an earlier derived one."""
    candidates = {build for build, scope in scopes.items() if not (scope.object_count or scope.documents)}
    texts = defaultdict[str, set[str]](set)
    for scope in scopes.values() if candidates else ():
        for kind, ids in list(scope.ids.items()):
            texts[kind] |= find_exclusive_texts(scope, current_scope, kind, ids)
    return {
        build
        for build in candidates
        if not any(scopes[build].contents.find_objects(kind, "text", texts[kind]) for kind in texts)
    }


def _find_versions_to_delete(versions: list[Version], clean_builds: set[str]) -> set[int]:
    """Return the versions that hold an erased object, or whose basis may have been computed with one."""
    clean_versions = [version for version in versions if version.build_id in clean_builds]
    clean_bases = {version.manifest.basis.id for version in clean_versions if version.manifest.drift is None}
    retained = {version.number for version in clean_versions if version.manifest.basis.id in clean_bases}
    return {version.number for version in versions} - retained


def _format_ids(ids: Collection[str]) -> str:
    more = f" and {len(ids) - _MAX_IDS_SHOWN:,} more" if len(ids) > _MAX_IDS_SHOWN else ""
    return ", ".join(map(repr, sorted(ids)[:_MAX_IDS_SHOWN])) + more


def _reject_row_number_ids(store: Store, contents: VersionContents, kind: str, ids: set[str]) -> None:
    if paths := contents.find_row_number_ids(kind, ids):
        url = shlex.quote(store.url)
        raise InputError(
            f"Nothing was erased: the ids from {next(iter(paths.values()))} are row numbers, which pass to "
            f"other records when rows move. Delete the row of {_format_ids(paths)}, run `lsa build`, "
            "remove the tags of older versions, and delete those versions with "
            f"`lsa gc {url} --keep 1 --grace 0s --delete`."
        )


def _reject_tagged_versions(store: Store, version_numbers: set[int]) -> None:
    if tags := sorted(tag for tag, number in store.get_tags().items() if number in version_numbers):
        commands = " and ".join(f"`lsa tag {shlex.quote(store.url)} {tag} --delete`" for tag in tags)
        raise InputError(
            f"Nothing was erased: the tags {', '.join(tags)} pin versions that must be deleted. "
            f"Remove them with {commands}; then erase again."
        )


def _reject_unpublishable_result(config: Config, scope: Scope) -> None:
    removed_ids = scope.removed_ids
    for expectation in config.gates.expect:
        for kind, id in (
            (expectation.kind, expectation.id),
            (expectation.to or expectation.kind, expectation.near),
        ):
            if id in removed_ids.get(kind, ()):
                raise InputError(
                    f"Nothing was erased: `gates.expect` names the {kind} {id!r}. Remove that entry from the "
                    "configuration file, and erase again with that file in place of the store."
                )
    for kind, ids in removed_ids.items():
        if len(ids) == scope.contents.version.manifest.kinds[kind].count:
            raise InputError(
                f"Nothing was erased: it would remove every {kind} ({_format_ids(ids)}). Remove that kind "
                "from the configuration, run `lsa build --override-gates`, and erase again. If the space has "
                "no other kind, delete the store and its cache directory instead."
            )
