"""Skill profiles of curricula, gaps against a demand, and recommendation of courses that close a gap."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from lsa_pipeline.apps.skills.extraction import Extractor, Skill
from lsa_pipeline.apps.skills.taxonomy import SkillType
from lsa_pipeline.apps.skills.texts import InputText
from lsa_pipeline.errors import InputError
from lsa_pipeline.utils.results import ResultList, create_table_method

type SkillsById = Mapping[str, Sequence[Skill]]  # by id of a course or vacancy


@dataclass(frozen=True)
class SkillShare:
    """A skill's prevalence in a curriculum or a set of vacancies, or its importance to an occupation.

    Attributes:
        id: The taxonomy entry's id.
        label: Its label.
        type: Its type.
        share: The prevalence or importance, from 0 to 1.
        sources: The courses, vacancies or tasks that have the skill; by descending score in a profile.
    """

    id: str
    label: str
    type: SkillType
    share: float
    sources: tuple[str, ...]


@dataclass(frozen=True)
class RequiredSkill(SkillShare):
    """A required skill, compared with a curriculum.

    Attributes:
        taught_by: Ids of the courses that teach it.
    """

    taught_by: tuple[str, ...]


@dataclass(frozen=True)
class SkillGap:
    """A curriculum's coverage of the required skills.

    Attributes:
        coverage: The taught skills' total share, divided by that of all required skills.
        missing: The required skills that no course teaches, by descending share.
        taught: The other required skills, by descending share.
    """

    coverage: float
    missing: list[RequiredSkill]
    taught: list[RequiredSkill]

    to_arrow = create_table_method("missing", "taught", label="finding")


@dataclass(frozen=True)
class CourseRecommendation:
    """One step of `recommend`.

    Attributes:
        course: The course's id.
        gain: The increase in coverage, given the earlier recommendations.
        coverage: The coverage with this course and the earlier ones.
        skills: Labels of the skills that it adds, by descending share.
    """

    course: str
    gain: float
    coverage: float
    skills: tuple[str, ...]


def skills_by_id(extractor: Extractor, texts: Iterable[InputText]) -> dict[str, list[Skill]]:
    """Extract skills, merging the texts that have the same id, such as the modules of one course.

    Args:
        extractor: The extractor to apply.
        texts: The result of `read_texts`. Items with neither id nor text are skipped.

    Returns:
        Each id's distinct skills, by descending score.

    Raises:
        InputError: If a text has an empty id, which would merge unrelated texts.
    """
    records, results = (
        [record for record in texts if record.id or record.text],
        defaultdict[str, list[Skill]](list),
    )
    if texts_without_id := [record.text for record in records if not record.id]:
        raise InputError(f"Expected an id for every text, found none for {texts_without_id[0][:60]!r}.")
    for record, skills in zip(records, extractor.extract([record.text for record in records]), strict=True):
        results[record.id] += skills
    return {id: _deduplicate_skills(skills) for id, skills in results.items()}


def profile(found: SkillsById) -> ResultList[SkillShare]:
    """Compute the fraction of courses or vacancies that have each skill.

    Args:
        found: The result of `skills_by_id`.

    Returns:
        The skills, by descending share and then by descending total score.
    """
    skills: dict[str, Skill] = {}
    source_scores = defaultdict[str, dict[str, float]](dict)
    for source_id, source_skills in found.items():
        for skill in _deduplicate_skills(source_skills):
            skills[skill.id], source_scores[skill.id][source_id] = skill, skill.score
    return ResultList(
        [
            SkillShare(
                id,
                skills[id].label,
                skills[id].type,
                len(scores) / len(found),
                tuple(sorted(scores, key=lambda source_id: (-scores[source_id], source_id))),
            )
            for id, scores in sorted(
                source_scores.items(), key=lambda item: (-len(item[1]), -sum(item[1].values()), item[0])
            )
        ],
        SkillShare,
    )


def gap(courses: SkillsById, wanted: Sequence[SkillShare]) -> SkillGap:
    """Compare a curriculum with the required skills.

    Args:
        courses: The result of `skills_by_id` for the curriculum.
        wanted: The required skills: the `profile` of vacancies, or the result of `required_skills`.

    Returns:
        The coverage, and the missing and taught skills.

    Raises:
        InputError: If `wanted` is empty.
    """
    if not wanted:
        raise InputError("None of the taxonomy's skills is required, so there is no gap to measure.")
    course_ids = {skill.id: skill.sources for skill in profile(courses)}
    required = [
        RequiredSkill(
            skill.id, skill.label, skill.type, skill.share, skill.sources, course_ids.get(skill.id, ())
        )
        for skill in sorted(wanted, key=lambda skill: -skill.share)
    ]
    taught = [skill for skill in required if skill.taught_by]
    missing = [skill for skill in required if not skill.taught_by]
    return SkillGap(_sum_shares(taught) / _sum_shares(required), missing, taught)


def recommend(catalogue: SkillsById, gap: SkillGap, top: int = 10) -> ResultList[CourseRecommendation]:
    """Select courses by greedy weighted set cover of the missing skills.

    Args:
        catalogue: The result of `skills_by_id` for the available courses.
        gap: The gap to close.
        top: Maximum number of courses.

    Returns:
        The courses in order of selection. Each adds at least one skill.
    """
    missing = {skill.id: skill for skill in gap.missing}
    total_share, coverage = _sum_shares(gap.missing) + _sum_shares(gap.taught), gap.coverage
    scores = {course: {skill.id: skill.score for skill in catalogue[course]} for course in sorted(catalogue)}

    def compute_priority(course: str) -> tuple[float, float]:
        """Return the added share, and the added skills' total score to break ties."""
        added_ids = [id for id in scores[course] if id in missing]
        return round(_sum_shares(missing[id] for id in added_ids), 9), sum(
            scores[course][id] for id in added_ids
        )

    recommendations: list[CourseRecommendation] = []
    while scores and len(recommendations) < top:
        course = max(scores, key=compute_priority)
        if not (added := [missing.pop(id) for id in list(missing) if id in scores[course]]):
            break
        coverage += (gain := _sum_shares(added) / total_share)
        recommendations.append(
            CourseRecommendation(course, gain, min(coverage, 1.0), tuple(skill.label for skill in added))
        )
    return ResultList(recommendations, CourseRecommendation)


def _deduplicate_skills(skills: Iterable[Skill]) -> list[Skill]:
    """Return the highest-scoring occurrence of each skill, by descending score."""
    by_id: dict[str, Skill] = {}
    for skill in sorted(skills, key=lambda skill: -skill.score):
        by_id.setdefault(skill.id, skill)
    return list(by_id.values())


def _sum_shares(skills: Iterable[SkillShare]) -> float:
    return sum(skill.share for skill in skills)
