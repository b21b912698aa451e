from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsa_pipeline.text.analyzer import (
    _UNSEGMENTED_PREFILTER,
    _UNSEGMENTED_RUN_PATTERN,
    ANALYZER_VERSION,
    TextAnalyzer,
)
from lsa_pipeline.text.stop_words import get_acronyms, get_stop_words
from lsa_pipeline.text.term_counts import count_terms

pytestmark = pytest.mark.kernels


def create_analyzer(language, phrases=(), version=ANALYZER_VERSION):
    stop_words = get_stop_words(language, None)
    phrases = map(TextAnalyzer(language).normalize_phrase, phrases)
    return TextAnalyzer(language, stop_words, phrases, get_acronyms(language, stop_words), version)


def count_terms_by_text(texts, analyzer):
    counts = count_terms(texts, analyzer)
    return [
        {counts.terms[column]: int(row[column]) for column in np.flatnonzero(row)}
        for row in counts.matrix.toarray()
    ]


@pytest.mark.parametrize(
    ("language", "text", "terms"),
    [
        ("english", "The pilots' engines were running", ["pilot", "engin", "run"]),
        ("english", "F-16, 2A5X1; C++ and 4N0X1.", ["f-16", "2a5x1", "c++", "4n0x1"]),
        ("english", "C# MIL-STD-810 A320E F\u201116", ["c#", "mil-std-810", "a320e", "f-16"]),
        (
            "english",
            "user-perceived F-16-based 1990-1995",
            ["user", "perceiv", "f-16", "base", "1990", "1995"],
        ),
        ("english", "007 7 12'34", ["007", "7", "12", "34"]),
        ("english", "x" * 101, []),
        (
            "none",
            "The ﬁre Straße STRASSE co\u00adop ＡＢ",
            ["the", "fire", "strasse", "strasse", "coop", "ab"],
        ),
        ("none", "cafe\u0301 café किताबें a\u200bb", ["café", "café", "किताबें", "a", "b"]),
        ("none", "北京大学 and 水", ["北京", "京大", "大学", "and", "水"]),
        ("russian", "Ёлки и елка, за́мок", ["елк", "елк", "замок"]),
        ("russian", "Ёлка…\xa0замок №\xa05", ["елк", "замок", "no", "5"]),
        ("turkish", "IRMAK ırmak İzmir izmir", ["ırmak", "ırmak", "izmir", "izmir"]),
    ],
)
def test_version_1_produces_the_terms_of_stored_bases(language, text, terms):
    for texts in [text], pa.array([text]):
        assert count_terms_by_text(texts, create_analyzer(language, version=1)) == [Counter(terms)]


@pytest.mark.parametrize(
    ("language", "text", "terms"),
    [
        ("english", "The pilots' engines were running", "pilot engin run"),
        ("english", "F16 f-16 F\u201116 F\u201316, 2A5X1; C++ C#.", "f16 f16 f16 f16 2a5x1 c++ c#"),
        ("english", "COVID-19 COVID19 MIL-STD-810", "covid19 covid covid19 milstd810 mil std 810"),
        ("english", "A1-2 A12 1990\u20131995 F-16-based", "a1-2 a12 1990 1995 f16 base"),
        ("english", "PhD Ph.D. ph.d U.S.A. USA B.Sc. U.S. US", "phd phd phd usa usa bsc us us"),
        ("english", "pump.Valve pump,valve pump...valve", "pump valv pump valv pump valv"),
        ("english", ".NET net. ASP.NET .network", ".net net asp .net network"),
        ("english", "Node.js NodeJS", "nodej node nodej"),
        ("english", "2.5 5.2. v1.2.3 1,000 1000 1,2 3. 4", "2.5 5.2 v1.2.3 1000 1000 1 2 3 4"),
        ("english", "It is IT, non-IT or I.T.; who is the WHO", "IT non IT IT WHO"),
        ("english", "IT HELP DESK", "IT help desk"),
        ("english", "REMOVE OR REPLACE IT IF YOU CAN", "remov replac"),
        ("english", "Do NOT open THE AS-400", "open as400"),
        ("english", "café cafe\u0301 résumés resumes Łódź", "cafe cafe resum resum lodz"),
        ("english", "10³ 10^3 chlorine²", "10 3 10 3 chlorin 2"),
        ("english", "Kevlar™ Kevlar® Kevlar℠", "kevlar kevlar kevlar"),
        ("english", "مُهَنْدِس مهندس", "مهندس مهندس"),
        ("french", "ingénieurs ingenieur préparée préparer", "ingenieur ingenieur prepar prepar"),
        ("swedish", "får far", "får far"),
        ("none", "má ma किताबें 北京大 Straße", "má ma किताबें 北京 京大 strasse"),
        ("russian", "Ёлки по ПО, за́мок", "елк ПО замок"),
        ("turkish", "IRMAK ırmak İzmir izmir", "ırmak ırmak izmir izmir"),
    ],
)
def test_spellings_of_one_term_are_equal_and_other_terms_differ(language, text, terms):
    for texts in [text], pa.array([text]):
        assert count_terms_by_text(texts, create_analyzer(language)) == [Counter(terms.split())]


def test_custom_stop_word_is_not_an_acronym():
    assert get_acronyms("english", ["it", "llc", "the"]) == ["IT"]


def test_prefilter_matches_every_letter_of_unsegmented_scripts():
    letters = "".join(
        run[0] for run in _UNSEGMENTED_RUN_PATTERN.finditer(" ".join(map(chr, range(0x110000))))
    )
    assert len(letters) > 90_000
    assert _UNSEGMENTED_PREFILTER.sub("", letters) == ""


def test_phrases_are_single_terms_and_stop_at_punctuation_and_the_end_of_a_text():
    analyzer = create_analyzer("english", ["hot dog", "hot dog stand", "rules of engagement"])
    texts = ["Hot dogs at the hot-dog stand", "hot. Dog; rule of engagement, hot", "dog"]
    expected = [{"hot dog": 1, "hot dog stand": 1}, {"hot": 2, "dog": 1, "rule of engag": 1}, {"dog": 1}]
    assert count_terms_by_text(texts, analyzer) == count_terms_by_text(pa.array(texts), analyzer) == expected


def test_phrase_with_punctuation_is_matched_with_it():
    analyzer = create_analyzer("none", ["St. Louis", "hot dog."])
    texts = ["st. louis, hot dog", "hot。dog"]
    assert (
        count_terms_by_text(texts, analyzer)
        == count_terms_by_text(pa.array(texts), analyzer)
        == [{"st . louis": 1, "hot dog": 1}, {"hot": 1, "dog": 1}]
    )


EDGE_CASES = st.sampled_from(
    [
        *"aIb1-+# .,'\0\n=<_\u0301\u0338\u00ad\u200bİß北ﬁ",
        "hot",
        "dog",
        "the",
        "abcdefgh",
        "IT",
        "WHO ",
        "net",
        "000",
        "™",
    ]
)
TEXTS = st.lists(st.lists(EDGE_CASES | st.characters(codec="utf-8"), max_size=30).map("".join), max_size=5)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(TEXTS, st.sampled_from(["english", "none", "turkish", "russian"]), st.booleans(), st.integers(1, 2))
def test_pretokenizer_does_not_change_the_counts(texts, language, with_phrases, version):
    analyzer = create_analyzer(language, ["hot dog", "a b"] if with_phrases else [], version)
    assert count_terms_by_text(pa.array(texts, pa.string()), analyzer) == count_terms_by_text(texts, analyzer)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.text("abcdefgh0123456789", min_size=1, max_size=12), max_size=50), st.sampled_from(" ;\n/")
)
def test_pretokenizer_counts_every_word_once(words, separator):
    assert count_terms_by_text(pa.array([separator.join(words)]), create_analyzer("none")) == [Counter(words)]


def test_pretokenizer_grows_its_hash_table():
    words = [f"{number:x}" for number in range(20_000)]
    counts = count_terms(pa.array(["skipped", " ".join(words)])[1:], create_analyzer("none"))
    assert sorted(counts.terms) == sorted(words)
    assert (counts.matrix.data == 1).all()
