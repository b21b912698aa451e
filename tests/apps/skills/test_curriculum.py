import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.colors import to_rgb

from lsa_pipeline import open_space
from lsa_pipeline.apps.skills import Extractor, Skill, Taxonomy, TaxonomyEntry
from lsa_pipeline.apps.skills.cloud import word_cloud
from lsa_pipeline.apps.skills.curriculum import SkillShare, gap, profile, recommend, skills_by_id
from lsa_pipeline.apps.skills.occupations import (
    Requirement,
    published_occupation,
    read_occupation,
    required_skills,
)
from lsa_pipeline.apps.skills.texts import InputText
from lsa_pipeline.cli.main import main
from lsa_pipeline.errors import InputError, NotFoundError

SKILL_NAMES = ["Python", "SQL", "Docker", "welding", "бухгалтерия"]


def create_skills_by_id(**letters_by_id):
    """Create one skill for each letter; an upper-case letter gets a higher score."""
    return {
        id: [
            Skill(letter.lower(), letter.upper(), "hard", 0.9 if letter.isupper() else 0.6, ())
            for letter in letters
        ]
        for id, letters in letters_by_id.items()
    }


def get_shares(skills):
    return {skill.label: skill.share for skill in skills}


@pytest.fixture(autouse=True)
def _cache_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LSA_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "curriculum-cache"))


@pytest.fixture
def extractor():
    return Extractor(Taxonomy(TaxonomyEntry(f"uri:{name}", name) for name in SKILL_NAMES), encoder=None)


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("skills.csv").write_text("label\n" + "\n".join(SKILL_NAMES), "utf-8")
    Path("ours.csv").write_text("name,text\nBasics,We teach Python.\nPicnic,Tea in the garden.\n")
    Path("offer.csv").write_text("name,text\nShips,Docker.\nData,Python.\nData,SQL.\nSteel,Welding.\n")
    Path("jobs.csv").write_text('about\n"Python, SQL."\n"SQL, Docker."\nSQL.\nPython.\n')
    common = ["--taxonomy", "skills.csv", "--encoder", "none", "--text", "text", "--id", "name"]
    return lambda line: CliRunner().invoke(main, ["skills", *line.split(), *common])


def test_profile_counts_each_source_once():
    skills = profile(create_skills_by_id(one="aab", two="A", three="", four="C"))
    assert [(skill.label, skill.share, skill.sources) for skill in skills] == [
        ("A", 0.5, ("two", "one")),
        ("C", 0.25, ("four",)),
        ("B", 0.25, ("one",)),
    ]


def test_skills_by_id_merges_texts_with_the_same_id(extractor):
    texts = [InputText("a", "Python and SQL."), InputText("b", "Tea."), InputText("a", "Python and Docker.")]
    skills = skills_by_id(extractor, texts)
    assert {id: sorted(skill.label for skill in course_skills) for id, course_skills in skills.items()} == {
        "a": ["Docker", "Python", "SQL"],
        "b": [],
    }


def test_skills_by_id_rejects_an_empty_id(extractor):
    with pytest.raises(InputError, match="found none for 'SQL'"):
        skills_by_id(extractor, [InputText("a", "Python"), InputText("", "SQL"), InputText("", "Docker")])


def test_coverage_is_weighted_by_vacancy_share():
    result = gap(
        create_skills_by_id(course="az"), profile(create_skills_by_id(one="abc", two="ab", three="a"))
    )
    assert result.coverage == pytest.approx(3 / 6)
    assert get_shares(result.missing) == pytest.approx({"B": 2 / 3, "C": 1 / 3})
    assert [(skill.label, skill.taught_by) for skill in result.taught] == [("A", ("course",))]


def test_gap_rejects_an_empty_demand():
    with pytest.raises(InputError, match="no gap to measure"):
        gap(create_skills_by_id(course="a"), profile(create_skills_by_id(vacancy="")))


def test_recommend_skips_redundant_courses():
    skill_gap = gap(create_skills_by_id(ours="a"), profile(create_skills_by_id(one="abcde", two="abc")))
    catalog = create_skills_by_id(old="a", twin="bc", wide="bC", rare="de", idle="z")
    choices = recommend(catalog, skill_gap)
    assert [(choice.course, choice.skills) for choice in choices] == [
        ("wide", ("B", "C")),
        ("rare", ("D", "E")),
    ]
    assert [(choice.gain, choice.coverage) for choice in choices] == [(4 / 8, 6 / 8), (2 / 8, 1)]
    assert recommend(catalog, skill_gap, top=1) == choices[:1]
    assert recommend({}, skill_gap) == []


def test_read_occupation_from_esco_relations(extractor, tmp_path, caplog):
    (table := tmp_path / "relations.csv").write_text(
        "occupationUri,relationType,skillType,skillUri\n"
        "uri:analyst,essential,knowledge,uri:SQL\nuri:analyst,optional,knowledge,uri:Docker\n"
        "uri:analyst,essential,knowledge,uri:gone\nuri:welder,essential,knowledge,uri:welding\n"
    )
    assert get_shares(required_skills(extractor, read_occupation(table, "uri:analyst"))) == {
        "SQL": 1,
        "Docker": 0.5,
    }
    assert "1 of the occupation's 3 skills or tasks match nothing" in caplog.text
    assert get_shares(required_skills(extractor, read_occupation(table, "uri:analyst", essential=True))) == {
        "SQL": 1
    }


def test_read_occupation_from_onet_tasks(extractor, tmp_path):
    (table := tmp_path / "tasks.txt").write_text(
        "O*NET-SOC Code\tTitle\tTask\tTask Type\n"
        "1\tAnalysts\tWrite reports in SQL.\tCore\n1\tAnalysts\tUse SQL and Python.\tSupplemental\n"
        "2\tWelders\tWelding.\tCore\n3\tWelders\tWelding.\tCore\n"
    )
    assert read_occupation(table, "analysts") == read_occupation(table, "1")
    assert get_shares(required_skills(extractor, read_occupation(table, "1"))) == {"SQL": 1, "Python": 0.5}
    with pytest.raises(NotFoundError, match="Did you mean 'Analysts'"):
        read_occupation(table, "Analyst")
    with pytest.raises(InputError, match="several occupations called 'Welders': 2, 3"):
        read_occupation(table, "Welders")
    table.write_text("O*NET-SOC Code\tJob Zone\n1\t4\n")
    with pytest.raises(InputError, match="one of skills or tasks"):
        read_occupation(table, "1")


def test_read_occupation_handles_empty_title_and_code_cells(tmp_path):
    (table := tmp_path / "roles.csv").write_text("occupation,title,skill\n1,Clerk,SQL\n1,,Python\n")
    assert read_occupation(table, "clerk") == [Requirement("SQL"), Requirement("Python")]
    table.write_text("occupation,skill\nClerk,SQL\n,Python\n")
    with pytest.raises(InputError, match="row 3: 'occupation' is empty"):
        read_occupation(table, "clerk")


def test_published_occupation_scales_part_weights(example_store):
    space = open_space(example_store)
    person = space.ids("person")[0]
    parts = space.parts("person", person).to_pylist()
    max_weight = max(part["weight"] for part in parts)
    expected = {space.record("task", part["id"])["text"]: part["weight"] / max_weight for part in parts}
    assert {
        requirement.text: requirement.weight for requirement in published_occupation(space, "person", person)
    } == expected
    assert published_occupation(space, "task", "T101") == [Requirement(space.record("task", "T101")["text"])]


def count_colored_pixels(*skills):
    """Count the word cloud's pixels in the colors of hard and of soft skills."""
    pixels = (
        word_cloud([SkillShare(label, label, kind, share, ()) for label, kind, share in skills])
        .axes[0]
        .images[0]
    )
    colors = (np.round(255 * np.array(to_rgb(color))) for color in ("#1f5fa8", "#c8560f"))
    return [int((pixels.get_array() == color).all(axis=2).sum()) for color in colors]


def test_word_cloud_sizes_by_share_and_colors_by_type():
    hard, soft = count_colored_pixels(("analysis 1", "hard", 0.1), ("analysis 2", "soft", 0.9))
    assert soft > 2 * hard > 0


def test_word_cloud_renders_cyrillic():
    # A font without them would draw the same boxes for both.
    assert count_colored_pixels(("шшшш", "hard", 1))[0] > 1.5 * count_colored_pixels(("гггг", "hard", 1))[0]


def test_curriculum_command_reports_shares_and_writes_a_cloud(run_command):
    result = run_command("curriculum ours.csv --json --cloud cloud.png")
    assert [(skill["label"], skill["share"], skill["sources"]) for skill in json.loads(result.stdout)] == [
        ("Python", 0.5, ["Basics"])
    ]
    assert "No skill found in 1: Picnic." in result.stderr
    assert Path("cloud.png").read_bytes().startswith(b"\x89PNG")
    assert run_command("curriculum ours.csv --by-course --csv").stdout.splitlines()[1:] == [
        "Basics,1,1,Python",
        "Picnic,0,0,",
    ]


def test_gap_and_recommend_commands_report_missing_skills(run_command):
    jobs = "--vacancies jobs.csv --vacancy-text about --json"
    skill_gap = json.loads(run_command(f"gap ours.csv {jobs}").stdout)
    assert skill_gap["coverage"] == pytest.approx(2 / 6)
    assert [(skill["label"], skill["share"]) for skill in skill_gap["skills"]] == [
        ("SQL", 0.75),
        ("Docker", 0.25),
    ]
    assert [
        skill["label"] for skill in json.loads(run_command(f"gap ours.csv {jobs} --all").stdout)["skills"]
    ] == [
        "SQL",
        "Python",
        "Docker",
    ]
    recommendations = json.loads(run_command(f"recommend offer.csv --curriculum ours.csv {jobs}").stdout)[
        "courses"
    ]
    assert [(choice["course"], choice["skills"]) for choice in recommendations] == [
        ("Data", ["SQL"]),
        ("Ships", ["Docker"]),
    ]


def test_gap_command_reads_vacancies_from_documents(run_command):
    Path("jobs").mkdir()
    Path("jobs/analyst.txt").write_text("You know Python and SQL.")
    Path("jobs/admin.html").write_text("<p>You know SQL.</p>")
    Path("tabs.txt").write_text("id\ttext\n1\tYou know Python and SQL.\n2\tYou know SQL.\n")
    for vacancies, coverage in ("jobs", 1 / 3), ("jobs/analyst.txt", 1 / 2), ("tabs.txt", 1 / 3):
        skill_gap = json.loads(run_command(f"gap ours.csv --vacancies {vacancies} --json").stdout)
        assert (skill_gap["coverage"], skill_gap["skills"][0]["label"]) == (pytest.approx(coverage), "SQL")


def test_empty_rows_are_skipped(tmp_path):
    extractor = Extractor(Taxonomy([TaxonomyEntry("sql", "SQL", "knowledge")]), encoder=None)
    assert list(skills_by_id(extractor, [InputText("a", "SQL"), InputText("", "")])) == ["a"]
    (roles := tmp_path / "roles.csv").write_text("occupation,skill\nclerk,SQL\nclerk,\n")
    assert read_occupation(roles, "clerk") == [Requirement("SQL")]


def test_gap_command_reads_a_custom_occupation_table(run_command):
    Path("roles.csv").write_text("occupation,skill\nclerk,бухгалтерия\nclerk,python\n", "utf-8")
    skill_gap = json.loads(run_command("gap ours.csv --occupation roles.csv Clerk --json").stdout)
    assert (skill_gap["coverage"], [skill["label"] for skill in skill_gap["skills"]]) == (
        0.5,
        ["бухгалтерия"],
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gap ours.csv", "Give one of"),
        ("gap ours.csv --vacancies jobs.csv --occupation a b", "Give one of"),
        ("gap ours.csv --vacancies jobs.csv --essential", "--essential with --occupation"),
        ("gap ours.csv --vacancies jobs.csv", "no column 'text'"),
        ("curriculum ours.csv --cloud cloud.gif", "ends in .png"),
    ],
)
def test_invalid_options_are_rejected_before_extraction(run_command, line, message):
    result = run_command(line)
    assert (result.exit_code > 0, message in result.stderr, "Matching" in result.stderr) == (
        True,
        True,
        False,
    )
