"""Training documents: the passages of the manuals that a person still has to learn for a new system."""

from lsa_pipeline.apps.training.document import KnownPassage, Lesson, TrainingDocument, UncoveredTopic
from lsa_pipeline.apps.training.rendering import (
    RENDERERS,
    render_docx,
    render_html,
    render_markdown,
    save,
    save_documents,
)
from lsa_pipeline.apps.training.selection import Syllabus
from lsa_pipeline.apps.training.topics import Topic

__all__ = [
    "RENDERERS",
    "KnownPassage",
    "Lesson",
    "Syllabus",
    "Topic",
    "TrainingDocument",
    "UncoveredTopic",
    "render_docx",
    "render_html",
    "render_markdown",
    "save",
    "save_documents",
]
