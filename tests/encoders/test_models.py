"""The models' vectors, against those of sentence-transformers."""

import json
import sys

import numpy as np
import pytest

from lsa_pipeline.encoders import load_encoder
from lsa_pipeline.errors import ConfigError, InputError, NotFoundError
from lsa_pipeline.pipeline.stages.encoder_language import is_encoder_suitable
from tests.support.models import download_encoder

TEXTS = [
    "The weather is lovely today.",
    "It's so sunny outside!",
    "He drove to the stadium.",
    "Сегодня прекрасная погода.",
]
# Each pair of TEXTS, from sentence-transformers in float32.
ENGLISH_COSINES = [0.6660, 0.1046, 0.0427, 0.1411, 0.0398, 0.0993]
MULTILINGUAL_COSINES = [0.8140, 0.1421, 0.9762, 0.1580, 0.8136, 0.1340]


def compute_cosines(encoder):
    vectors = encoder.encode(TEXTS)
    return (vectors @ vectors.T)[np.triu_indices(len(TEXTS), 1)]


def test_int8_models_match_the_reference_cosines(english, multilingual):
    assert compute_cosines(english) == pytest.approx(ENGLISH_COSINES, abs=0.02)
    assert compute_cosines(multilingual) == pytest.approx(MULTILINGUAL_COSINES, abs=0.02)


def test_model_with_its_own_onnx_file_matches_the_reference_cosines():
    assert compute_cosines(download_encoder("Xenova/all-MiniLM-L6-v2")) == pytest.approx(
        ENGLISH_COSINES, abs=2e-4
    )


def test_a_vector_depends_neither_on_its_batch_nor_on_the_threads(english):
    texts = [*TEXTS, *(f"Part number {number} is worn." for number in range(80)), TEXTS[0]]
    batched = english.with_threads(2).encode(texts)
    unbatched = np.vstack([english.with_threads(1).encode([text]) for text in texts])
    np.testing.assert_allclose(batched, unbatched, atol=1e-6)


def test_empty_texts_and_lone_surrogates_are_encoded(english):
    vectors = english.encode(["", " \n", "\ud800", "weld\ud800", "weld\0", "weld"])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([0, 0, 0, 1, 1, 1])
    assert english.encode([]).shape == (0, 384)
    with pytest.raises(InputError, match="list of texts"):
        english.encode("weld")


def test_long_text_is_truncated_or_averaged_over_windows(english):
    cooking, law = "Simmer the onions in butter. ", "The court dismissed the appeal. "
    book, [topic] = cooking * 20_000 + law * 20_000, english.encode([law * 30])
    assert english.encode([book])[0] @ topic < 0.3
    assert english.encode([book], average_windows=True)[0] @ topic > 0.6


def test_local_copy_equals_the_hub_model_and_is_reloaded_after_a_change(english, model_copy):
    copy = load_encoder(model_copy)
    assert copy.fingerprint == english.fingerprint
    assert np.array_equal(copy.encode(TEXTS), english.encode(TEXTS))
    (model_copy / "config_sentence_transformers.json").write_text(
        json.dumps({"prompts": {"query": "query: "}})
    )
    prompted = load_encoder(model_copy)
    assert prompted.fingerprint != english.fingerprint
    np.testing.assert_allclose(
        prompted.encode(["weld"], role="query"), english.encode(["query: weld"]), atol=1e-6
    )


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("model.safetensors", "truncated", "cannot be loaded"),
        ("config.json", '{"model_type": "mpnet"}', "export any other to onnx/model.onnx"),
        ("modules.json", '[{"type": "sentence_transformers.models.Dense"}]', "Dense module"),
        ("1_Pooling/config.json", '{"pooling_mode_lasttoken": true}', "pools by lasttoken"),
    ],
)
def test_incomplete_or_unsupported_model_is_rejected(model_copy, file, content, message):
    (model_copy / file).unlink()
    if content:
        (model_copy / file).write_text(content)
    with pytest.raises(InputError, match=message):
        load_encoder(model_copy)


def test_mistyped_directory_is_not_requested_from_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    for name in "models/minilm", "./model/minilm", "minilm":
        with pytest.raises(NotFoundError, match=r"is not a directory\. Give"):
            load_encoder(name)


def test_missing_extra_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ConfigError, match=r'pip install ".\[encoders\]"'):
        load_encoder("sentence-transformers/all-MiniLM-L6-v2")


@pytest.mark.parametrize(
    ("text", "is_english"),
    [
        ("Big dog bit fat cat.", True),
        ("Assay serum creatinine in patients with glomerulonephritis, and log it in PostgreSQL.", True),
        ("Replace seal 4711-XK/22 of pump P-0093, at 3.5 bar.", True),
        ("", True),
        ("Die Bremsen von Lastwagen prüfen und abgenutzte Reifen in der Werkstatt ersetzen.", False),
        ("Revisar los frenos de los camiones y cambiar los neumáticos gastados en el taller.", False),
        ("Разрабатывать приложения на Python и проектировать базы данных SQL.", False),
        ("我们需要检查卡车的刹车，并且在车间更换磨损的轮胎。", False),
        ("ตรวจสอบเบรกของรถบรรทุก และเปลี่ยนยางที่สึกหรอ", False),
    ],
)
def test_language_check_accepts_only_supported_languages(english, multilingual, text, is_english):
    assert is_encoder_suitable(english, [text] * 20) == is_english
    assert is_encoder_suitable(multilingual, [text] * 20)
    assert is_encoder_suitable(english, [text] * 20 + ["Check the oil."] * 30) == is_english
    assert is_encoder_suitable(english, [text] * 20 + ["Check the oil."] * 300)
