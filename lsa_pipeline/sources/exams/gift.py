"""The parser of Moodle's GIFT format: `::name:: question {=correct ~incorrect #feedback}`."""

import re
from collections.abc import Iterator

from lsa_pipeline.sources.exams.items import (
    BLANK,
    NOT_A_QUESTION,
    ExamBank,
    ExamItem,
    InvalidItemError,
    format_category,
    format_pairs,
    parse_score,
    select_answers,
)
from lsa_pipeline.sources.input_files import decode_text

# While an item is parsed, each escaped character is replaced with a Unicode noncharacter.
_PLACEHOLDERS = {character: chr(0xFDE0 + index) for index, character in enumerate("\\~=#{}:n")}
_UNESCAPE = str.maketrans({value: "\n" if key == "n" else key for key, value in _PLACEHOLDERS.items()})
_ESCAPE = re.compile(r"\\([\\~=#{}:n])")
_NAME = re.compile(r"::(.*?)::", re.DOTALL)
_FORMAT = re.compile(r"\s*\[(html|moodle|plain|markdown)\]")
_WEIGHT = re.compile(r"\s*%(-?\d+(?:[.,]\d*)?)%")
_ANSWER_BLOCK = re.compile(r"\{\s*+(?:[=~]|#\s*[-=\d]|(?:T|F|(?i:true|false))\s*[#}])")
# The start of a TeX group, as in `A^{T}` and `\mathbb{F}`, or of a template's field, as in `${T}`.
_FOREIGN_BRACE = re.compile(r"(?:\\[a-zA-Z]++|(?<!_)_|[$^])\{")
_BOOLEANS = {"T": "True", "TRUE": "True", "F": "False", "FALSE": "False"}
_CATEGORY_PREFIX = "$CATEGORY:"


def _iter_blocks(text: str) -> Iterator[tuple[int, str]]:
    """Yield the first line number and the text, without comments, of each item and category."""
    lines: list[str] = []
    first_line_number = 0
    for line_number, line in enumerate(map(str.strip, [*text.splitlines(), ""]), 1):
        if line.startswith("//"):
            continue
        if lines and (
            not line or line.startswith(("::", _CATEGORY_PREFIX)) or lines[0].startswith(_CATEGORY_PREFIX)
        ):
            yield first_line_number, "\n".join(lines)
            lines = []
        if line:
            first_line_number = first_line_number if lines else line_number
            lines.append(line)


def is_gift(text: str) -> bool:
    """Whether at least half of the paragraphs of `text` are items, and one has an answer."""
    blocks = [block for _, block in _iter_blocks(text) if not block.startswith(_CATEGORY_PREFIX)]
    item_count = sum(
        _has_answers(block) or block.startswith("::") or block.endswith("{}") for block in blocks
    )
    return 2 * item_count >= len(blocks) and any(map(_has_answers, blocks))


def _has_answers(block: str) -> bool:
    """Whether the first unescaped brace of `block` starts a list of answers."""
    block = _ESCAPE.sub(" ", block)
    return not _FOREIGN_BRACE.search(block) and bool(_ANSWER_BLOCK.match(block, max(0, block.find("{"))))


def parse_bank(data: bytes, encoding: str) -> ExamBank:
    bank, category = ExamBank(), ""
    for line_number, block in _iter_blocks(decode_text(data, encoding)):
        if block.startswith(_CATEGORY_PREFIX):
            category = format_category(block.removeprefix(_CATEGORY_PREFIX))
            continue
        block = _ESCAPE.sub(lambda match: _PLACEHOLDERS[match[1]], block)
        name = _NAME.match(block)
        item = bank.add_item(f"line {line_number}", name[1].translate(_UNESCAPE) if name else "", category)
        try:
            _parse_item(bank, item, block[name.end() :] if name else block)
        except InvalidItemError as error:
            item.error = str(error)
    return bank


def _split_format(text: str, default_format: str) -> tuple[str, str]:
    match = _FORMAT.match(text)
    return (text[match.end() :], match[1]) if match else (text, default_format)


def _parse_item(bank: ExamBank, item: ExamItem, block: str) -> None:
    braces = "".join(re.findall("[{}]", block))
    if not braces:
        item.drop_reason = NOT_A_QUESTION
        return
    if braces != "{}":
        raise InvalidItemError(
            f"expected one pair of braces, found {braces[:20]!r}. "
            "Separate items with an empty line, and write a literal brace as \\{ or \\}"
        )
    block, question_format = _split_format(block, "html")

    def extract_text(markup: str, default_format: str = question_format) -> str:
        markup, text_format = _split_format(markup, default_format)
        return bank.extract_text(markup.translate(_UNESCAPE).strip(), text_format)

    before, answer_block, after = re.split("[{}]", block)
    has_gap = bool(re.sub(r"<[^<>]*>|&nbsp;", "", after.translate(_UNESCAPE)).strip())
    item.question = extract_text(before + BLANK + after if has_gap else before)
    answer_block = answer_block.strip()
    is_numeric = answer_block.startswith("#") and not answer_block.startswith("####")
    bank.omitted["feedback"] += bool(re.search(r"#\s*[^\s#=~]", answer_block[is_numeric:]))
    answer_block = answer_block[is_numeric:].partition("####")[0].strip()
    if not answer_block:
        return
    if boolean := _BOOLEANS.get(answer_block.partition("#")[0].strip().upper()):
        item.answers, item.options = [boolean], ["True", "False"]
        return
    texts, credits = zip(*map(_parse_answer, _split_answers(answer_block)), strict=True)
    if is_numeric:
        numbers = [text.partition(":")[0].replace("..", " to ").strip() for text in texts]
        item.answers = select_answers(numbers, credits, is_multiple=False)
    elif "~" in answer_block:
        item.options = list(map(extract_text, texts))
        item.answers = select_answers(item.options, credits, is_multiple=max(credits) < 100)
    elif "->" in answer_block and answer_block.startswith("="):
        pairs = [text.partition("->") for text in texts]
        item.answers = format_pairs(
            (extract_text(left), extract_text(right, "plain")) for left, _, right in pairs
        )
    else:
        item.answers = select_answers(
            [extract_text(text, "plain") for text in texts], credits, is_multiple=False
        )


def _split_answers(answer_block: str) -> list[str]:
    # If each answer starts a line, another `=` is an equals sign that the author did not escape.
    is_one_per_line = (
        "\n" in answer_block
        and re.search(r"^(?:=|~%)", answer_block, re.MULTILINE)
        and re.search(r"\n[=~]", answer_block)
    )
    pattern = r"(?=~|^=)" if is_one_per_line else r"(?=[~=])"
    return [
        answer for answer in re.split(pattern, answer_block, flags=re.MULTILINE) if answer.strip("~ \n")
    ] or [""]


def _parse_answer(answer: str) -> tuple[str, float]:
    """Return the text of an answer, without its feedback, and its credit in percent."""
    text, credit = answer[answer.startswith(("~", "=")) :], 0.0 if answer.startswith("~") else 100.0
    if weight := _WEIGHT.match(text):
        text, credit = text[weight.end() :], parse_score(weight[1])
    return text.partition("#")[0], credit
