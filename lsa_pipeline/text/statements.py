"""The statements of a resume or a job description, without its headings, contact lines and boilerplate."""

import re

from lsa_pipeline.text.clauses import is_verb
from lsa_pipeline.text.sentence_splitter import split_sentences

_MAX_HEADING_WORD_COUNT = 8
_MAX_DETAIL_WORD_COUNT = 4  # the lowercase words beside the address or the dates on a line

_LIST_MARKER_PATTERN = re.compile(
    r"\s*(?:[-*•–·▪●◦➢✓]+|\(?(?:\d{1,2}\.)*\d{1,2}[.)](?=\s)|\(?[a-z]\)(?=\s))\s*"
)
_WORD_PATTERN = re.compile(r"[^\W\d_]+")
_CONTACT_PATTERN = re.compile(
    r"\w@\w[\w-]*\.|https?://|www\.|(?i:\blinkedin\b)|\[[A-Z][A-Z_ ]{1,30}\]"
    r"|\d{3}\)?[ .-]\d{3}[ .-]\d{4}|\+\d[\d ()-]{7}|\b[A-Z]{2},? \d{5}\b"
    r"|\b(?:19|20)\d\d ?(?:[-–—]|to) ?(?:\w{1,9}\W{1,2})?(?:(?:19|20)\d\d|(?i:present|current|now))\b"
)
_DETAIL_LABEL_PATTERN = re.compile(
    r"(?:e-?mail|phone|tel|telephone|mobile|cell|fax|address|name|location|salary|nationality|date of birth"
    r"|marital status|reports to|job type|employment type)\s*:",
    re.IGNORECASE,
)
_SECTION_PATTERN = re.compile(
    r"(?:\w+ ){0,2}(?:summary|objective|profile|experience|history|education|skills|qualifications"
    r"|requirements|responsibilities|duties|certifications|description)|what you(?:'ll| will) do"
    r"|about (?:the |this )?(?:role|job|you|me)|(?:contact|personal) (?:information|details)",
    re.IGNORECASE,
)
_BOILERPLATE_SECTION_PATTERN = re.compile(
    r"about (?:us|the company|our \w+)|company (?:overview|description|profile|background)|who we are"
    r"|(?:(?:our|employee|compensation|salary|perks|pay)(?: and| &)? )?(?:benefits|perks)(?: (?:and|&) \w+)?"
    r"|compensation|salary|what we offer|why (?:join|work).*|(?:how )?to apply|application \w+|references"
    r"|equal (?:employment )?opportunity.*|hobbies.*|(?:personal )?interests.*",
    re.IGNORECASE,
)
_BOILERPLATE_SENTENCE_PATTERN = re.compile(
    r"equal[- ]opportunity (?:\S+ ){0,2}employer|without regard to|references (?:\w+ ){0,2}(?:up)?on request"
    r"|^to apply\b|^apply (?:now|today|online)\b|\b(?:your|their) (?:resume|cv)\b|^for \w* ?inquiries"
    r"|^we (?:offer|look forward|value|are (?:committed|proud))|competitive (?:salary|pay|compensation)"
    r"|(?:eligible|authorized) to work in|^thank you|\bis a leading\b",
    re.IGNORECASE,
)


def split_statements(text: str) -> list[str]:
    """Split `text` into distinct sentences and list items. A lowercase line start marks a continuation."""
    lines = (line if line.lstrip()[:1].islower() else f"\n{line}" for line in text.splitlines())
    statements = (sentence.lstrip("-*•– ") for sentence in split_sentences("\n".join(lines)))
    return list(dict.fromkeys(filter(None, statements)))


def extract_work_statements(text: str) -> list[str]:
    """Return the distinct statements of `text` that can describe work.

    Headings, contact and date lines, boilerplate sentences, and sections such as "Benefits" are omitted. If
    that leaves nothing, as for a job title alone, all statements are returned.
    """
    lines, is_boilerplate_section = [], False
    for line in text.splitlines():
        marker = _LIST_MARKER_PATTERN.match(line)
        content = line[marker.end() if marker else 0 :].strip()
        is_bullet = bool(marker) and not any(map(str.isdigit, line[: len(line) - len(line.lstrip()) + 1]))
        title = content.strip("#*_: ").replace("’", "'")
        label, _, value = title.partition(": ")
        if is_contact_line(content) or (value and _BOILERPLATE_SECTION_PATTERN.fullmatch(label)):
            content = ""
        elif _BOILERPLATE_SECTION_PATTERN.fullmatch(title) and (not is_bullet or content.endswith("*")):
            content, is_boilerplate_section = "", True
        elif value and _SECTION_PATTERN.fullmatch(label):
            content, is_boilerplate_section = value, False
        elif _SECTION_PATTERN.fullmatch(title) or (not is_bullet and is_heading(content)):
            content, is_boilerplate_section = "", False
        lines.append("" if is_boilerplate_section else f"- {content}" if marker else content)
    statements = split_statements("\n".join(lines))
    return [item for item in statements if not is_boilerplate(item)] or split_statements(text)


def is_heading(line: str) -> bool:
    """Return whether `line` is marked as a heading, or is a short capitalized title that is no command."""
    words = _WORD_PATTERN.findall(line)
    if not words or len(words) > _MAX_HEADING_WORD_COUNT:
        return False
    if line.startswith("#") or line.endswith(":"):
        return True
    if line.endswith((".", "!", "?")) or (len(words) > 1 and is_verb(words[0])):
        return False
    return words[0][0].isupper() and not any(word.islower() and len(word) > 3 for word in words)


def is_contact_line(line: str) -> bool:
    """Return whether `line` is mostly an address, a telephone number, a placeholder or a range of dates."""
    if _DETAIL_LABEL_PATTERN.match(line):
        return True
    if not _CONTACT_PATTERN.search(line):
        return False
    words = [word for word in line.split() if word.isalpha()]
    is_command = bool(words) and is_verb(words[0]) and any(map(str.islower, words[1:2]))
    return not is_command and sum(map(str.islower, words)) <= _MAX_DETAIL_WORD_COUNT


def is_boilerplate(statement: str) -> bool:
    """Return whether `statement` has no word, or is a stock phrase such as "References on request"."""
    return not _WORD_PATTERN.search(statement) or bool(_BOILERPLATE_SENTENCE_PATTERN.search(statement))
