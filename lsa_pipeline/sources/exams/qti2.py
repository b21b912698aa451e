"""The items of QTI 2.x and 3, which differ only in spelling; see `qti.normalize_tag`."""

from lxml import etree

from lsa_pipeline.sources.exams.items import (
    BLANK,
    NOT_A_QUESTION,
    ExamBank,
    ExamItem,
    parse_score,
    select_answers,
)

_CHOICE_TAGS = ("simplechoice", "simpleassociablechoice", "inlinechoice", "gaptext", "gapimg")
_BLANK_TAGS = ("inlinechoiceinteraction", "textentryinteraction", "gap", "printedvariable")
_FEEDBACK_TAGS = ("feedbackinline", "feedbackblock", "modalfeedback")
# The fallback text of media, the source of formulas, and the settings of custom interactions.
_UNSEEN_TAGS = ("object", "annotation", "annotationxml", "include", "properties", "modules", "cataloginfo")
_ESSAY_TAGS = ("extendedtextinteraction", "uploadinteraction")
_CONTROL_TAGS = ("endattemptinteraction", "mediainteraction")  # a hint button and a player ask nothing
_TEXT_TYPES = ("string", "integer", "float")


def _extract_text(bank: ExamBank, element: etree._Element) -> str:
    return bank.extract_text(etree.tostring(element, encoding=str, method="html", with_tail=False))


def _find_correct_values(root: etree._Element, declaration: etree._Element) -> list[str]:
    """Return the declared correct response, or else the values that the mapping or the processing rewards."""
    if values := declaration.xpath("correctresponse/value/text()"):
        return values
    scored_values = [
        (entry.get("mapkey", ""), parse_score(entry.get("mappedvalue")))
        for entry in declaration.iter("mapentry")
    ] or [
        (
            value,
            parse_score(branch.xpath("string(setoutcomevalue[contains(@identifier, 'SCORE')]//basevalue)")),
        )
        for branch in root.xpath("responseprocessing//responseif | responseprocessing//responseelseif")
        for value in branch.xpath(
            "*[1]/descendant-or-self::*[variable/@identifier=$id][not(ancestor::not)]//basevalue/text()",
            id=declaration.get("identifier", ""),
        )
    ]
    if not any(score > 0 for _, score in scored_values):
        return []
    values, scores = zip(*scored_values, strict=True)
    return select_answers(values, scores, is_multiple=declaration.get("cardinality") != "single")


def _sort_by_gap(values: list[str], interaction: etree._Element) -> list[str]:
    """Sort pairs of a choice and a gap into the order of the gaps. Any other `values` keep their order."""
    indices = {gap.get("identifier"): index for index, gap in enumerate(interaction.iter("gap"))}
    return sorted(values, key=lambda value: max((indices.get(name, 0) for name in value.split()), default=0))


def parse_item(bank: ExamBank, item: ExamItem, root: etree._Element) -> None:
    """Also modifies `root`."""
    body = root.find("itembody")
    interactions = [
        child
        for child in (() if body is None else body.iter())
        if child.tag.endswith("interaction") and child.tag not in _CONTROL_TAGS
    ]
    if not interactions:
        item.drop_reason = NOT_A_QUESTION
        return
    scorer_blocks = body.xpath(".//rubricblock[not(contains(@view, 'candidate'))]")
    bank.omitted["feedback"] += bool(scorer_blocks) or next(root.iter(*_FEEDBACK_TAGS), None) is not None
    bank.omitted["shared stimulus"] += len(root.xpath("assessmentstimulusref | itembody//include"))
    bank.omitted["embedded object"] += len(body.xpath(".//object[not(ancestor::object)]"))
    for block in scorer_blocks:
        block.clear(keep_tail=True)
    etree.strip_elements(body, *_FEEDBACK_TAGS, *_UNSEEN_TAGS, with_tail=False)
    declarations = {element.get("identifier"): element for element in root.iterfind("responsedeclaration")}
    answers: list[str] = []
    for interaction in interactions:
        choices = {
            choice.get("identifier"): _extract_text(bank, choice)
            for choice in interaction.iter(*_CHOICE_TAGS, "hottext")
        }
        if len(interactions) == 1 and interaction.tag in ("choiceinteraction", "inlinechoiceinteraction"):
            item.options = list(choices.values())
        if (declaration := declarations.get(interaction.get("responseidentifier"))) is None:
            continue
        values = _sort_by_gap(_find_correct_values(root, declaration), interaction)
        if declaration.get("basetype") in _TEXT_TYPES and not choices and "custom" not in interaction.tag:
            texts = [" ".join(value.split()) for value in values]
        else:  # an identifier, or a pair of them
            texts = [": ".join(filter(None, map(choices.get, value.split()))) for value in values]
        bank.omitted["answer key that is not text"] += not any(texts) and interaction.tag not in _ESSAY_TAGS
        answers += filter(None, texts)
    item.answers = answers
    etree.strip_elements(body, *_CHOICE_TAGS, with_tail=False)
    for element in list(body.iter()):
        if element.tag in _BLANK_TAGS:
            element.clear(keep_tail=True)
            element.tag, element.text = "span", BLANK
        elif element.tag in ("prompt", "rubricblock", "templateblock") or element.tag.endswith("interaction"):
            element.tag = "div"
    item.question = _extract_text(bank, body)
