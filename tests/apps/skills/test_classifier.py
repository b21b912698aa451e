import json
import pickle
import random
import sys
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from lsa_pipeline import encoders
from lsa_pipeline.apps.skills import classifier as package
from lsa_pipeline.apps.skills.classifier import (
    LABELS,
    Example,
    load_classifier,
    read_examples,
    save_classifier,
    train_classifier,
)
from lsa_pipeline.apps.skills.classifier.base import (
    compute_skill_mask,
    sample_balanced_rows,
    select_best_epoch,
)
from lsa_pipeline.apps.skills.classifier.dataset import normalize_phrase, split_examples
from lsa_pipeline.apps.skills.classifier.metrics import compute_metrics
from lsa_pipeline.apps.skills.classifier.report import render_training_report
from lsa_pipeline.cli.main import main
from lsa_pipeline.encoders.model_files import locate_model
from lsa_pipeline.errors import ConfigError, InputError

PHRASES_PATH = Path(__file__).parents[3] / "examples" / "skills" / "phrases.csv"

# One keyword determines the label; the filler words occur with every label.
KEYWORDS = {
    "skill": ["python", "welding", "sql"],
    "soft skill": ["empathy"],
    "not a skill": ["lunch", "parking"],
}
FILLER_WORDS = ["daily", "basic", "modern", "general", "extra", "local", "simple", "regular"]
SYNTHETIC_EXAMPLES = [
    Example(f"{first} {keyword} {last}", label)
    for label, keywords in KEYWORDS.items()
    for keyword, (first, last) in product(keywords, combinations(FILLER_WORDS, 2))
]


def run_skills_command(*arguments):
    return CliRunner().invoke(main, ["skills", *map(str, arguments)])


def list_splits(splits):
    return splits.train, splits.dev, splits.test


@pytest.fixture(scope="module")
def training(english):
    return train_classifier(SYNTHETIC_EXAMPLES, ["light", "bilstm"], encoder=english)


@pytest.fixture(params=["light", "bilstm"])
def model(training, request):
    return training.models[request.param]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Managing the projects!", "project management"),
        ("анализ данных", "Анализу данных"),
        ("ＳＱＬ", "sql"),
    ],
)
def test_normalize_phrase_ignores_case_inflection_and_word_order(first, second):
    assert normalize_phrase(first) == normalize_phrase(second)


def test_normalize_phrase_distinguishes_names_with_symbols():
    assert len({normalize_phrase(name) for name in ["C", "C++", "C#", ".NET", "net"]}) == 5


def test_duplicate_phrases_are_in_only_one_split():
    duplicates = [
        replace(example, phrase="The " + " ".join(example.phrase.upper().split()[::-1]))
        for example in SYNTHETIC_EXAMPLES
    ]
    splits = split_examples(SYNTHETIC_EXAMPLES + duplicates)
    words = [
        frozenset(phrase.lower().split()) - {"the"}
        for split in list_splits(splits)
        for phrase in split.phrases
    ]
    assert len(words) == len(set(words)) == len(SYNTHETIC_EXAMPLES)
    assert splits.excluded_counts == {"repeated": len(duplicates)}
    assert [split.label_counts.tolist() for split in list_splits(splits)] == [
        [58, 18, 38],
        [13, 5, 9],
        [13, 5, 9],
    ]


def test_test_split_takes_precedence_over_dev_and_train():
    assigned = [
        Example("managing projects", "skill", "train"),
        Example("manage a project", "skill", "dev"),
        Example("Project management", "skill", "test"),
    ]
    splits = split_examples(SYNTHETIC_EXAMPLES + assigned)
    assert [[phrase for phrase in split.phrases if "roject" in phrase] for split in list_splits(splits)] == [
        [],
        [],
        [assigned[2].phrase],
    ]
    assert splits.excluded_counts == {"also in another split": 2}


def test_majority_label_wins_and_a_tie_is_excluded():
    rows = [("tea", 2), ("tea", 2), ("tea", 0), ("java", 0), ("java", 2), ("of the", 2)]
    splits = split_examples(SYNTHETIC_EXAMPLES + [Example(phrase, LABELS[label]) for phrase, label in rows])
    labels_by_phrase = {
        phrase: label
        for split in list_splits(splits)
        for phrase, label in zip(split.phrases, split.labels, strict=True)
    }
    assert (labels_by_phrase["tea"], "java" in labels_by_phrase) == (2, False)
    assert splits.excluded_counts == {"labels disagree": 3, "repeated": 1, "no words": 1}


def test_splits_depend_on_the_seed_but_not_on_row_order():
    shuffled = random.Random(0).sample(SYNTHETIC_EXAMPLES, len(SYNTHETIC_EXAMPLES))
    assert (
        split_examples(shuffled).test.phrases
        == split_examples(SYNTHETIC_EXAMPLES).test.phrases
        != split_examples(SYNTHETIC_EXAMPLES, 1).test.phrases
    )


def test_epoch_samples_each_label_equally():
    train = split_examples(SYNTHETIC_EXAMPLES).train
    rows = sample_balanced_rows(train, np.random.default_rng(0))
    assert np.bincount(train.labels[rows]).tolist() == [170] * 3
    assert set(rows) == set(range(len(train.labels)))


def test_early_stopping_selects_the_best_dev_epoch():
    splits = split_examples(SYNTHETIC_EXAMPLES)
    error_counts = iter([9, 2, 2, 6, 0])

    def predict(error_count, labels):
        return np.eye(3)[(labels + (np.arange(len(labels)) < error_count)) % 3]

    best, curve = select_best_epoch(
        error_counts,
        predict,
        splits,
        (splits.train.labels, splits.dev.labels),
        max_epochs_without_improvement=2,
    )
    assert (best, curve.kept, len(curve.dev)) == (2, 3, 4)


def test_metrics_match_a_known_confusion_matrix():
    metrics = compute_metrics(np.array([0, 0, 0, 0, 1, 1, 2, 2]), np.eye(3)[[0, 0, 0, 2, 0, 1, 2, 2]])
    assert metrics.confusion.tolist() == [[3, 0, 1], [1, 1, 0], [0, 0, 2]]
    assert metrics.balanced_accuracy == pytest.approx((3 / 4 + 1 / 2 + 1) / 3)
    assert [label_metrics.f1 for label_metrics in metrics.labels.values()] == pytest.approx(
        [3 / 4, 2 / 3, 4 / 5]
    )


def test_models_learn_the_discriminating_keywords(model):
    assert model.test.balanced_accuracy > 0.95
    probabilities = model.classifier.classify(["new python", "empathy", "free parking", ""])
    assert probabilities.argmax(axis=1)[:3].tolist() == [0, 1, 2]
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert model.classifier.classify([]).shape == (0, 3)


def test_bilstm_has_the_published_sizes_and_depends_on_word_order(training):
    bilstm = training.models["bilstm"].classifier
    assert bilstm.arrays["embedding"].shape[1] == 512
    assert bilstm.arrays["forward.weight_hh"].shape == bilstm.arrays["backward.weight_hh"].shape == (600, 150)
    original, swapped = bilstm.classify(["python lunch", "lunch python"])
    assert not np.allclose(original, swapped, atol=1e-4)


def test_prediction_is_independent_of_the_batch(model):
    expected = model.classifier.classify(["daily sql"])
    assert model.classifier.classify(["lunch " * 30, "daily sql"])[1:] == pytest.approx(expected, abs=1e-5)


def test_model_selection_uses_only_the_dev_split(training):
    mlp, bilstm = training.models.values()
    models = {
        "light": replace(mlp, dev=replace(mlp.dev, mean_f1=0.5)),
        "bilstm": replace(bilstm, test=replace(bilstm.test, mean_f1=0.1)),
    }
    assert replace(training, models=models).classifier is bilstm.classifier


def test_save_and_load_preserve_predictions_and_fingerprint(model, tmp_path):
    save_classifier(model.classifier, tmp_path / "model")
    phrases = ["daily sql", "unheard of", "сварка"]
    loaded = load_classifier(tmp_path / "model")
    assert np.array_equal(loaded.classify(phrases), model.classifier.classify(phrases))
    assert loaded.fingerprint == model.classifier.fingerprint


def test_fingerprint_depends_on_the_weights(training):
    mlp = training.models["light"].classifier
    modified = replace(mlp, parameters=mlp.parameters | {"output.bias": mlp.parameters["output.bias"] + 1})
    assert modified.fingerprint != mlp.fingerprint


def test_english_classifier_does_not_filter_russian_phrases(training, tmp_path):
    mlp = training.models["light"].classifier
    reject_all = replace(mlp, parameters=mlp.parameters | {"output.bias": np.float32([0, 0, 1000])})
    assert compute_skill_mask(reject_all, ["sql", "сварка"]).tolist() == [False, True]
    assert compute_skill_mask(reject_all, []).tolist() == []
    assert split_examples(
        [replace(example, phrase=f"{example.phrase} курс") for example in SYNTHETIC_EXAMPLES]
    ).is_multilingual
    save_classifier(replace(reject_all, is_multilingual=True), tmp_path / "model")
    assert compute_skill_mask(load_classifier(tmp_path / "model"), ["sql", "сварка"]).tolist() == [
        False,
        False,
    ]


def test_skill_mask_accepts_hard_and_soft_skills(model):
    phrases = ["daily sql", "extra empathy", "local parking"]
    assert compute_skill_mask(model.classifier, phrases).tolist() == [True, True, False]


@pytest.mark.parametrize("damage", ["truncated", "missing", "shape", "nan", "format"])
def test_load_rejects_a_damaged_file(model, damage, tmp_path):
    save_classifier(model.classifier, path := tmp_path / "model.npz")
    arrays = dict(np.load(path))
    if damage == "missing":
        del arrays["output.bias"]
    elif damage == "format":
        arrays["settings"] = np.frombuffer(arrays["settings"].tobytes().replace(b":1,", b":2,", 1), np.uint8)
    elif damage != "truncated":
        arrays["output.bias"] = np.full(3, np.nan, np.float32) if damage == "nan" else np.ones(1, np.float32)
    np.savez(path, **arrays)
    if damage == "truncated":
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model\.npz is damaged"):
        load_classifier(path)


def test_load_never_unpickles(tmp_path):
    class FileCreatingPayload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "opened",)

    (tmp_path / "plain").write_bytes(pickle.dumps(FileCreatingPayload()))
    np.savez(tmp_path / "inside.npz", settings=np.array([FileCreatingPayload()]))
    for name in ["plain", "inside.npz", "absent"]:
        with pytest.raises(InputError, match=name):
            load_classifier(tmp_path / name)
    assert not (tmp_path / "opened").exists()


def test_load_requires_the_training_encoder(training, tmp_path):
    mlp, path = training.models["light"].classifier, tmp_path / "model"
    other_encoder = replace(mlp.encoder, fingerprint="other")
    save_classifier(mlp, path)
    assert load_classifier(path, other_encoder).encoder.fingerprint == mlp.encoder.fingerprint
    save_classifier(replace(mlp, encoder=other_encoder), path)
    with pytest.raises(InputError, match="has changed since"):
        load_classifier(path)


def test_missing_jax_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "equinox", None)
    monkeypatch.delitem(sys.modules, f"{package.__name__}.bilstm", raising=False)
    monkeypatch.delattr(package, "bilstm", raising=False)
    with pytest.raises(ConfigError, match=r"\[bilstm\]"):
        train_classifier(SYNTHETIC_EXAMPLES, ["bilstm"])


def test_report_has_two_images_per_model_and_no_phrase(training):
    page = render_training_report(training)
    assert (page.count("data:image/png"), page.count("(saved)"), "python" in page) == (4, 1, False)


def test_read_examples_accepts_custom_columns_and_normalizes_labels(tmp_path):
    (table := tmp_path / "t.csv").write_text("Text;Class;Split\nSQL;Skill ;TEST\ntea;Not  a skill;\n")
    expected = [Example("SQL", "skill", "test"), Example("tea", "not a skill")]
    assert read_examples(table, phrase="Text", label="Class") == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("SQL,skill,\ntact,softskill,", "row 3: 'softskill' is not a label. Did you mean 'soft skill'?"),
        ("SQL,skill,tets", "row 2: 'tets' is not a split. Did you mean 'test'?"),
        (
            "SQL,skill,\ntact,soft skill,\ntea,not a skill,",
            "No phrase labelled 'skill' is left for the train",
        ),
        ("long " * 200 + ",skill,", "row 2: expected a phrase of at most 500 characters"),
    ],
)
def test_train_command_reports_an_invalid_table(rows, message, tmp_path):
    (table := tmp_path / "t.csv").write_text(f"phrase,label,split\n{rows}\n")
    result = run_skills_command("train", table, tmp_path / "model")
    assert (result.exit_code, message in result.stderr, (tmp_path / "model").exists()) == (1, True, False)


@pytest.mark.usefixtures("english")
def test_train_command_saves_a_classifier_that_generalizes(tmp_path):
    result = run_skills_command("train", PHRASES_PATH, tmp_path / "model", "--json")
    summary = json.loads(result.stdout)
    assert (summary["saved"], summary["phrases"]["test"]) == ("light", 18)
    assert summary["models"]["light"]["test"]["balanced_accuracy"] > 0.7
    loaded = load_classifier(tmp_path / "model")
    assert loaded.encoder.name == encoders.ENGLISH_MODEL
    assert loaded.classify(["Java programming", "be kind", "Tuesday evening"]).argmax(1).tolist() == [0, 1, 2]


def test_train_command_overwrites_only_classifier_files(tmp_path, english):
    (other_table := tmp_path / "more.csv").write_bytes(PHRASES_PATH.read_bytes())
    for arguments in (
        (PHRASES_PATH, other_table),
        (other_table, other_table),
        (other_table, tmp_path / "new.npz", "--report", other_table),
    ):
        assert "would replace" in run_skills_command("train", *arguments).stderr
    assert other_table.read_bytes() == PHRASES_PATH.read_bytes()
    assert [run_skills_command("train", other_table, tmp_path / "new.npz").exit_code for _ in range(2)] == [
        0,
        0,
    ]


def test_load_finds_the_encoder_from_another_directory_or_as_a_copy(tmp_path, english, monkeypatch):
    (tmp_path / "models").mkdir()
    (directory := tmp_path / "models" / "mini").symlink_to(locate_model(english.name, may_download=True))
    monkeypatch.chdir(tmp_path)
    trained = train_classifier(SYNTHETIC_EXAMPLES, encoder="models/mini").classifier
    save_classifier(trained, file := tmp_path / "phrases.npz")
    monkeypatch.chdir(directory.parent)
    assert load_classifier(file, "auto").encoder.name == str(directory)
    moved = directory.rename(directory.with_name("moved"))
    assert np.array_equal(load_classifier(file, str(moved)).classify(["sql"]), trained.classify(["sql"]))
