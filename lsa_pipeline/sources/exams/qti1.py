"""The items of QTI 1.2, whose correct answers are those for which a response condition gives a score.

Tags and attributes are spelled as `qti.normalize_tag` returns them.
"""

import html
import re
from collections import defaultdict

from lxml import etree

from lsa_pipeline.sources.exams.items import (
    BLANK,
    NOT_A_QUESTION,
    ExamBank,
    ExamItem,
    get_inner_markup,
    parse_score,
)
from lsa_pipeline.sources.limits import check_count

_RESPONSE_TAGS = ("response_lid", "response_str", "response_num", "response_grp", "response_xy")
_TEXT_TAGS = ("mattext", "matemtext", "mat_formattedtext")  # the last is Blackboard's
_MAX_REFERENCED_CHARS = 100_000_000


def get_category(item: etree._Element) -> str:
    titles = item.xpath(
        "ancestor::assessment/@title | ancestor::objectbank/@title"
        " | ancestor::objectbank/qtimetadata/*[fieldlabel='bank_title']/fieldentry/text()"
    )
    return titles[0].strip() if titles else ""


def resolve_references(root: etree._Element) -> None:
    """Copy the text that each `matref` and `material_ref` refers to by its label. Others are left as is."""
    targets = {element.get("label"): element for element in root.iter("material", *_TEXT_TAGS)}
    copied_chars = 0
    for reference in list(root.iter("matref", "material_ref")):
        if (target := targets.get(reference.get("linkrefid", ""))) is not None:
            texts = [text for text in target.iter(*_TEXT_TAGS) if text.getparent().tag != "altmaterial"]
            reference.tag = "mattext"
            reference.text = " ".join(map(_get_markup, texts))
            reference.set("texttype", "text/html")
            copied_chars += len(reference.text) + len(texts)
            check_count("characters of referenced material", copied_chars, _MAX_REFERENCED_CHARS)


def _get_markup(element: etree._Element) -> str:
    markup, text_type = get_inner_markup(element), element.get("texttype", element.get("type", ""))
    # Many applications write HTML without declaring it.
    return markup if "html" in text_type.lower() or re.search(r"</\w+>", markup) else html.escape(markup)


def _extract_text(bank: ExamBank, elements: list[etree._Element]) -> str:
    """Join the text elements among `elements`, with a blank for each text field between them."""
    fragments = [_get_markup(element) if element.tag in _TEXT_TAGS else BLANK for element in elements]
    while fragments[-1:] == [BLANK]:
        fragments.pop()
    return bank.extract_text(" ".join(fragments))


def _get_credit(condition: etree._Element) -> float:
    for assignment in condition.xpath("setvar[not(@action) or @action='Set' or @action='Add']"):
        # The variable may be Boolean.
        credit = parse_score(assignment.text) or float((assignment.text or "").strip().lower() == "true")
        if credit > 0 and "incorrect" not in assignment.get("varname", "").lower():
            return credit
    # Blackboard and Sakai name the correct response, and may give it no numeric score.
    names = condition.xpath("@title | displayfeedback/@linkrefid")
    return float("correct" in map(str.lower, names))


def _find_credits(item: etree._Element) -> dict[str, dict[str, float]]:
    """Return, by response id, the credit of each value that earns one."""
    credits = defaultdict[str, dict[str, float]](dict)
    for condition in item.iter("respcondition"):
        if (credit := _get_credit(condition)) <= 0:
            continue
        tests = condition.xpath(
            "conditionvar//*[self::varequal or self::varsubstring or self::varsubset]"
            "[count(ancestor::not) mod 2 = 0]"
        )
        # In an ordered response, `index` is the position of the value.
        for test in sorted(tests, key=lambda test: parse_score(test.get("index"))):
            text = (test.text or "").strip()
            for value in text.split(",") if test.tag == "varsubset" else [text]:
                credits[test.get("respident", "")].setdefault(value.strip(), credit)
        if not tests and (bounds := list(condition.iter("vargte", "vargt", "varlte", "varlt"))):
            text = " to ".join(dict.fromkeys((bound.text or "").strip() for bound in bounds))
            credits[bounds[0].get("respident", "")].setdefault(text, credit)
    return credits


def parse_item(bank: ExamBank, item: ExamItem, element: etree._Element) -> None:
    responses = list(element.iter(*_RESPONSE_TAGS))
    metadata = " ".join(element.xpath("itemmetadata//text()"))
    if not responses and "file_upload" not in metadata:
        item.drop_reason = NOT_A_QUESTION
        return
    bank.omitted["feedback"] += any(text.strip() for text in element.xpath("itemfeedback//text()"))
    bank.omitted["image"] += sum(
        bool(image.get("uri") or image.get("entityref") or image.text)
        for image in element.iterfind("presentation//matimage")
    )
    # In a matching item, each response has a prompt of its own.
    prompts: dict[etree._Element, list[etree._Element]] = {
        response: response.xpath("material/*")
        if len(responses) > 1 and response.find("render_choice") is not None
        else []
        for response in responses
    }
    excluded = {text for texts in prompts.values() for text in texts}
    excluded.update(
        element.xpath(
            "presentation//*[self::response_label[not(parent::render_fib)] or self::altmaterial]//*"
        )
    )
    question_elements = [
        child
        for presentation in element.iterfind("presentation")
        for child in presentation.iter(*_TEXT_TAGS, "response_label")
        if child not in excluded and (child.tag in _TEXT_TAGS or child.getparent().tag == "render_fib")
    ]
    item.question = _extract_text(bank, question_elements)
    credits, answers = _find_credits(element), []
    for response in responses:
        labels = {
            label.get("ident"): _extract_text(bank, list(label.iter(*_TEXT_TAGS)))
            or label.xpath("normalize-space(self::*[not(parent::render_hotspot)]/text())")
            for label in response.xpath("*[not(self::render_fib)]//response_label")
        }
        if len(responses) == 1:  # whose id some applications misspell in the conditions
            values = {value: credit for by_value in credits.values() for value, credit in by_value.items()}
            item.options = list(labels.values())
        else:
            values = credits[response.get("ident", "")]
        minimum = max(values.values(), default=0) if response.get("rcardinality", "Single") == "Single" else 0
        texts = [
            labels.get(value, "") if labels else value
            for value, credit in values.items()
            if credit >= minimum
        ]
        prompt = _extract_text(bank, [text for text in prompts[response] if text.tag in _TEXT_TAGS])
        if prompt and f"[{prompt}]" in item.question:  # Canvas names each gap
            item.question, prompt = item.question.replace(f"[{prompt}]", BLANK), ""
        answers += [": ".join(filter(None, (prompt, text))) for text in texts or [""]]
    item.answers = list(filter(None, answers))
    bank.omitted["answer key that is not text"] += not item.answers and bool(
        credits or item.options or element.find("resprocessing//varinside") is not None
    )
