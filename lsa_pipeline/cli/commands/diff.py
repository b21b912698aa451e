"""The `lsa diff` command."""

import click

from lsa_pipeline.apps.diff import KindDiff, compare_versions
from lsa_pipeline.cli.output import json_option, print_json, print_table, sanitize_line
from lsa_pipeline.cli.store_options import store_argument
from lsa_pipeline.errors import NotFoundError
from lsa_pipeline.space import Space
from lsa_pipeline.store import Store
from lsa_pipeline.utils.arrow import disable_pandas_integration


@click.command()
@store_argument
@click.argument("old", required=False)
@click.argument("new", required=False)
@click.option("--top", type=click.IntRange(1), default=10, show_default=True, help="Neighbours to compare.")
@click.option(
    "--sample",
    type=click.IntRange(1),
    default=2000,
    show_default=True,
    help="Objects of each kind whose neighbours are compared.",
)
@click.option(
    "--show", type=click.IntRange(0), default=5, show_default=True, help="Examples; --json has all."
)
@json_option
def diff(
    store: Store, old: str | None, new: str | None, top: int, sample: int, show: int, as_json: bool
) -> None:
    """Show what changed between two versions.

    By default they are the current one and the one before it.
    """

    disable_pandas_integration()
    after = Space(store.get_version(new))
    earlier = [version for version in store.list_versions() if version.number < after.version]
    if old is None and not earlier:
        raise NotFoundError(f"{store.url} has no version before {after.version} to compare it with.")
    before = Space(earlier[-1] if old is None else store.get_version(old))
    changes = compare_versions(before, after, top=top, sample=sample)
    if as_json:
        return print_json(changes)

    basis = "the same basis" if changes.same_basis else "another basis, so their vectors must not be mixed"
    if changes.same_frame and not changes.same_basis:
        basis = "another basis in the same frame, so only their aligned vectors are comparable"
    click.echo(f"Version {changes.old} to version {changes.new}: {basis}.")
    if changes.settings:
        click.echo(f"Settings that differ: {', '.join(changes.settings)}.")
    click.echo()
    print_table(
        ["kind", "before", "after", "added", "removed", "changed", f"top {top} kept"],
        (
            [
                name,
                *(f"{count:,}" for count in (kind.before, kind.after)),
                *(f"{len(ids):,}" for ids in (kind.added, kind.removed, kind.changed)),
                ""
                if kind.neighbours_kept is None
                else f"{kind.neighbours_kept:.0%} ({kind.compared:,} compared)",
            ]
            for name, kind in changes.kinds.items()
        ),
    )
    click.echo()
    for name, kind in changes.kinds.items():
        for column, ids in kind.columns_changed.items():
            click.echo(sanitize_line(f"The column {column} changed in {len(ids):,} {name} objects.", 200))
    for change_type, words in ("added", changes.terms_added), ("removed", changes.terms_removed):
        examples = f": {', '.join(words[: 2 * show])}" if words and show else ""
        click.echo(sanitize_line(f"{len(words):,} terms {change_type}{examples}", 200))
    for name, kind in changes.kinds.items():
        if rows := _list_example_rows(before, after, name, kind, show):
            click.echo()
            print_table([sanitize_line(name), "id", ""], rows)


def _list_example_rows(before: Space, after: Space, name: str, kind: KindDiff, show: int) -> list[list[str]]:
    def get_label(space: Space, id: str) -> str:
        return next((str(cell) for key, cell in space.record(name, id).items() if key != "id" and cell), id)

    changes = (
        ("added", after, kind.added),
        ("removed", before, kind.removed),
        ("changed", after, kind.changed),
    )
    rows = [
        [change_type, id, get_label(space, id)] for change_type, space, ids in changes for id in ids[:show]
    ]
    for move in kind.moved[:show]:
        gained_note = f"; now near {get_label(after, move.gained[0])}" if move.gained else ""
        rows.append(
            [f"kept {move.kept:.0%}", move.id, sanitize_line(get_label(after, move.id), 45) + gained_note]
        )
    return rows
