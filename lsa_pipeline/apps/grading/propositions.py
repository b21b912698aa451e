"""Rule-based parsing of a text into clauses, with their terms, negation and roles."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import Literal

import regex

from lsa_pipeline.apps.grading import lexicon
from lsa_pipeline.apps.grading.quantities import Quantity, find_quantities
from lsa_pipeline.text.analyzer import TextAnalyzer
from lsa_pipeline.text.clauses import is_verb
from lsa_pipeline.text.stop_words import get_stop_words

MAGNITUDE_AXIS, DIRECTION_AXIS = "increase", "to"  # an axis is named by its first word
_MAX_CLAUSE_TOKEN_COUNT = 60
_TOKEN = regex.compile(
    # Idioms in which a negator or an opposite loses its sense.
    r"(?P<idiom>not (?:only|just)|no (?:matter|doubt)|nothing but|or (?:not|more|less)|right away|make sure"
    r"|(?:not|\w{2,6}n['’]t|never) forget|at (?:least|most|first|last)|as (?:long|far) as|не только)\b"
    r"|(?:no (?:longer|more)|(?:rather than|instead of)|counter[- ]clockwise|non-\w+)\b"
    + "".join(rf"|(?P<{verb}>{pattern})\b" for verb, pattern in lexicon.PHRASAL_VERBS.items())
    + r"|\w+(?:['’`\"]\w+)?|[,;:!?()\n—]|\.(?<!\bin\.)(?!\w)|(?<= )[-–](?= )",
    regex.IGNORECASE,
)
_NEGATIVE_PREFIX = regex.compile(
    r"(?:un(?!der|i[^mn])|non|не)(\w{4,})|(?:in|im|il|ir)(?!flamm|valu|tern|tent|port|cid)"
    r"(\w{2,}(?:ble|ent|ant|ive|ate|ete|ite|ular|al|id|ect|ure|tic))"
)
_CONTRASTING_PREFIX = regex.compile(r"(?:(hyper|endo|over)|hypo|exo|under)(\w{4,})")
_ANALYZERS = TextAnalyzer("english"), TextAnalyzer("russian")
_NEGATORS = frozenset([*lexicon.NEGATORS.split(), "nolonger", "nomore", "ratherthan", "insteadof"])
_CONTRASTS = frozenset(["without", "без", "ratherthan", "insteadof"])  # each negates only its own clause
_CONDITIONS, _CIRCUMSTANCES, _CONNECTIVES, _AUXILIARIES, _PRONOUNS, _PREPOSITIONS = (
    frozenset(words.split())
    for words in (
        lexicon.CONDITIONS,
        lexicon.CIRCUMSTANCES,
        lexicon.CONNECTIVES,
        lexicon.AUXILIARIES,
        lexicon.PRONOUNS,
        lexicon.PREPOSITIONS,
    )
)
_SUBORDINATORS = _CONDITIONS | _CIRCUMSTANCES | _CONNECTIVES | _CONTRASTS
_SENTENCE_ENDS, _PAUSES = frozenset(".;!?\n"), frozenset(",:()—-–")


@dataclass(frozen=True)
class Token:
    """A word, a punctuation mark or a whole quantity."""

    word: str  # case-folded; empty for a quantity
    text: str
    start: int
    end: int
    quantity: Quantity | None = None


@dataclass(frozen=True)
class Term:
    """A content word or quantity, or the preposition that governs one. Opposites differ only in `sign`."""

    key: str  # a stem, or the name of an axis of opposites
    sign: int
    token: Token
    role: Term | None = None  # the governing preposition; None for a subject, verb or direct object


@dataclass
class Clause:
    """A part of a sentence that asserts one thing."""

    text: str
    sentence_index: int
    mode: Literal["assertion", "condition", "circumstance"]
    terms: list[Term] = field(default_factory=list)
    relations: list[Term] = field(default_factory=list)  # the prepositions of `lexicon.RELATIONS`
    negator: Token | None = None
    weak_negators: set[str] = field(default_factory=set)  # their keys
    is_restricted: bool = False  # by "only"
    exception_keys: frozenset[str] = frozenset()  # of "consent" in "not valid without consent"
    is_whole_text: bool = False
    contrasted_keys: frozenset[str] = frozenset()  # the axes of which the whole text has both opposites
    coordinator_offsets: list[int] = field(default_factory=list)  # of "and", "or" and commas

    @cached_property
    def keys(self) -> frozenset[str]:
        """The keys of the terms."""
        return frozenset(term.key for term in self.terms)

    @cached_property
    def poles(self) -> frozenset[tuple[str, int]]:
        """The key and sign of each term."""
        return frozenset((term.key, term.sign) for term in self.terms)


def is_predicate(word: str) -> bool:
    """Return whether `word` is a known verb, or has a known opposite."""
    return is_verb(word) or _get_pole(word, lexicon.OPPOSITES) is not None


def parse_clauses(text: str) -> list[Clause]:
    """Return the clauses of `text` that have a term or a relation."""
    clauses = [
        _parse_clause(text, tokens, index, is_initial=tokens[0] is sentence[0])
        for index, sentence in enumerate(_split_sentences(text))
        for tokens in _split_clauses(sentence)
    ]
    clauses = [clause for clause in clauses if clause.terms or clause.relations]
    for previous, clause in pairwise(clauses):
        if previous.sentence_index == clause.sentence_index:
            _link_clauses(previous, clause)
    poles = {(term.key, term.sign) for clause in clauses for term in (*clause.terms, *clause.relations)}
    contrasted_keys = frozenset(key for key, sign in poles if (key, -sign) in poles)
    for clause in clauses:
        clause.is_whole_text, clause.contrasted_keys = len(clauses) == 1, contrasted_keys
    return clauses


def _link_clauses(previous: Clause, clause: Clause) -> None:
    """Record an exception that `clause` makes to `previous`, and copy the subject that `clause` omits."""
    first_word, second_word, *_ = *clause.text.casefold().split(), ""
    if first_word in lexicon.EXCEPTIONS.split() and previous.negator:
        previous.exception_keys = frozenset(term.key for term in clause.terms)
        clause.negator = None  # the two negations state a requirement
    elif first_word in ("and", "but") and second_word in ("is", "are", "was", "were", "has"):
        clause.terms[:0] = [term for term in previous.terms[:1] if not term.role]


def _split_sentences(text: str) -> Iterator[list[Token]]:
    tokens, offset = [], 0
    for mention in [*find_quantities(text), None]:
        for match in _TOKEN.finditer(text, offset, mention.start if mention else len(text), concurrent=False):
            if not match["idiom"]:
                word = regex.sub('[’`"]', "'", match[0].casefold()).replace("ё", "е")
                word = "not" if word.endswith("n't") else regex.sub(r"'\w+|(?<=\w)[- ]", "", word)
                tokens.append(Token(match.lastgroup or word, match[0], *match.span()))
        if mention:
            tokens.append(
                Token("", text[mention.start : mention.end], mention.start, mention.end, mention.quantity)
            )
            offset = mention.end
    sentence: list[Token] = []
    for token in tokens:
        if token.word not in _SENTENCE_ENDS:
            sentence.append(token)
        elif sentence:
            yield sentence
            sentence = []
    if sentence:
        yield sentence


def _split_clauses(sentence: list[Token]) -> Iterator[list[Token]]:
    """Split at subordinators, and at a comma or "and" unless it continues a list or an opening phrase."""
    clause: list[Token] = []
    for index, token in enumerate(sentence):
        following = sentence[index + 1 : index + 8]
        if token.word in _PAUSES:
            is_opening_phrase = len(clause) == index <= 4 and sentence[0].word in _PREPOSITIONS
            is_boundary = not is_opening_phrase and not _continues_negated_list(clause, following)
        elif token.word in ("and", "и"):
            is_boundary = _has_predicate(clause) and _starts_clause(following)
        else:
            is_boundary = token.word in _SUBORDINATORS or (
                token.word == "to" and bool(following) and following[0].word == "avoid"
            )
        if clause and (is_boundary or len(clause) == _MAX_CLAUSE_TOKEN_COUNT):
            yield clause
            clause = []
        if clause or token.word not in _PAUSES:
            clause.append(token)
    if clause:
        yield clause


def _continues_negated_list(clause: list[Token], following: list[Token]) -> bool:
    """Return whether a comma is one of those in "do not eat, drink, or smoke"."""
    return any(token.word in _NEGATORS for token in clause[:-1]) and any(
        token.word in ("or", "nor", "или") for token in following[:5]
    )


def _has_predicate(tokens: list[Token]) -> bool:
    return len(tokens) > 1 and any(
        token.quantity
        or token.word in _AUXILIARIES
        or token.word in _NEGATORS
        or is_predicate(token.word)
        or not token.word.isascii()
        for token in tokens
    )


def _starts_clause(tokens: list[Token]) -> bool:
    ends = (
        index for index, token in enumerate(tokens) if token.word in _PAUSES or token.word in _SUBORDINATORS
    )
    tokens = tokens[: next(ends, None)]
    return _has_predicate(tokens) or (len(tokens) > 1 and tokens[0].word in _PRONOUNS)


def _parse_clause(text: str, tokens: list[Token], sentence_index: int, *, is_initial: bool) -> Clause:
    first_word = tokens[0].word
    is_condition = first_word in _CONDITIONS or (is_initial and first_word in _CONTRASTS)
    clause = Clause(
        text[tokens[0].start : tokens[-1].end],
        sentence_index,
        "condition" if is_condition else "circumstance" if first_word in _CIRCUMSTANCES else "assertion",
        negator=tokens[0] if first_word == "unless" else None,
        is_restricted=any(token.word in ("only", "только") for token in tokens),
    )
    tokens, role, has_object = _convert_to_active_voice(tokens), None, False
    for index, token in enumerate(tokens):
        word, next_word = token.word, tokens[index + 1].word if index + 1 < len(tokens) else None
        if word == "as" and clause.negator and index > 2 and tokens[index - 2].word in ("as", "so"):
            word = "than"  # "not as fast as" is "not faster than"
        if word in _NEGATORS and not (len(tokens) == 1 and word in ("no", "нет")):
            clause.negator = clause.negator or (None if first_word == "пока" else token)  # "пока не": until
        elif word in _get_inflections(lexicon.IMPLICIT_NEGATORS):
            clause.negator = None if clause.negator else token
        elif pole := _get_pole(word, lexicon.RELATIONS):
            if pole[0] == DIRECTION_AXIS and next_word and (is_verb(next_word) or next_word.endswith("ing")):
                role = None  # an infinitive or a gerund
            elif not role or has_object:  # otherwise the second word of "away from" or "distal to"
                clause.relations.append(role := Term(*pole, token))
                has_object = False
        elif word in _PREPOSITIONS and not _is_particle(tokens, index):
            role = Term(word, 1, token) if has_object or not role else role
        elif pole := _get_term_pole(tokens, index):
            clause.terms.append(Term(*pole, token, role))
            has_object = True
        elif word in _AUXILIARIES or word in _PAUSES:
            role = None
        if word in ("and", "or", "и", "или", ","):
            clause.coordinator_offsets.append(token.start)
        if word in _get_inflections(lexicon.WEAK_NEGATORS):
            clause.weak_negators.add((_analyze_word(word) or (word, 1))[0])
    return clause


def _convert_to_active_voice(tokens: list[Token]) -> list[Token]:
    """Reorder "the artery is squeezed by the band" to "the band is squeezed the artery"."""
    words = [token.word for token in tokens]
    if "by" not in words[:-1] or tokens[(by_index := words.index("by")) + 1].quantity:
        return tokens
    verb_index = next((index for index in range(by_index) if words[index] in _AUXILIARIES), by_index)
    if not 2 <= by_index - verb_index <= 4 or words[by_index + 1].endswith("ing"):
        return tokens
    if not all(
        word in _get_ignored_words() or word.endswith("ly") for word in words[verb_index : by_index - 1]
    ):
        return tokens  # "current is voltage divided by resistance"
    agent_ends = (
        index for index in range(by_index + 2, len(words)) if words[index] in _PREPOSITIONS - {"of"}
    )
    end = next(agent_ends, len(words))
    reordered = tokens[by_index + 1 : end] + tokens[verb_index:by_index] + tokens[:verb_index] + tokens[end:]
    return [replace(token, start=original.start) for token, original in zip(reordered, tokens, strict=False)]


def _is_particle(tokens: list[Token], index: int) -> bool:
    """Return whether the token is the "on" that is the opposite of "off"."""
    return tokens[index].word == "on" and (
        index + 1 == len(tokens)
        or (index > 0 and tokens[index - 1].word.startswith(("turn", "switch", "put")))
    )


def _get_term_pole(tokens: list[Token], index: int) -> tuple[str, int] | None:
    """Return the key and sign of a content word or quantity, and None for any other token."""
    token = tokens[index]
    if token.quantity:
        return f"{token.quantity.first:g} {token.quantity.last:g}", 1
    if token.word == "a":  # a label, as in "bulb A", rather than an article
        next_word = tokens[index + 1].word if index + 1 < len(tokens) else "and"
        is_label = (index and token.text == "A") or next_word in _AUXILIARIES or next_word in ("and", "or")
        return ("a", 1) if is_label else None
    if len(token.word) == 1 and token.word.isascii() and token.word.isalpha():
        return None if token.word == "i" else (token.word, 1)
    return _analyze_word(token.word)


@lru_cache(100_000)
def _analyze_word(word: str) -> tuple[str, int] | None:
    if pole := _get_pole(word, lexicon.OPPOSITES):
        return pole
    if word in _get_ignored_words() or not word[0].isalnum():
        return None
    if match := _NEGATIVE_PREFIX.fullmatch(word):
        key, sign = _analyze_word(match[1] or match[2]) or (word, -1)
        return key, -sign
    if match := _CONTRASTING_PREFIX.fullmatch(word):
        return f"-{_stem_word(match[2])}", 1 if match[1] else -1
    return _stem_word(word), 1


@lru_cache(100_000)
def _stem_word(word: str) -> str:
    return _ANALYZERS[not word.isascii()].stem_words([word])[0]


def _get_pole(word: str, table: str) -> tuple[str, int] | None:
    """Return the axis and sign of `word` in `table`, which is `lexicon.OPPOSITES` or `lexicon.RELATIONS`."""
    poles = _load_poles(table)
    return poles.get(word if word.isascii() or table is lexicon.RELATIONS else _stem_word(word))


@cache
def _load_poles(table: str) -> dict[str, tuple[str, int]]:
    poles = {
        word: (line.split()[0], sign)
        for line in regex.split(r"\n(?! )", table.strip())
        for sign, side in zip((1, -1), line.split("/"), strict=True)
        for word in side.split()
    }
    if table is lexicon.RELATIONS:
        return poles
    return {
        form: pole
        for word, pole in poles.items()
        for form in (_get_inflections(word) if word.isascii() else [_stem_word(word)])
    } | poles


@cache
def _get_inflections(words: str) -> frozenset[str]:
    """Return `words` and their regular English inflections. Spellings that do not exist are harmless."""
    return (
        frozenset(words.split())
        | {
            form
            for word in words.split()
            if len(word) > 2 and word != "even"
            for stem in (word, word.removesuffix("e"), word + word[-1], word.removesuffix("y") + "i")
            for form in (f"{word}s", *(stem + suffix for suffix in ("es", "ed", "ing", "er", "est")))
        }
        | ({"goes", "going"} if "go" in words.split() else set())
    )


@cache
def _get_ignored_words() -> frozenset[str]:
    stop_words = [*get_stop_words("english", None), *get_stop_words("russian", None)]
    return _get_inflections(lexicon.LIGHT_WORDS).union(stop_words, _SUBORDINATORS, _AUXILIARIES)
