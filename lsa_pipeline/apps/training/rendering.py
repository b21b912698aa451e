"""Rendering a training document as Markdown, DOCX or an interactive HTML course."""

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from lsa_pipeline.apps.training.document import TrainingDocument
from lsa_pipeline.apps.training.outline import BULLET, NOTICE, UNCOVERED_HEADING, Outline, build_outline
from lsa_pipeline.errors import InputError
from lsa_pipeline.reporting.html import render_page
from lsa_pipeline.reporting.output_files import translate_write_errors

_SKIPPED_HEADING = "Left out as already known"
_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*_\[\]<>#|~&$]|^[-+=]|(?<=^\d)[.)]|(?<=^\d\d)[.)]|(?<=^\d\d\d)[.)]|(?<=^\d{4})[.)]"
)
# The formatting of each paragraph type.
_MARKDOWN_PREFIXES = {
    "title": "# ",
    "manual": "## ",
    "section": "### ",
    "text": "",
    "item": "- ",
    "note": "> ",
}
_DOCX_STYLE_NAMES = {
    "title": "Title",
    "manual": "Heading 1",
    "section": "Heading 2",
    "item": "List Bullet",
    "note": "Quote",
}


def render_markdown(document: TrainingDocument) -> str:
    """Return `document` as Markdown. Markdown syntax in its text is escaped."""
    fragments, previous_type = [], ""
    for paragraph_type, text in _iter_paragraphs(build_outline(document)):
        separator = "\n" if paragraph_type == previous_type == "item" else "\n\n"
        fragments.append(
            separator + _MARKDOWN_PREFIXES[paragraph_type] + _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)
        )
        previous_type = paragraph_type
    return "".join(fragments).lstrip() + "\n"


def render_docx(document: TrainingDocument) -> bytes:
    """Return `document` as DOCX. Built-in styles let an editor restyle it or add a table of contents."""
    from docx import Document  # slow to import, and only this format needs it
    from docx.shared import Pt, RGBColor

    docx, outline = Document(), build_outline(document)
    docx.core_properties.title = outline.title[:255]
    docx.core_properties.author = docx.core_properties.comments = ""
    styles = {paragraph_type: docx.styles[name] for paragraph_type, name in _DOCX_STYLE_NAMES.items()}
    styles["note"].font.size, styles["note"].font.color.rgb = Pt(9), RGBColor(0x55, 0x55, 0x55)
    for paragraph_type, text in _iter_paragraphs(outline):
        paragraph = docx.add_paragraph(text)
        if paragraph_type in styles:  # the public setter scans all styles, which dominates the run time
            paragraph._p.style = styles[paragraph_type].style_id
    docx.save(buffer := io.BytesIO())
    return buffer.getvalue()


def render_html(document: TrainingDocument) -> str:
    """Return `document` as a self-contained page, which saves the trainee's progress in local storage."""
    identity = repr((document.person, [lesson.passage.id for lesson in document.lessons]))
    return render_page(
        __package__,
        "course.html",
        outline=build_outline(document),
        storage_key=hashlib.sha256(identity.encode()).hexdigest()[:16],
        notice=NOTICE,
        bullet=BULLET,
        uncovered_heading=UNCOVERED_HEADING,
        skipped_heading=_SKIPPED_HEADING,
    )


RENDERERS: dict[str, Callable[[TrainingDocument], bytes]] = {
    "md": lambda document: render_markdown(document).encode(),
    "docx": render_docx,
    "html": lambda document: render_html(document).encode(),
}


def detect_output_format(path: str | os.PathLike[str]) -> str:
    """Return the key of `RENDERERS` for the suffix of `path`. Raises InputError if there is none."""
    if (output_format := Path(path).suffix.lower()[1:]) not in RENDERERS:
        raise InputError(f"{path}: expected a file name that ends in .md, .docx or .html.")
    return output_format


def save(document: TrainingDocument, path: str | os.PathLike[str]) -> None:
    """Write a training document to a file, creating its parent directories.

    Args:
        document: The document.
        path: The output file. Its suffix selects the format: `.md`, `.docx` or `.html`.

    Raises:
        InputError: If the suffix is unsupported or the file cannot be written.
    """
    content = RENDERERS[detect_output_format(path)](document)
    with translate_write_errors(path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)


def save_documents(
    documents: Iterable[TrainingDocument], output_directory: str | os.PathLike[str], formats: Sequence[str]
) -> Iterator[tuple[TrainingDocument, list[Path]]]:
    """Lazily write documents to files that are named after their readers.

    Args:
        documents: The documents.
        output_directory: The directory to write to.
        formats: Keys of `RENDERERS`.

    Yields:
        Each document and its files, after they are written.

    Raises:
        InputError: If a format is unsupported or a file cannot be written.
    """
    used_stems: set[str] = set()
    for document in documents:
        # An id may contain a slash, and some file systems are case-insensitive.
        stem = re.sub(r"^\.|[^\w .-]", "_", document.person or "novice")[:60]
        if stem.casefold() in used_stems:
            stem += f"~{len(used_stems)}"
        used_stems.add(stem.casefold())
        paths = [
            Path(output_directory) / f"{stem}.{output_format}" for output_format in dict.fromkeys(formats)
        ]
        for path in paths:
            save(document, path)
        yield document, paths


def _iter_paragraphs(outline: Outline) -> Iterator[tuple[str, str]]:
    """Yield (paragraph type, text). The types are the keys of `_MARKDOWN_PREFIXES`."""
    yield from (("title", outline.title), ("text", outline.summary), ("note", NOTICE))
    if outline.uncovered:
        yield "manual", UNCOVERED_HEADING
        yield from (("item", line) for line in outline.uncovered)
    for section in outline.sections:
        if section.document:
            yield "manual", section.document
        yield "section", section.heading
        for excerpt in section.excerpts:
            for line in excerpt.lines:
                yield "item" if line.startswith(BULLET) else "text", line.removeprefix(BULLET)
            yield "note", f"Source: {excerpt.source}. Chosen for: {excerpt.reason}"
    if outline.skipped:
        yield "manual", _SKIPPED_HEADING
    for task, sources in outline.skipped.items():
        yield "text", f"Like this task on the record: {task}"
        yield from (("item", source) for source in sources)
