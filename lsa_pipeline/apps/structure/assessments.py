"""SQLite storage of the structure tests that a trainer creates, and of learners' responses."""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from lsa_pipeline.apps.structure.elicitation import questionnaire
from lsa_pipeline.apps.structure.ratings import Rating, Ratings, Respondent, Scale, collect, validate_terms
from lsa_pipeline.errors import InputError, NotFoundError, StoreError
from lsa_pipeline.text.normalization import normalize_name

MAX_ASSESSMENT_TERMS = 25  # 300 pairs, already more than a learner rates carefully
MAX_RESPONSES = 2000  # per assessment
ASSESSMENT_SCALE = Scale()

# Existing databases fix these names: a `sitting` is an assessment, and a `receipt` is a response token.
_SCHEMA = """
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = ON;
PRAGMA synchronous = EXTRA; -- also syncs the deletion of the journal, which is the commit
PRAGMA fullfsync = ON; -- F_FULLFSYNC on macOS
CREATE TABLE IF NOT EXISTS sitting (
    number INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, title TEXT, lists TEXT, open INTEGER DEFAULT 1
);
CREATE TABLE IF NOT EXISTS response (
    receipt TEXT PRIMARY KEY, sitting INTEGER REFERENCES sitting ON DELETE CASCADE,
    person TEXT, "group" TEXT, occasion TEXT, ratings TEXT
);
CREATE INDEX IF NOT EXISTS by_sitting ON response (sitting);
"""


@dataclass(frozen=True)
class Assessment:
    """A structure test that learners take through a link."""

    number: int
    key: str  # the secret in the learners' link
    title: str
    terms: list[str]
    pairs: tuple[tuple[str, str], ...]  # in questionnaire order
    groups: list[str]
    occasions: list[str]
    is_open: bool
    response_count: int

    def collect_ratings(self, responses: Sequence[AssessmentResponse]) -> Ratings:
        """Validate `responses` and assemble their ratings into a matrix."""
        return collect(
            (rating for response in responses for rating in self.list_ratings(response)), ASSESSMENT_SCALE
        )

    def list_ratings(self, response: AssessmentResponse) -> list[Rating]:
        """Return the individual ratings of `response`, in questionnaire order."""
        return [
            Rating(response.respondent, first, second, rating)
            for (first, second), rating in zip(self.pairs, response.ratings, strict=True)
        ]


@dataclass(frozen=True)
class AssessmentResponse:
    """One learner's submission."""

    response_token: str  # the secret in the link to the learner's result
    respondent: Respondent
    ratings: list[float]  # in the order of `Assessment.pairs`


class AssessmentRepository:
    """Assessments and responses in the SQLite database at `path`.

    The first write creates the file, with mode 0600. Every method raises StoreError if it is unusable.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def create_assessment(
        self, title: str, terms: Sequence[str], groups: Sequence[str] = (), occasions: Sequence[str] = ()
    ) -> Assessment:
        """Store a new, open assessment. Raise InputError for a blank `title` or invalid `terms`."""
        if not title.strip():
            raise InputError("Give the test a title.")
        if len(terms := validate_terms(terms)) > MAX_ASSESSMENT_TERMS:
            raise InputError(f"Expected {MAX_ASSESSMENT_TERMS} terms at most, found {len(terms):,}.")
        key, lists = secrets.token_urlsafe(24), json.dumps([terms, questionnaire(terms), groups, occasions])
        self._execute_write("INSERT INTO sitting (key, title, lists) VALUES (?, ?, ?)", key, title, lists)
        return self.get_by_key(key)

    def list_assessments(self) -> list[Assessment]:
        """Return all assessments, newest first."""
        with self._begin_transaction() as connection:
            return _select_assessments(connection, "TRUE")

    def has_key(self, key: str) -> bool:
        """Return whether an assessment has `key`."""
        with self._begin_transaction() as connection:
            return bool(connection.execute("SELECT 1 FROM sitting WHERE key = ?", [key]).fetchone())

    def get_by_key(self, key: str) -> Assessment:
        """Return the assessment with `key`, or raise NotFoundError."""
        with self._begin_transaction() as connection:
            return _get_first(_select_assessments(connection, "key = ?", key), "test")

    def get_by_number(self, number: int) -> Assessment:
        """Return the assessment with `number`, or raise NotFoundError."""
        with self._begin_transaction() as connection:
            return _get_first(_select_assessments(connection, "number = ?", number), "test")

    def set_open(self, number: int, is_open: bool) -> None:
        """Set whether the assessment accepts responses."""
        self._execute_write("UPDATE sitting SET open = ? WHERE number = ?", is_open, number)

    def delete_assessment(self, number: int) -> None:
        """Delete the assessment and its responses."""
        self._execute_write("DELETE FROM sitting WHERE number = ?", number)

    def add_response(self, key: str, response: AssessmentResponse) -> None:
        """Store `response` atomically and durably. The call is idempotent, and never replaces a response.

        Raises:
            InputError: If the response is invalid, or conflicts with a stored one.
            NotFoundError: If no assessment has `key`.
        """
        respondent = response.respondent
        with self._begin_transaction(write=True) as connection:
            assessment = _get_first(_select_assessments(connection, "key = ?", key), "test")
            if response in (
                same_token := _select_responses(connection, "receipt = ?", response.response_token)
            ):
                return
            _validate_response(assessment, response)
            query = 'SELECT person, "group", occasion FROM response WHERE sitting = ?'
            for person, group, occasion in connection.execute(query, [assessment.number]).fetchall():
                if normalize_name(person) != normalize_name(respondent.person):
                    continue
                if occasion == respondent.occasion:
                    raise InputError(
                        "Someone of this name has already answered. If that was not you, add an initial; "
                        "if it was, ask your trainer to delete the earlier response."
                    )
                if (person, group) != (respondent.person, respondent.group):
                    raise InputError("Write your name, and choose your group, just as you did last time.")
            if same_token:
                raise InputError("This form was used before, so nothing is saved yet. Send it once more.")
            connection.execute(
                "INSERT INTO response VALUES (?, ?, ?, ?, ?, ?)",
                (
                    response.response_token,
                    assessment.number,
                    respondent.person,
                    respondent.group,
                    respondent.occasion,
                    json.dumps(response.ratings),
                ),
            )

    def list_responses(self, number: int) -> list[AssessmentResponse]:
        """Return the assessment's responses, oldest first."""
        with self._begin_transaction() as connection:
            return _select_responses(connection, "sitting = ?", number)

    def get_response(self, number: int, response_token: str) -> AssessmentResponse:
        """Return the assessment's response with `response_token`, or raise NotFoundError."""
        with self._begin_transaction() as connection:
            return _get_first(
                _select_responses(connection, "sitting = ? AND receipt = ?", number, response_token),
                "response",
            )

    def delete_response(self, response_token: str) -> None:
        """Delete the response with `response_token`, if there is one."""
        self._execute_write("DELETE FROM response WHERE receipt = ?", response_token)

    def _execute_write(self, statement: str, *parameters: object) -> None:
        with self._begin_transaction(write=True) as connection:
            connection.execute(statement, parameters)

    @contextmanager
    def _begin_transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if write and not self.path.exists():
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.path.touch(0o600)
            database = self.path if self.path.exists() else ":memory:"
            with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
                connection.executescript(_SCHEMA)
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"Cannot use {self.path}, the database of tests and responses: {error}"
            ) from error


def _validate_response(assessment: Assessment, response: AssessmentResponse) -> None:
    if not assessment.is_open or assessment.response_count >= MAX_RESPONSES:
        raise InputError(f"This test is {'full' if assessment.is_open else 'closed'}. Tell your trainer.")
    if not response.respondent.person:
        raise InputError("Give your name.")
    for attribute, choices in ("group", assessment.groups), ("occasion", assessment.occasions):
        if getattr(response.respondent, attribute) not in (choices or [""]):
            raise InputError(f"Choose your {attribute}.")
    if missing_count := len(assessment.pairs) - len(response.ratings):
        raise InputError(f"Rate all {len(assessment.pairs)} pairs. Not rated yet: {missing_count}.")
    assessment.collect_ratings([response])


def _select_assessments(
    connection: sqlite3.Connection, condition: str, *parameters: object
) -> list[Assessment]:
    rows = connection.execute(
        "SELECT *, (SELECT count(*) FROM response WHERE sitting = number) "
        f"FROM sitting WHERE {condition} ORDER BY number DESC",
        parameters,
    )
    return [
        Assessment(
            number, key, title, terms, tuple(map(tuple, pairs)), groups, occasions, bool(is_open), count
        )
        for number, key, title, lists, is_open, count in rows
        for terms, pairs, groups, occasions in [json.loads(lists)]
    ]


def _select_responses(
    connection: sqlite3.Connection, condition: str, *parameters: object
) -> list[AssessmentResponse]:
    rows = connection.execute(f"SELECT * FROM response WHERE {condition} ORDER BY rowid", parameters)
    return [
        AssessmentResponse(token, Respondent(*respondent_fields), json.loads(ratings))
        for token, _, *respondent_fields, ratings in rows
    ]


def _get_first[T](records: list[T], description: str) -> T:
    if not records:
        raise NotFoundError(f"There is no such {description}. It may have been deleted.")
    return records[0]
