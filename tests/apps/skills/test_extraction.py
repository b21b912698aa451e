import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from lsa_pipeline.apps.skills import Extractor, Taxonomy, TaxonomyEntry, extraction, plain_text, read_taxonomy
from lsa_pipeline.apps.skills.texts import read_texts
from lsa_pipeline.apps.tables import read_columns
from lsa_pipeline.cli.main import main
from lsa_pipeline.encoders import ENGLISH_MODEL, MULTILINGUAL_MODEL
from lsa_pipeline.encoders.loading import compute_encoder_fingerprint
from lsa_pipeline.errors import InputError
from lsa_pipeline.utils.spreadsheets import serialize_spreadsheet

EXAMPLES = Path(__file__).parents[3] / "examples" / "skills"
TAXONOMY = read_taxonomy(EXAMPLES / "taxonomy.csv")
COURSES = {
    record.id: record.text for record in read_texts(EXAMPLES / "courses.csv", ["description"], id="id")
}
LSA_OPTIONS = "--taxonomy", EXAMPLES / "taxonomy.csv", "--encoder", "none"
TEXTS_WITHOUT_SKILLS = [
    "",
    "... and so on!",
    "The river flows north through three countries before it reaches the sea.",
    "Please bring an umbrella, as it may rain on Tuesday.",
    "Вчера шёл дождь, и мы остались дома.",
]


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("LSA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=["none", "auto"])
def encoder(request):
    if request.param == "auto":
        request.getfixturevalue("english"), request.getfixturevalue("multilingual")
    return request.param


@pytest.fixture
def extractor(encoder):
    return Extractor(TAXONOMY, encoder=encoder)


def extract_labels(extractor, text, top=None):
    return [skill.label for skill in extractor.extract([text], top)[0]]


def create_taxonomy(*names):
    return Taxonomy(TaxonomyEntry(name, name) for name in names)


def run_extract_command(*arguments):
    return CliRunner().invoke(main, ["skills", "extract", *map(str, arguments)])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (COURSES["c2"], {"machine learning", "Python (computer programming)", "R", "work in teams"}),
        (COURSES["c4"], {"manage projects", "manage budgets", "negotiate", "lead a team"}),
        (COURSES["c6"], {"C++", "test software", "use version control", "work in teams"}),
        ("You enjoy problem solving and meet deadlines.", {"solve problems", "manage time"}),
        ("Ведение бухгалтерского учёта в 1C8.", {"accounting", "1С:Предприятие"}),
    ],
)
def test_extract_finds_the_expected_skills(extractor, text, expected):
    assert set(extract_labels(extractor, text)) == expected


def test_text_without_skills_gives_an_empty_list(extractor):
    assert extractor.extract(TEXTS_WITHOUT_SKILLS) == [[]] * len(TEXTS_WITHOUT_SKILLS)


def test_top_limits_results_in_descending_score_order(extractor):
    [top_three], [all_skills] = (extractor.extract([TEXTS_WITHOUT_SKILLS[2]], top) for top in (3, 1000))
    scores = [skill.score for skill in all_skills]
    assert top_three == all_skills[:3]
    assert {skill.id for skill in all_skills} == set(TAXONOMY.by_id)
    assert scores == sorted(scores, reverse=True)
    assert 0 <= scores[-1] < scores[0] < 1


def test_evidence_offsets_refer_to_the_plain_text(extractor):
    text = plain_text(COURSES["c3"])
    skills = {skill.label: skill for skill in extractor.extract([COURSES["c3"]])[0]}
    assert "<" not in text
    assert [span.text for span in skills["use version control"].evidence] == ["Git"]
    assert (skills["C#"].type, skills["design databases"].type) == ("knowledge", "hard")
    assert all(
        text[span.start : span.end] == span.text for skill in skills.values() for span in skill.evidence
    )


def test_results_are_independent_of_batching_and_threads(extractor, encoder):
    texts = [*COURSES.values(), ""]
    with ThreadPoolExecutor(4) as pool:
        expected = list(pool.map(lambda text: extractor.extract([text], 5)[0], texts))
    assert extractor.extract(texts, 5) == expected
    assert Extractor(TAXONOMY, encoder=encoder, batch_word_count=20).extract(texts, 5) == expected


def test_all_passages_of_a_long_document_are_processed(extractor):
    text = (
        "We query it with SQL. " + "The river flows past a quiet village. " * 300 + "Then comes labour law."
    )
    evidence = {skill.label: skill.evidence for skill in extractor.extract([text])[0]}
    assert set(evidence) == {"SQL", "labour law"}
    assert [(span.text, span.start) for span in evidence["labour law"]] == [
        ("labour law", text.index("labour"))
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Programs in C++.", ["C++"]),
        ("Programs in C#.", ["C#"]),
        ("Programs in C.", ["C"]),
        ("Пишем на С++.", ["C++"]),  # a Cyrillic letter
        ("Built on .NET", [".NET"]),
        ("A fishing net.", []),
        ("Charts in R.", ["R"]),
        ("Our R&D budget.", []),
        ("Учёт в 1C.", ["1С"]),  # a Latin letter
        ("Pages in HTML5.", ["HTML"]),
        ("Styles in LESS.", ["LESS"]),
        ("It costs less.", []),
        ("Write to html@example.org.", []),
        ("See www.example.net for dates.", []),
        ("Taught by Dr R. Lee and J. C. Brown.", []),
        ("Charts in R. Students like them.", ["R"]),
        ("Copyright (c) Acme(R)", []),
        ("a) read b) write c) count", []),
        ("Scripts (perl, r)", ["R"]),
        ("Heat to 20°C", []),
        ("Пишем на С.", ["C"]),
        ("С нами вы получите права категории С.", []),
        ("Учёт в 1 С.", ["1С"]),
        ("Report to John R. Doe.", []),
        ("Ask Mary C Smith, the manager.", []),
        ("A course by R. Smith and friends.", []),
        ("Hold a category C driving licence.", []),
        ("Take vitamin C, and join the C-suite.", []),
        ("Learn R. Students like it.", ["R"]),
        ("Advanced R Programming", ["R"]),
        ("Embedded C Developer", ["C"]),
    ],
)
def test_short_names_are_distinguished(text, expected):
    taxonomy = create_taxonomy("C", "C++", "C#", ".NET", "R", "1С", "HTML", "LESS")
    assert extract_labels(Extractor(taxonomy, encoder=None), text) == expected


def test_russian_abbreviations_are_not_stop_words():
    extractor = Extractor(create_taxonomy("C", "C++", "разработка ПО"), encoder=None)
    assert set(extract_labels(extractor, "С/С++, разработка ПО")) == {"C", "C++", "разработка ПО"}
    assert extract_labels(extractor, "Разработка по плану.") == []


def test_letter_distinguishes_labels():
    extractor = Extractor(create_taxonomy("hepatitis B", "hepatitis C", "C"), encoder=None)
    assert extract_labels(extractor, "Patients with hepatitis C.", 1) == ["hepatitis C"]


def test_adjective_does_not_match_the_object_of_a_label(english):
    extractor = Extractor(create_taxonomy("write manuals", "arc welding", "bake bread"), encoder=english)
    assert extract_labels(extractor, "Students learn to perform manual arc welding.") == ["arc welding"]
    assert extract_labels(extractor, "Students learn to draft a manual.") == ["write manuals"]


@pytest.mark.parametrize(
    "text",
    [
        "Learn the <div> and <style> tags, then SQL.",
        "<div> and <span> are taught before SQL.",
        "Put CSS between <style> and </style>, wrap it in <div> and </div>, and learn SQL.",
        "Tags such as <p>, <br> and <script>. Then SQL.",
        "Use <div class='a'> for layout, <style> for CSS, and SQL for data.",
        "Теги <div>, <style> и язык SQL.",
    ],
)
def test_mentioned_tags_are_text(text):
    assert plain_text(text) == text
    assert extract_labels(Extractor(create_taxonomy("SQL", "welding"), encoder=None), text) == ["SQL"]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<p>Learn the <style> tag and SQL.</p>", "Learn the <style> tag and SQL."),
        ("We use <b> plain SQL </b> here", "We use plain SQL here"),
        ("python <br> java<br>SQL", "python\njava\nSQL"),
        ("<style>p {color: red}</style><p>SQL<p>Java", "SQL\nJava"),
    ],
)
def test_markup_is_converted(markup, expected):
    assert plain_text(markup) == expected


def test_russian_text_gives_the_skills_of_its_english_translation(encoder):
    taxonomy = create_taxonomy(
        "arc welding", "read technical drawings", "provide first aid", "bake bread", "SQL"
    )
    texts = [
        "Learn to perform manual arc welding, read technical drawings, provide first aid and use SQL.",
        "Слушатели научатся выполнять ручную дуговую сварку, читать технические чертежи, оказывать первую "
        "помощь и использовать SQL.",
    ]
    english, russian = Extractor(taxonomy, encoder=encoder).extract(texts)
    assert {skill.label for skill in english} == {skill.label for skill in russian}
    evidence = {skill.label: texts[1][skill.evidence[0].start : skill.evidence[0].end] for skill in russian}
    assert evidence == {
        "arc welding": "дуговую сварку",
        "read technical drawings": "читать технические чертежи",
        "provide first aid": "оказывать первую помощь",
        "SQL": "SQL",
    }


def test_glossary_covers_trade_terms():
    extractor = Extractor(create_taxonomy("moor vessels", "contact lenses", "court procedures"), encoder=None)
    assert extract_labels(extractor, "Матросы учатся швартовать суда.") == ["moor vessels"]


def test_encoder_matches_a_paraphrase(english):
    text = "You will haggle and bargain over prices."
    assert extract_labels(Extractor(TAXONOMY, encoder=english), text, 1) == ["negotiate"]
    assert extract_labels(Extractor(TAXONOMY, encoder=None), text) == []


def test_multilingual_encoder_matches_across_languages(multilingual):
    english = Extractor(Taxonomy(replace(entry, translations=()) for entry in TAXONOMY))
    [[skill, *_]] = english.extract(["Слушатели научатся оказывать первую помощь."])
    assert skill.label == "give first aid"
    assert "первую помощь" in skill.evidence[0].text
    russian = Extractor(create_taxonomy("сварка металла", "машинное обучение", "трудовое право"))
    assert extract_labels(russian, "An introduction to machine learning.") == ["машинное обучение"]


def test_missing_encoders_extra_falls_back_to_lsa_with_a_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = run_extract_command(
        EXAMPLES / "courses.csv", "--text", "description", "--taxonomy", EXAMPLES / "taxonomy.csv"
    )
    assert "keywords and LSA" in result.stderr
    assert "[encoders]" in result.stderr
    assert "manage projects" in result.stdout


class RecordingEncoder:
    def __init__(self, encoder):
        self.name, self.fingerprint, self._encoder, self.seen = "counting", "1", encoder, []

    def encode(self, texts):
        self.seen += texts
        return self._encoder.encode(texts)


def test_cache_stores_label_vectors_but_no_user_text(english, cache_directory):
    def is_cache_miss(taxonomy, fingerprint="1"):
        encoder = RecordingEncoder(english)
        encoder.fingerprint = fingerprint
        assert extract_labels(Extractor(taxonomy, encoder=encoder), "Zebedee knows SQL") == ["SQL"]
        return "weld metal" in encoder.seen

    assert [is_cache_miss(TAXONOMY), is_cache_miss(TAXONOMY)] == [True, False]
    assert is_cache_miss(Taxonomy([*TAXONOMY, TaxonomyEntry("new", "bake bread")]))
    assert is_cache_miss(TAXONOMY, fingerprint="2")
    files = [file for file in cache_directory.rglob("*") if file.is_file()]
    assert not any(b"ebede" in file.read_bytes() for file in files)
    for file in files:
        file.write_bytes(file.read_bytes()[:-9])
    assert [is_cache_miss(TAXONOMY), is_cache_miss(TAXONOMY)] == [True, False]


def test_classifier_filters_candidates():
    class SqlRejectingClassifier:
        fingerprint, is_multilingual = "sql", True

        def classify(self, phrases):
            return np.array([[0, 0, 1] if "SQL" in phrase else [1, 0, 0] for phrase in phrases]).reshape(
                -1, 3
            )

    unfiltered, filtered = (
        Extractor(TAXONOMY, encoder=None, classifier=classifier)
        for classifier in (None, SqlRejectingClassifier())
    )
    assert {"SQL", "JavaScript"} == set(extract_labels(unfiltered, "SQL; JavaScript"))
    assert extract_labels(filtered, "SQL; JavaScript") == ["JavaScript"]
    assert extract_labels(filtered, "SQL") == []
    assert unfiltered.fingerprint != filtered.fingerprint


def test_extract_supports_one_or_thirty_thousand_entries():
    assert extract_labels(Extractor(create_taxonomy("SQL"), encoder=None), "We use SQL.") == ["SQL"]
    large_taxonomy = create_taxonomy(*(f"tool{a}x kind{b}x" for a in range(150) for b in range(200)))
    assert extract_labels(Extractor(large_taxonomy, encoder=None), "We use tool77x kind199x here.", 1) == [
        "tool77x kind199x"
    ]


def test_extract_rejects_invalid_arguments():
    extractor = Extractor(TAXONOMY, encoder=None)
    with pytest.raises(InputError, match="Put it in a list"):
        extractor.extract("SQL")
    with pytest.raises(InputError, match="at least 1"):
        extractor.extract(["SQL"], 0)


def test_command_gives_a_result_for_each_row(tmp_path):
    (file := tmp_path / "rows.csv").write_bytes("id;text\na;SQL\nb;\nc;сварка металла\n".encode("cp1251"))
    options = "--taxonomy", EXAMPLES / "taxonomy.csv", "--encoder", "none", "--encoding", "cp1251", "--json"
    rows = json.loads(run_extract_command(file, "--text", "text", "--id", "id", "--top", 1, *options).stdout)
    actual = [(row["id"], [skill["label"] for skill in row["skills"]]) for row in rows]
    assert actual == [("a", ["SQL"]), ("b", []), ("c", ["weld metal"])]
    assert rows[0]["skills"][0]["evidence"] == [{"text": "SQL", "start": 0, "end": 3}]
    assert "--text" in run_extract_command(file, *options).stderr


def test_command_gives_a_result_for_each_document(tmp_path):
    (directory := tmp_path / "syllabi").mkdir()
    (directory / "a.md").write_text("# Databases\n\nQueries in **SQL**.")
    (directory / "b.html").write_text("<html><body><p>Labour law</p></body></html>")
    result = run_extract_command(
        directory, "--taxonomy", EXAMPLES / "taxonomy.csv", "--encoder", "none", "--json"
    )
    actual = {Path(row["id"]).name: row["skills"][0]["label"] for row in json.loads(result.stdout)}
    assert actual == {"a.md": "SQL", "b.html": "labour law"}


def test_recall_at_ten_on_techwolf(shared_data, english):
    esco, annotations = read_taxonomy(shared_data / "skills/esco/skills_en.csv"), {}
    known_labels = {entry.label for entry in esco}
    path = shared_data / "skills/techwolf/tech_test_annotations.csv"
    for row in read_columns(path, ["sentence", "label"]).to_pylist():
        if row["label"] in known_labels:
            annotations.setdefault(row["sentence"], set()).add(row["label"])
    results = Extractor(esco).extract(list(annotations), 10)
    recalls = [
        len(expected & {skill.label for skill in skills}) / min(10, len(expected))
        for expected, skills in zip(annotations.values(), results, strict=True)
    ]
    assert np.mean(recalls) >= 0.75


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Learn SQL and Python.", {"SQL", "Python (computer programming)"}),
        ("You will learn a lot.", set()),
        ("Take the test on Monday.", set()),
        ("Первая лекция в понедельник.", set()),
    ],
)
def test_one_word_of_a_label_is_not_a_match(extractor, text, expected):
    assert set(extract_labels(extractor, text)) == expected


@pytest.mark.parametrize("text", ["Reports in Excel and so on.", "Excel, among others."])
def test_proper_noun_matches_its_full_label(text):
    assert extract_labels(Extractor(create_taxonomy("Microsoft Excel", "welding"), encoder=None), text) == [
        "Microsoft Excel"
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("You will excel at this, and react quickly.", set()),
        ("We work in teams each spring.", set()),
        ("Good excel skills.", {"Excel"}),
        ("Stack: react, spring, go", {"React", "Spring", "Go"}),
        ("Нужен опыт разработки на go от года.", {"Go"}),
    ],
)
def test_lower_case_homonym_is_not_a_product(text, expected):
    taxonomy = create_taxonomy("Excel", "React", "Teams", "Spring", "Go")
    assert set(extract_labels(Extractor(taxonomy, encoder=None), text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Must know Excel, Word and Kafka.", {"Microsoft Excel", "Microsoft Word", "Apache Kafka"}),
        ("Уверенное владение MS Word и KAFKA.", {"Microsoft Word", "Apache Kafka"}),
        ("We plan in Project and deploy to Azure.", {"Microsoft Project", "Microsoft Azure software"}),
        ("See the Project, or our Capstone  Project, in Project Management.", set()),
        ("Access to the building is by card.", set()),
        ("Sales run on ERP, and on a Database.", set()),  # product categories
        ("Bring Reader.", set()),  # two vendors have this product
        ("See https://example.org/Kafka.", set()),
    ],
)
def test_product_is_matched_without_its_vendor(text, expected):
    products = "Excel", "Word", "Access", "Project", "Reader", "Azure software"
    others = "Apache Kafka", "Adobe Reader", "SAP ERP", "Oracle Database", "tune a database"
    taxonomy = create_taxonomy(*(f"Microsoft {product}" for product in products), *others)
    [(_, _, candidates)] = Extractor(taxonomy, encoder=None).generate_candidates([text])
    assert {taxonomy.entries[row].label for row in candidates.rows[candidates.is_named]} == expected


def test_product_matches_its_name_but_not_the_homonymous_verb(encoder):
    extractor = Extractor(create_taxonomy("Microsoft Excel", "Apache Kafka", "welding"), encoder=encoder)
    [verb, [name]] = extractor.extract(["We excel at welding.", "Our events pass through Kafka every day."])
    assert [skill.label for skill in verb] == ["welding"]
    assert (name.label, name.evidence[0].text) == ("Apache Kafka", "Kafka")


def test_auto_uses_the_multilingual_model_for_other_latin_script_languages(english, multilingual):
    texts = [
        "Sie lernen, wie man einem Verletzten Erste Hilfe leistet.",
        "Vous apprenez à souder des métaux.",
    ]
    results = Extractor(TAXONOMY).extract(texts, 1)
    assert [skill.label for [skill] in results] == ["give first aid", "weld metal"]
    assert results == Extractor(TAXONOMY, encoder=multilingual).extract(texts, 1)
    german = create_taxonomy("Schweißen von Metallen", "Verhandeln mit den Kunden")
    assert extract_labels(Extractor(german), "You will negotiate with customers.") == [
        "Verhandeln mit den Kunden"
    ]


@pytest.mark.parametrize("changed_model", [ENGLISH_MODEL, MULTILINGUAL_MODEL])
def test_auto_fingerprint_depends_on_each_model(english, multilingual, monkeypatch, changed_model):
    original = Extractor(TAXONOMY).fingerprint
    assert Extractor(TAXONOMY).fingerprint == original
    monkeypatch.setattr(
        extraction,
        "compute_encoder_fingerprint",
        lambda name: "changed" if name == changed_model else compute_encoder_fingerprint(name),
    )
    assert Extractor(TAXONOMY).fingerprint != original


def test_missing_model_offline_gives_an_actionable_error(tmp_path):
    arguments = EXAMPLES / "courses.csv", "--text", "description", "--taxonomy", EXAMPLES / "taxonomy.csv"
    result = subprocess.run(
        [Path(sys.executable).with_name("lsa"), "skills", "extract", *arguments],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert "give --encoder" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("t.csv", [(2, 1), (3, 0), (4, 0), (5, 1), (6, 0)]),
        ("t.parquet", [(1, 1), (2, 0), (3, 0), (4, 1), (5, 0)]),
        ("t.jsonl", [(1, 1), (2, 0), (3, 0), (4, 1), (5, 0)]),
        ("t.xlsx", [(2, 1), (5, 1)]),  # an empty cell is a blank row
        ("blank.csv", [(2, 1), (4, 0), (5, 1)]),
    ],
)
def test_empty_texts_keep_their_row_numbers(tmp_path, name, expected):
    texts = ["SQL", "", None, "Python", ""]
    (tmp_path / "t.csv").write_text('text\nSQL\n""\n""\nPython\n""\n')
    (tmp_path / "blank.csv").write_text('text\nSQL\n\n""\nPython\n\n')
    (tmp_path / "t.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    (tmp_path / "t.xlsx").write_bytes(serialize_spreadsheet("t.xlsx", ["text"], [[text] for text in texts]))
    pq.write_table(pa.table({"text": texts}), tmp_path / "t.parquet")
    rows = json.loads(run_extract_command(tmp_path / name, "--text", "text", *LSA_OPTIONS, "--json").stdout)
    assert [(row["row"], len(row["skills"])) for row in rows] == expected


def test_default_ids_are_unique_across_files(tmp_path):
    for name in "a.csv", "b.csv":
        (tmp_path / name).write_text("text\nSQL\n")
    assert [Path(record.id).name for record in read_texts(tmp_path / "*.csv", ["text"])] == [
        "a.csv:2",
        "b.csv:2",
    ]
    assert [record.id for record in read_texts(tmp_path / "a.csv", ["text"])] == ["2"]


def test_invalid_html_error_names_the_row(tmp_path):
    (file := tmp_path / "t.csv").write_text("text\nSQL\n" + "<div>" * 600 + "Python\n")
    assert "t.csv, row 3: The HTML nests" in run_extract_command(file, "--text", "text", *LSA_OPTIONS).stderr
