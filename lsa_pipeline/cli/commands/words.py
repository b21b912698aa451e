"""The `lsa words` command group."""

from collections.abc import Iterable
from typing import Any

import click

from lsa_pipeline import sources
from lsa_pipeline.apps import pictures, tabulation
from lsa_pipeline.apps import words as words_app
from lsa_pipeline.cli.options import file_options, format_examples, read_text_argument, top_option
from lsa_pipeline.cli.output import (
    Output,
    add_output_options,
    print_names,
    print_note,
    sanitize_line,
    version_option,
)
from lsa_pipeline.space import Hit, Space, open_space

score_option = click.option(
    "--score",
    type=click.Choice(["word", "blended", "cosine", "keyword"]),
    help="By default `word` for single words, and `blended` for texts.",
)


def _open_space(store: str, version: str | None, texts: Iterable[str]) -> Space:

    space = open_space(store, version)
    print_names("Unknown words", space.unknown_words(" . ".join(texts)))
    return space


@click.group()
def words() -> None:
    """Compare words and short texts, and find related words."""


@words.command()
@click.argument("store")
@click.argument("text")
@top_option
@click.option("--min-documents", type=click.IntRange(1), help="Leave out words in fewer texts than this.")
@version_option
@add_output_options
def nearest(
    store: str, text: str, top: int, min_documents: int | None, version: str | None, output: Output
) -> None:
    """List the words nearest to a word or a text."""

    neighbors = words_app.nearest_words(_open_space(store, version, [text]), text, top, min_documents)
    output.write_table(*tabulation.tabulate_words(neighbors))


@words.command(epilog=format_examples("lsa words compare spaces/example engine turbine patient"))
@click.argument("store")
@click.argument("texts", nargs=-1)
@click.option("--to", "others", metavar="TEXT", multiple=True, help="Compare with this. May be repeated.")
@click.option("--pairs", metavar="FILE", help="A table with the columns first and second, in place of TEXTS.")
@score_option
@click.option("--picture", metavar="FILE", help="Draw the matrix as a heat map: .png, .svg or .pdf.")
@file_options
@version_option
@add_output_options
def compare(
    store: str,
    texts: tuple[str, ...],
    others: tuple[str, ...],
    pairs: str | None,
    score: str | None,
    picture: str | None,
    version: str | None,
    output: Output,
    **settings: Any,
) -> None:
    """Compare words or texts.

    Each is compared with the others, with those of --to, or with its partner in --pairs.
    """
    if pairs:
        if texts or others or picture:
            raise click.UsageError("--pairs goes with neither TEXTS, --to nor --picture.")
        table = sources.read_columns(pairs, ["first", "second"], **settings)
        first, second = table["first"].to_pylist(), table["second"].to_pylist()
        scores = words_app.compare_pairs(_open_space(store, version, first + second), first, second, score)
        output.write_table(["first", "second", "score"], zip(first, second, scores, strict=True))
        return
    if len(texts) < (1 if others else 2):
        raise click.UsageError("Give two texts or more, or one with --to, or --pairs FILE.")
    others = others or texts
    scores = words_app.compare(_open_space(store, version, texts + others), texts, others, score)
    if picture:
        from lsa_pipeline.reporting import plots

        pictures.save(plots.plot_heat_map(scores, texts, others, colorbar_label="score"), picture)
    header = [sanitize_line(text, 24) if output.is_terminal else text for text in others]
    rows = ([text, *row] for text, row in zip(texts, scores, strict=True))
    output.write_table(["", *header], rows, {"texts": texts, "others": others, "scores": scores})


@words.command(epilog=format_examples("lsa words choose spaces/example turbine engine patient firewall"))
@click.argument("store")
@click.argument("question")
@click.argument("options", nargs=-1, required=True)
@score_option
@version_option
@add_output_options
def choose(
    store: str,
    question: str,
    options: tuple[str, ...],
    score: str | None,
    version: str | None,
    output: Output,
) -> None:
    """Pick the option that is most like the question.

    For a file of items, see `lsa evaluate`.
    """
    choice = words_app.choose(_open_space(store, version, [question, *options]), question, options, score)
    if choice.chosen is None:
        print_note("No option is chosen, because the best ones tie or are unknown.")
    rows = zip(choice.scores, options, ("yes" * (option == choice.chosen) for option in options), strict=True)
    output.write_table(["score", "option", "chosen"], rows, choice)


@words.command()
@click.argument("store")
@click.argument("text", required=False)
@click.option("--file", help="A document to read, in place of TEXT.")
@version_option
@add_output_options
def coherence(store: str, text: str | None, file: str | None, version: str | None, output: Output) -> None:
    """Score each sentence against the next."""
    text = read_text_argument(text, file, "TEXT")
    result = words_app.coherence(_open_space(store, version, [text]), text)
    rows = ([step.score, step.sentence, step.following] for step in result.steps)
    output.write_table(["score", "sentence", "following"], rows, result)
    skipped = f" Skipped {len(result.skipped):,} without a known word." * bool(result.skipped)
    print_note(f"The mean is {result.mean:.3f}.{skipped}")


@words.command(
    epilog=format_examples('lsa words suited spaces/example "I check the engine oil." --kind passage')
)
@click.argument("store")
@click.argument("writing", required=False)
@click.option("--file", help="A document that the learner wrote, in place of WRITING.")
@click.option("--kind", required=True, help="The kind to choose from.")
@click.option("--topic", help="Consider only the 50 objects nearest to this text.")
@click.option("--target", type=float, default=0.5, show_default=True, help="The cosine to aim for.")
@top_option
@version_option
@add_output_options
def suited(
    store: str, writing: str | None, file: str | None, version: str | None, output: Output, **choice: Any
) -> None:
    """Find what a learner should read next.

    Such a text is neither too close to the learner's own WRITING nor too far from it.
    """

    space = _open_space(store, version, [writing := read_text_argument(writing, file, "WRITING")])
    suggestions = words_app.suited_texts(space, writing, **choice)
    explanations = space.explain(
        [Hit(choice["kind"], suggestion.id, suggestion.score) for suggestion in suggestions]
    )
    rows = (
        [suggestion.score, suggestion.fit, suggestion.id, hit.snippet]
        for suggestion, hit in zip(suggestions, explanations, strict=True)
    )
    output.write_table(["score", "fit", "id", "snippet"], rows)
