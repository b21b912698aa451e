"""The skill extractor options of `lsa skills` and `lsa serve`."""

from functools import wraps
from typing import Any

import click

from lsa_pipeline.cli.options import Command
from lsa_pipeline.cli.output import print_note


def add_extractor_options(command: Command, required: bool = True) -> Command:
    """Add --taxonomy and the options that go with it. The command receives `extractor`, or None without."""

    @click.option("--taxonomy", required=required, metavar="FILE", help="ESCO's, O*NET's or your own skills.")
    @click.option("--taxonomy-encoding", default="utf-8", show_default=True, help="Such as cp1251.")
    @click.option("--label", metavar="COLUMN", help="The taxonomy's labels, if not under a usual name.")
    @click.option("--soft", metavar="FILE", help="A table of the entries that are soft skills.")
    @click.option("--translations", metavar="FILE", help="The same ids with labels in another language.")
    @click.option(
        "--encoder",
        default="auto",
        show_default=True,
        help="A model's name or directory; none for keywords and LSA; auto to go by each text's language.",
    )
    @click.option("--classifier", metavar="FILE", help="From `lsa skills train`: drops phrases of no skill.")
    @wraps(command)
    def with_extractor(
        *, taxonomy: str | None, encoder: str, classifier: str | None, **arguments: Any
    ) -> None:
        read_settings = {name: arguments.pop(name) for name in ("label", "soft", "translations")}
        read_settings["encoding"] = arguments.pop("taxonomy_encoding")
        extractor = (
            None if taxonomy is None else _create_extractor(taxonomy, read_settings, encoder, classifier)
        )
        command(extractor=extractor, **arguments)

    return with_extractor


def _create_extractor(
    taxonomy: str, read_settings: dict[str, Any], encoder: str, classifier: str | None
) -> Any:
    from lsa_pipeline.apps.skills import Extractor, read_taxonomy
    from lsa_pipeline.apps.skills.classifier import load_classifier

    entries = read_taxonomy(taxonomy, **read_settings)
    phrase_classifier = load_classifier(classifier, encoder) if classifier else None
    extractor = Extractor(entries, encoder=encoder, classifier=phrase_classifier)
    print_note(f"Matching {len(entries):,} entries by {extractor.method}.")
    return extractor
