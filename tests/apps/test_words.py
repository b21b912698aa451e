import numpy as np
import pytest

from lsa_pipeline import open_space
from lsa_pipeline.apps import words
from lsa_pipeline.errors import InputError
from lsa_pipeline.text.sentence_splitter import split_sentences
from tests.support.topic_corpus import TOPICS, run_cli, run_cli_json, write_csv


def test_nearest_words_are_surface_forms_of_the_same_topic(topic_space):
    result = words.nearest_words(topic_space, "Physicians", top=13)
    assert {item.word for item in result} == {*TOPICS["medicine"], "doctor"}
    compared = words.compare(topic_space, ["physician"], [item.word for item in result])[0]
    assert [item.score for item in result] == pytest.approx(compared, abs=1e-5)
    assert compared.tolist() == pytest.approx(sorted(compared, reverse=True), abs=1e-5)
    assert words.nearest_words(topic_space, "physician", min_documents=100) == []


@pytest.mark.parametrize("text", ["qwerty", "the", ""])
def test_text_with_zero_vector_is_rejected(topic_space, text):
    with pytest.raises(InputError, match="cannot embed"):
        words.nearest_words(topic_space, text)


@pytest.mark.parametrize(("word", "other"), [("physician", "doctor"), ("tire", "wheel")])
def test_general_corpus_neighbors_include_synonyms(general_store, word, other):
    assert other in [item.word for item in words.nearest_words(open_space(general_store), word, top=100)]


@pytest.mark.parametrize("score", [None, "word", "cosine", "keyword"])
def test_compare_pairs_equals_the_diagonal_of_compare(topic_space, score):
    left, right = ["the oven", "engine", "qwerty"] * 200, ["flour and oven", "nurses", "qwerty"] * 200
    matrix = words.compare(topic_space, left, right, score)
    assert words.compare_pairs(topic_space, left, right, score) == pytest.approx(matrix.diagonal(), abs=1e-6)
    with pytest.raises(InputError, match="as many"):
        words.compare_pairs(topic_space, left, right[1:], score)


def test_choose_selects_a_synonym_and_abstains_on_unknown_words(topic_space):
    options = ["piston", "physician", "yeast"]
    assert words.choose(topic_space, "doctor", options).chosen == "physician"
    assert words.choose(topic_space, "Who sees patients on the ward?", options).chosen == "physician"
    assert words.choose(topic_space, "qwerty", options).chosen is None


def test_unknown_option_does_not_outscore_dissimilar_ones(example_store):
    space = open_space(example_store)
    furthest = words.nearest_words(space, "engine", top=1000)[-1]
    assert furthest.score < -1e-4
    assert words.choose(space, "engine", ["zebra", furthest.word]).chosen is None


def test_sentence_splitter_handles_titles_initials_and_numbers():
    text = 'Dr. J. Watt paid 3.5 pounds, i.e. a lot. "Why?" He left.\n\nA heading\n\nЭто всё. Да'
    expected = [
        "Dr. J. Watt paid 3.5 pounds, i.e. a lot.",
        '"Why?"',
        "He left.",
        "A heading",
        "Это всё.",
        "Да",
    ]
    assert split_sentences(text) == expected


def test_coherence_drops_at_a_topic_change(topic_store, tmp_path):
    (tmp_path / "text.md").write_text(
        "The nurses saw a fever. So it is. The clinic has a vaccine.\n\nCheck the brakes."
    )
    result = run_cli_json("words", "coherence", topic_store, "--file", tmp_path / "text.md")
    within, across = (step["score"] for step in result["steps"])
    assert within > 0.5
    assert across == pytest.approx(0, abs=0.01)
    assert result["skipped"] == ["So it is."]
    assert "two sentences" in run_cli("words", "coherence", topic_store, "One oven.").stderr


def test_half_familiar_text_is_most_suited(topic_space):
    writing = " ".join(TOPICS["cars"])
    texts = [writing, " ".join(TOPICS["cooking"]), " ".join(TOPICS["cars"][:7] + TOPICS["cooking"]), "qwerty"]
    result = words.suited_texts(topic_space, writing, texts=texts)
    assert result[0].id == "3"
    assert {item.id: item.fit for item in result} == {"3": "suited", "1": "too close", "2": "too far"}


def test_word_commands_print_results(topic_store, tmp_path):
    assert run_cli_json("words", "nearest", topic_store, "oven", "--top", 1)[0]["word"] in TOPICS["cooking"]
    assert run_cli_json("words", "choose", topic_store, "oven", "axle", "flour")["chosen"] == "flour"
    assert (
        len(run_cli_json("words", "suited", topic_store, "oven", "--kind", "note", "--topic", "flour")) == 10
    )
    matrix = run_cli_json("words", "compare", topic_store, "oven", "axle", "--picture", tmp_path / "heat.svg")
    assert np.array(matrix["scores"]) == pytest.approx(np.eye(2), abs=0.01)
    assert (tmp_path / "heat.svg").exists()
    pairs = write_csv(tmp_path / "pairs.csv", "first second", [["=qwerty", "oven"]])
    result = run_cli("words", "compare", topic_store, "--pairs", pairs, "--csv")
    assert result.stdout.splitlines()[1] == "'=qwerty,oven,0.0"
    assert "Unknown words: qwerty" in result.stderr
