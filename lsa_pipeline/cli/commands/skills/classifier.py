"""The command that trains a phrase classifier."""

from pathlib import Path
from typing import Any

import click

from lsa_pipeline.apps.skills.classifier import read_examples, save_classifier, train_classifier
from lsa_pipeline.apps.skills.classifier.serialization import require_replaceable
from lsa_pipeline.cli.options import file_options, seed_option
from lsa_pipeline.cli.output import Output, add_output_options, print_note, write_file


def _require_parent_directory(_: click.Context, __: click.Parameter, file: Path | None) -> Path | None:
    if file and not Path(file).parent.is_dir():  # fail before training, not after it
        raise click.BadParameter(f"there is no directory {file.parent}")
    return file


_OUTPUT_FILE: dict[str, Any] = {
    "type": click.Path(dir_okay=False, path_type=Path),
    "callback": _require_parent_directory,
}


@click.command()
@click.argument("table")
@click.argument("classifier", **_OUTPUT_FILE)
@click.option(
    "--model",
    "models",
    type=click.Choice(["light", "bilstm"]),
    multiple=True,
    default=["light"],
    show_default=True,
    help="If repeated, the better on the dev split is saved.",
)
@click.option("--encoder", help="The light model's: a name or directory. By default it suits the alphabet.")
@click.option(
    "--report", **_OUTPUT_FILE, help="Write an HTML page with learning curves and confusion matrices."
)
@click.option("--phrase", metavar="COLUMN", default="phrase", show_default=True)
@click.option("--label", metavar="COLUMN", default="label", show_default=True)
@click.option("--split", metavar="COLUMN", help="Says train, dev or test; by default 70%, 15% and 15%.")
@file_options
@seed_option
@add_output_options
def train(
    table: str,
    classifier: Path,
    models: tuple[str, ...],
    encoder: str | None,
    report: Path | None,
    seed: int,
    output: Output,
    **settings: Any,
) -> None:
    """Train a classifier that tells skills from other phrases.

    TABLE labels each phrase as skill, soft skill or not a skill. CLASSIFIER is the file to write, for the
    --classifier option of the other commands.
    """

    require_replaceable(classifier)
    if report and report.resolve() in (classifier.resolve(), Path(table).resolve()):
        raise click.UsageError("--report would replace TABLE or CLASSIFIER. Give it another name.")
    training = train_classifier(read_examples(table, **settings), models, encoder=encoder, seed=seed)
    save_classifier(training.classifier, classifier)
    if report:
        from lsa_pipeline.apps.skills.classifier.report import render_training_report

        write_file(report, render_training_report(training).encode())
    splits = training.splits
    sizes = {name: len(getattr(splits, name).phrases) for name in ("train", "dev", "test")}
    print_note(
        f"Phrases: {_format_counts(sizes)}. Rows left out: "
        f"{_format_counts(splits.excluded_counts) or 'none'}."
    )
    print_note(f"Saved the {training.chosen} model in {classifier}. The scores are the test split's.")
    rows = (
        [name, model.test.balanced_accuracy, label, value.phrases, value.precision, value.recall, value.f1]
        for name, model in training.models.items()
        for label, value in model.test.labels.items()
    )
    model_metrics = {
        name: {"dev": value.dev, "test": value.test, "curve": value.curve}
        for name, value in training.models.items()
    }
    result = {
        "saved": training.chosen,
        "phrases": sizes,
        "left_out": splits.excluded_counts,
        "models": model_metrics,
    }
    output.write_table(
        ["model", "balanced_accuracy", "label", "phrases", "precision", "recall", "f1"], rows, result
    )


def _format_counts(counts: dict[str, int]) -> str:
    return "; ".join(f"{name}, {count:,}" for name, count in counts.items())
