import subprocess
import sys

import pytest
from bm25s import stopwords

from lsa_pipeline.text.analyzer import TextAnalyzer, list_languages
from lsa_pipeline.text.stop_words import get_stop_words


@pytest.mark.parametrize("language", list_languages())
def test_default_list_equals_that_of_bm25s(language):
    suffix = {"english": "EN_PLUS", "porter": "EN_PLUS", "dutch_porter": "DUTCH"}.get(
        language, language.upper()
    )
    words = getattr(stopwords, f"STOPWORDS_{suffix}", ())
    assert get_stop_words(language, None) == sorted(set(TextAnalyzer(language).tokenize(" ".join(words))))


def test_custom_words_replace_the_default_list_and_are_normalized():
    assert get_stop_words("english", ("Zebra", "ＡＮＴ")) == ["ant", "zebra"]
    assert get_stop_words("english", ()) == []


def test_default_list_does_not_import_bm25s():
    program = (
        "import sys; from lsa_pipeline.text.stop_words import get_stop_words;"
        "print('the' in get_stop_words('english', None), 'bm25s' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["True", "False"]
