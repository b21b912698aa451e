"""The parser of Moodle XML: a `quiz` element with one `question` for each item and category."""

import re

from lxml import etree

from lsa_pipeline.sources.exams.items import (
    BLANK,
    NOT_A_QUESTION,
    ExamBank,
    ExamItem,
    InvalidItemError,
    format_category,
    format_pairs,
    get_inner_markup,
    parse_score,
    parse_xml,
    select_answers,
)
from lsa_pipeline.sources.limits import UnreadableFileError

_CHOICE_TYPES = ("multichoice", "multichoiceset", "oumultiresponse", "calculatedmulti")
_EMBEDDED_ANSWERS = re.compile(r"\{\d*:([A-Z_]+):((?:[^\\{}]++|\\.|\{)*+)\}", re.DOTALL)
_EMBEDDED_ANSWER = re.compile(r"(=|%-?\d+(?:[.,]\d*)?%)?((?:[^\\#]|\\.)*)", re.DOTALL)
_GAP = re.compile(r"\[\[(\d{1,4})\]\]")


def parse_bank(data: bytes, encoding: str) -> ExamBank:
    """`encoding` is ignored, since an XML file declares its own."""
    root, bank, category = parse_xml(data), ExamBank(), ""
    if root.tag != "quiz":
        raise UnreadableFileError(f"is not Moodle XML: expected the root element 'quiz', found {root.tag!r}")
    for question in root.iterfind("question"):
        if question.get("type") == "category":
            category = format_category(question.findtext("category/text", ""))
            continue
        item = bank.add_item(f"line {question.sourceline}", question.findtext("name/text", ""), category)
        if question.get("type") in ("description", "random"):
            item.drop_reason = NOT_A_QUESTION
        elif question.findtext("hidden", "").strip() == "1":
            item.drop_reason = "hidden item"
        else:
            try:
                _parse_item(bank, item, question)
            except InvalidItemError as error:
                item.error = str(error)
    return bank


def _get_markup(element: etree._Element) -> str:
    text = element.find("text")
    return (element.text or "") if text is None else get_inner_markup(text)


def _parse_item(bank: ExamBank, item: ExamItem, question: etree._Element) -> None:
    def extract_text(element: etree._Element | None, text_format: str = "") -> str:
        if element is None:
            return ""
        return bank.extract_text(_get_markup(element), text_format or element.get("format", "html"))

    question_type, question_text = question.get("type"), question.find("questiontext")
    if question_text is None:
        raise InvalidItemError("the question has no `questiontext` element")
    bank.omitted["feedback"] += any(
        text.strip() for text in question.xpath("(generalfeedback|answer/feedback|hint)/text/text()")
    )
    if question_type in ("cloze", "multianswer"):
        markup = _get_markup(question_text)
        item.question = bank.extract_text(
            _EMBEDDED_ANSWERS.sub(BLANK, markup), question_text.get("format", "html")
        )
        item.answers = [
            bank.extract_text(answer)
            for match in _EMBEDDED_ANSWERS.finditer(markup)
            for answer in _parse_embedded_answers(*match.groups())
        ]
        return
    item.question, answers = extract_text(question_text), question.findall("answer")
    if question_type in ("matching", "match", "ddmatch"):
        item.answers = format_pairs(
            (
                extract_text(pair),
                extract_text(pair.find("answer"), "html" if question_type == "ddmatch" else "plain"),
            )
            for pair in question.iterfind("subquestion")
        )
    elif question_type in ("gapselect", "ddwtos"):
        choices = list(map(extract_text, question.xpath("selectoption|dragbox")))
        numbers = list(map(int, _GAP.findall(item.question)))
        if not all(0 < number <= len(choices) for number in numbers):
            raise InvalidItemError(f"the gaps {numbers} are not all among the {len(choices)} choices")
        item.question, item.answers = (
            _GAP.sub(BLANK, item.question),
            [choices[number - 1] for number in numbers],
        )
    elif question_type == "ordering":
        item.answers = list(map(extract_text, answers))
    elif question_type in (*_CHOICE_TYPES, "truefalse", "shortanswer", "numerical"):
        credits = [parse_score(answer.get("fraction")) for answer in answers]
        texts = [
            extract_text(answer, "" if question_type in _CHOICE_TYPES else "plain") for answer in answers
        ]
        if question_type == "truefalse":
            texts = list(map(str.capitalize, texts))
        if question_type not in ("shortanswer", "numerical"):
            item.options = texts
        is_multiple = (
            question.findtext("single", "").strip() in ("false", "0") or max(credits, default=0) < 100
        )
        item.answers = select_answers(texts, credits, is_multiple=is_multiple)
    elif question_type != "essay":
        # Such as formulas, positions in an image, and the types of plugins.
        bank.omitted["answer key that is not text"] += 1


def _parse_embedded_answers(answer_type: str, answer_block: str) -> list[str]:
    """Return the correct answers of a gap such as `{1:MULTICHOICE:=oil#feedback~water}`."""
    texts, credits = [], []
    for answer in re.split(r"(?<!\\)~", answer_block):
        match = _EMBEDDED_ANSWER.match(answer.strip())
        assert match
        text = re.sub(r"\\(.)", r"\1", match[2])
        texts.append(text.partition(":")[0] if answer_type in ("NUMERICAL", "NM") else text)
        credits.append(100.0 if match[1] == "=" else parse_score((match[1] or "0").strip("%")))
    return select_answers(texts, credits, is_multiple=answer_type.startswith(("MULTIRESPONSE", "MR")))
