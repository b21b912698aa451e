"""Arguments and options that the commands which manage a store share."""

from datetime import timedelta

import click

from lsa_pipeline.store import Store, garbage_collection
from lsa_pipeline.utils.durations import parse_duration

store_argument = click.argument("store", type=Store)


keep_option = click.option(
    "--keep",
    type=click.IntRange(min=1),
    default=garbage_collection.DEFAULT_KEEP_COUNT,
    show_default=True,
    help="Newest versions to keep.",
)
grace_option = click.option(
    "--grace",
    type=parse_duration,
    default=f"{garbage_collection.DEFAULT_GRACE_PERIOD / timedelta(hours=1):g}h",
    show_default=True,
    help="How long a version stays, for its readers, after a newer one replaced it.",
)
