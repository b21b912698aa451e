"""Rule-based splitting of compound English sentences into clauses, each of which states one activity."""

import re
from functools import cache

from lsa_pipeline.text import work_verbs

_WORD_PATTERN = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*|\d+|[,()]")
_DEFINITION_PATTERN = re.compile(r"(?:The|This|It|Our) (?:\S+ ){0,3}is an? (?!.*\b(?:who|to)\b)")
_CONJUNCTIONS = frozenset([",", "and", "or", "then"])
_PRONOUNS = frozenset(["it", "them", "these", "those"])  # a clause with such an object needs its antecedent
_MAX_SUBJECT_WORD_COUNT = 3  # as in "The medic will"


def split_clauses(sentence: str) -> list[str]:
    """Split `sentence` at semicolons, and between coordinated verbs that have an object each.

    "Inspect jet engines and repair oil leaks" has two clauses. "Inspect and repair engines" and "Repair pumps
    and valves" have one. Verbs are recognized from a list, so other languages split only at semicolons.

    Returns:
        At least one clause, each a substring of `sentence`.
    """
    segments = filter(None, map(str.strip, sentence.split(";")))
    return [clause for segment in segments for clause in _split_at_verbs(segment)] or [sentence]


def is_definition(sentence: str) -> bool:
    """Return whether `sentence` says what something is, as in "The system is a drone", and not what to do."""
    return bool(_DEFINITION_PATTERN.match(sentence))


def is_verb(word: str) -> bool:
    """Return whether `word` is a form of a common English verb of work."""
    return word.lower() in _load_verb_forms()


def _split_at_verbs(text: str) -> list[str]:
    matches = list(_WORD_PATTERN.finditer(text))
    words, verb_forms = [match[0].lower() for match in matches], _load_verb_forms()
    verb_indices = [index for index, word in enumerate(words) if word in verb_forms]
    if not verb_indices or verb_indices[0] > _MAX_SUBJECT_WORD_COUNT:
        return [text]
    form = verb_forms[words[verb_indices[0]]]
    clauses, clause_start, has_object, depth = [], 0, False, 0
    for index in range(verb_indices[0] + 1, len(words) - 1):
        word, previous = words[index], words[index - 1]
        depth += (word == "(") - (word == ")")
        if word in _CONJUNCTIONS:
            continue
        if previous not in _CONJUNCTIONS:
            has_object = True
        elif has_object and not depth and verb_forms.get(word) == form and _has_own_object(words, index):
            end = index - 1
            while words[end - 1] in _CONJUNCTIONS:
                end -= 1
            clauses.append(text[clause_start : matches[end].start()].rstrip())
            clause_start, has_object = matches[index].start(), False
    return [*clauses, text[clause_start:]]


def _has_own_object(words: list[str], verb_index: int) -> bool:
    """Return whether the verb, or the list of verbs that it begins, has an object other than a pronoun."""
    index, verb_forms = verb_index + 1, _load_verb_forms()
    while index + 1 < len(words) and words[index] in _CONJUNCTIONS:
        if words[index + 1] not in _CONJUNCTIONS and words[index + 1] not in verb_forms:
            return False
        index += 1 if words[index + 1] in _CONJUNCTIONS else 2
    return index < len(words) and words[index] not in _PRONOUNS and words[index] not in ("of", ")")


@cache
def _load_verb_forms() -> dict[str, str]:
    """Return the inflection of each verb form. Spellings that do not exist are harmless."""
    verb_forms = dict.fromkeys(work_verbs.IRREGULAR_PAST_FORMS.split(), "ed")
    verbs = work_verbs.BASE_FORMS.split()
    for verb in verbs:
        stems = verb, verb.removesuffix("e"), verb + verb[-1], verb.removesuffix("y") + "i"
        verb_forms |= {stem + suffix: suffix for stem in stems for suffix in ("ed", "ing")}
        verb_forms |= dict.fromkeys([verb + "s", verb + "es", verb.removesuffix("y") + "ies"], "s")
    return verb_forms | dict.fromkeys(verbs, "")
