"""The content of a training document."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from lsa_pipeline.apps.curriculum.content import TextUnit
from lsa_pipeline.apps.training.topics import Topic
from lsa_pipeline.errors import NotFoundError, suggest_name
from lsa_pipeline.utils.results import create_table_method


@dataclass(frozen=True)
class Lesson:
    """A passage to read.

    Attributes:
        passage: The passage.
        relevance: Its highest similarity to the description or to one of its statements.
        statement: The most similar statement of the description.
        words: The passage's word count.
        topics: The topics of the description that it covers.
    """

    passage: TextUnit
    relevance: float
    statement: str
    words: int
    topics: list[Topic]


@dataclass(frozen=True)
class KnownPassage:
    """A relevant passage that is omitted because the person's record covers it.

    Attributes:
        id: The passage's id.
        source: The passage's citation.
        task: The most similar task on the record.
        score: The passage's similarity to the record, smoothed over its neighbors.
        topics: The topics of the description that it covers.
    """

    id: str
    source: str
    task: TextUnit
    score: float
    topics: list[Topic]


@dataclass(frozen=True)
class UncoveredTopic:
    """A topic of the description on which the document has no passage, and that the reader does not know.

    Attributes:
        topic: The topic.
        reason: Whether the manuals have no reading on it, or its reading was omitted.
    """

    topic: Topic
    reason: Literal["no reading", "over the budget", "removed"]


@dataclass(frozen=True)
class TrainingDocument:
    """The passages selected for one reader.

    Attributes:
        title: The document's title.
        person: The reader's id, or None for a novice.
        version: The version of the space.
        lessons: The selected passages, in document order.
        words: The total word count of `lessons`.
        budget: The maximum word count.
        known: The relevant passages omitted as already known.
        uncovered: The topics without a lesson or a known passage.
        repeats: The number of relevant passages omitted as duplicates of a selected one.
        over_budget: The number of relevant passages omitted to stay within `budget`.
        relevant_from: The minimum score of a relevant passage.
        known_from: The minimum score of a known passage.
    """

    title: str
    person: str | None
    version: int
    lessons: list[Lesson]
    words: int
    budget: int
    known: list[KnownPassage]
    uncovered: list[UncoveredTopic]
    repeats: int
    over_budget: int
    relevant_from: float
    known_from: float

    to_arrow = create_table_method("lessons")

    def keeping(self, ids: Iterable[str]) -> TrainingDocument:
        """Filter and reorder the lessons.

        Args:
            ids: The ids of the passages to keep, in their new order.

        Returns:
            A copy with only these lessons. A topic that loses its last lesson is added to `uncovered`.

        Raises:
            NotFoundError: If an id is not among the lessons.
        """
        lessons_by_id = {lesson.passage.id: lesson for lesson in self.lessons}
        try:
            lessons = [lessons_by_id[id] for id in dict.fromkeys(ids)]
        except KeyError as error:
            raise NotFoundError(
                f"The document has no passage {error}. {suggest_name(error.args[0], lessons_by_id)}"
            ) from None
        covered = {topic for items in (lessons, self.known) for item in items for topic in item.topics}
        topics = dict.fromkeys(topic for lesson in self.lessons for topic in lesson.topics)
        uncovered = [UncoveredTopic(topic, "removed") for topic in topics if topic not in covered]
        words = sum(lesson.words for lesson in lessons)
        return replace(self, lessons=lessons, words=words, uncovered=self.uncovered + uncovered)
