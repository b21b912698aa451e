import pytest

from lsa_pipeline.text.language_detection import is_english, is_english_prose


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Kenntnisse in der Buchhaltung und im Steuerrecht", False),
        ("Gestión de proyectos", False),
        ("Imparerai a gestire i progetti con il tuo gruppo.", False),
        ("Nauczysz się zarządzać projektami.", False),
        ("Работа с SQL", False),
        ("de facto standards", True),
        ("Write a résumé for the café where you would like to work.", True),
        ("ai ml ci cd os", True),
        ("Offices: Rio De Janeiro, LA, Las Vegas", True),
        ("", True),
    ],
)
def test_is_english_requires_evidence_of_another_language(text, expected):
    assert is_english(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Replace the pump in the engine.", True),
        ("pump engine turbine", False),
        ("Работа с SQL", False),
        ("", True),
    ],
)
def test_is_english_prose_requires_english_stop_words(text, expected):
    assert is_english_prose(text) == expected
