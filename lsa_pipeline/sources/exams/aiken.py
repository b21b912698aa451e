"""The parser of the Aiken format: a question, one line for each lettered option, and `ANSWER: B`."""

import re
from itertools import groupby, pairwise

from lsa_pipeline.sources.exams.items import ExamBank
from lsa_pipeline.sources.input_files import decode_text

_OPTION = re.compile(r"\(?([A-Za-z])[.)]\s*(.*)")
_ANSWER = re.compile(r"ANSWER\s*:\s*(.*)", re.IGNORECASE)
_KEY = re.compile(r"([A-Z](?:[\s,;]+[A-Z])*|[A-Z]+)(?:[.)].*)?")
_MAX_QUESTION_CHARS = 8000  # a question may quote a passage


def is_aiken(text: str) -> bool:
    """Whether `text` consists mostly of items, unlike a manual that has some review questions."""
    lines = list(filter(None, map(str.strip, text.splitlines())))
    runs = groupby(lines, lambda line: bool(_OPTION.fullmatch(line) or _ANSWER.fullmatch(line)))
    questions = [list(run) for is_option_or_answer, run in runs if not is_option_or_answer]
    return (
        any(_OPTION.fullmatch(line) and _ANSWER.fullmatch(next_line) for line, next_line in pairwise(lines))
        and 2 * sum(map(len, questions)) <= len(lines)
        and all(sum(map(len, question)) <= _MAX_QUESTION_CHARS for question in questions)
    )


def parse_bank(data: bytes, encoding: str) -> ExamBank:
    bank, lines, first_line_number = ExamBank(), list[str](), 0
    for line_number, line in enumerate(decode_text(data, encoding).splitlines(), 1):
        line = " ".join(line.split())
        if line and not lines:
            first_line_number = line_number
        if answer := _ANSWER.fullmatch(line):
            _add_item(bank, first_line_number, lines, answer[1])
            lines = []
        elif line:
            lines.append(line)
    if lines:
        bank.add_item(f"line {first_line_number}").error = "the item has no line such as `ANSWER: B`"
    return bank


def _add_item(bank: ExamBank, line_number: int, lines: list[str], key: str) -> None:
    item, question_lines, options = bank.add_item(f"line {line_number}"), lines[:1], dict[str, str]()
    for line in lines[1:]:
        option = _OPTION.fullmatch(line)
        letter = option[1].upper() if option else ""
        if option and letter == chr(ord("A") + len(options)):
            options[letter] = option[2]
        elif not options:
            question_lines.append(line)
        elif option and option[2] != line[2:]:  # a space follows the letter, unlike in "e.g."
            item.error = f"the option {line[:40]!r} is out of sequence. Check for a missing `ANSWER:` line"
            return
        else:
            options[next(reversed(options))] += f" {line}"
    match = _KEY.fullmatch(key.upper())
    letters = re.findall("[A-Z]", match[1]) if match else []
    if len(options) < 2:
        item.error = "the item needs a question, followed by options such as `A. text` and `B. text`"
    elif not letters or not all(map(options.get, letters)):
        item.error = f"the answer {key[:40]!r} names none of the options ({', '.join(options)})"
    else:
        item.question, item.options = " ".join(question_lines), list(options.values())
        item.answers = [text for letter, text in options.items() if letter in letters]
