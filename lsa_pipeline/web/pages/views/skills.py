"""Extracting the skills of a text, with their evidence highlighted."""

from itertools import pairwise
from typing import Annotated

from fastapi import Query, Response

from lsa_pipeline.apps.skills import Skill, plain_text
from lsa_pipeline.reporting.result_tables import ResultTable
from lsa_pipeline.web.pages.forms import FormModel
from lsa_pipeline.web.pages.routing import PageContext, create_page_router, declare_page
from lsa_pipeline.web.request_limits import QueryText

router = create_page_router()


class SkillsForm(FormModel):
    text: QueryText = ""


@router.get("/skills", dependencies=[declare_page("skills", "Skills", "taxonomy")])
def extract_skills(context: PageContext, form: Annotated[SkillsForm, Query()]) -> Response:
    if not (form.text.strip() and context.services.extractor):
        return context.render_html()
    [skills] = context.services.extractor.extract([form.text])
    return context.render_result(
        lambda: ResultTable(
            ["skill", "type", "score", "skill_id", "evidence"],
            [
                [skill.label, skill.type, skill.score, skill.id, [span.text for span in skill.evidence]]
                for skill in skills
            ],
        ),
        skills=skills,
        segments=_split_at_evidence(plain_text(form.text), skills),
    )


def _split_at_evidence(text: str, skills: list[Skill]) -> list[tuple[str, list[Skill], list[int]]]:
    """Split `text` at every boundary of the evidence spans, which may overlap.

    Returns:
        For each segment: its text, the skills whose evidence covers it, and the 1-based ranks of the skills
        whose evidence ends with it.
    """
    spans = [(span.start, span.end, index) for index, skill in enumerate(skills) for span in skill.evidence]
    boundaries = sorted({0, len(text), *(offset for span in spans for offset in span[:2])})
    return [
        (
            text[segment_start:segment_end],
            [skills[index] for start, end, index in spans if start <= segment_start < end],
            [*dict.fromkeys(index + 1 for _, end, index in spans if end == segment_end)],
        )
        for segment_start, segment_end in pairwise(boundaries)
    ]
