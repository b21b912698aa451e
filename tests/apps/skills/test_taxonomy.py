import pyarrow as pa
import pytest

from lsa_pipeline.apps.skills import Taxonomy, TaxonomyEntry, plain_text, read_taxonomy
from lsa_pipeline.errors import InputError


@pytest.fixture
def write_table(tmp_path):
    def write(text, name="skills.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write


ESCO = """conceptType,conceptUri,skillType,reuseLevel,preferredLabel,altLabels,definition,description
Skill,u1,knowledge,sector-specific,welding,"arc welding
MIG",,Joining metal.
Skill,u2,skill/competence,transversal,work in teams,teamwork | cooperate,,
Skill,u3,skill/competence,cross-sector,manage budgets,,,
"""


def test_read_taxonomy_parses_the_esco_format(write_table):
    assert list(read_taxonomy(write_table(ESCO))) == [
        TaxonomyEntry("u1", "welding", "knowledge", ("arc welding", "MIG"), "Joining metal."),
        TaxonomyEntry("u2", "work in teams", "soft", ("teamwork", "cooperate")),
        TaxonomyEntry("u3", "manage budgets", "hard"),
    ]


def test_read_taxonomy_merges_repeated_onet_rows(write_table):
    rows = "Title\tExample\tCommodity Title\nClerks\tGit\tVersions\nCooks\tGit\tVersions\n"
    assert list(read_taxonomy(write_table(rows, "technology.txt"))) == [
        TaxonomyEntry("Git", "Git", description="Versions")
    ]


def test_auxiliary_tables_add_soft_types_and_translations(write_table):
    soft = write_table("conceptUri,preferredLabel\nu3,manage budgets\n", "soft.csv")
    russian = write_table(
        "conceptUri,preferredLabel,altLabels\nu1,сварка,дуговая сварка\n", "ru.csv", "cp1251"
    )
    esco = write_table(ESCO, encoding="cp1251")
    taxonomy = read_taxonomy(esco, soft=soft, translations=russian, encoding="cp1251")
    assert [entry.type for entry in taxonomy] == ["knowledge", "soft", "soft"]
    assert taxonomy.by_id["u1"].translations == ("сварка",)
    assert "дуговая сварка" in taxonomy.by_id["u1"].alternatives
    with pytest.raises(InputError, match="none of the taxonomy's ids"):
        read_taxonomy(esco, soft=write_table("label\nbaking\n", "other.csv"))


def test_read_taxonomy_parses_a_spreadsheet_export(write_table):
    path = write_table(
        "Our skills;\r\n\r\nSKILL;Type\r\n SQL ;Knowledge\r\n;\r\nteamwork;Soft\r\n", encoding="utf-8-sig"
    )
    assert [(entry.label, entry.type) for entry in read_taxonomy(path)] == [
        ("SQL", "knowledge"),
        ("teamwork", "soft"),
    ]


def test_unknown_types_default_to_hard(write_table):
    path = write_table("example,label,type\nx,SQL,software\ny,tact,Soft skills\nz,law,Знания\n")
    assert [(entry.label, entry.type) for entry in read_taxonomy(path)] == [
        ("SQL", "hard"),
        ("tact", "soft"),
        ("law", "knowledge"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("what,why\nSQL,x\n", "no column of labels.*--label"),
        ("id,label\n1,SQL\n2,\n", "row 3: expected a label"),
        ("id,label\n1,SQL\n1,Java\n", "row 3: the id '1' is that of 'SQL'"),
        ("label\n", "no rows"),
    ],
)
def test_invalid_taxonomy_errors_name_the_cause(write_table, text, message):
    with pytest.raises(InputError, match=message):
        read_taxonomy(write_table(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<p>C&#43;&#43;</p><ul><li>Git<br>R</li></ul><script>x()</script>", "C++\n• Git\nR"),
        ("vector<int> when a < b", "vector<int> when a < b"),
        ("R&amp;D&copy=1", "R&D&copy=1"),
    ],
)
def test_plain_text_strips_tags_only_from_html(text, expected):
    assert plain_text(text) == expected


def test_fingerprint_equals_the_released_value():
    """Manifests store a hash of it, so renaming a field of TaxonomyEntry would republish every store."""
    entry = TaxonomyEntry("u1", "SQL", "knowledge", ("sequel",), "Queries.", ("СУБД",))
    assert Taxonomy([entry]).fingerprint == "665d8dd371db8e6fc1c81a25663dd4ff"


@pytest.mark.parametrize(
    "columns",
    [
        "O*NET-SOC Code,Title,Task ID,Task",
        "O*NET-SOC Code,Title,Element ID,Element Name",
        "O*NET-SOC Code,Title,Task,DWA Title",
        "Element Name,IWA Title,DWA ID,DWA Title",
        "onetsoc_code,title,element_id,element_name",
        "Job Code,Name,Level,Task",
        "Code,Title,Level,Competency",
    ],
)
def test_the_labels_of_a_table_by_occupation_are_its_tasks_or_skills(write_table, columns):
    path = write_table(f"{columns}\n1,Welders,7,Join metal\n2,Smiths,7,Join metal\n2,Smiths,8,Forge\n")
    assert [entry.label for entry in read_taxonomy(path)] == ["Join metal", "Forge"]


def test_a_table_of_occupations_is_refused_unless_its_label_is_named(write_table):
    path = write_table("O*NET-SOC Code,Title,Description\n1,Welders,Join metal\n")
    with pytest.raises(InputError, match=r"no column of labels.*'title' describes its 'O\*NET-SOC Code'"):
        read_taxonomy(path)
    assert [entry.label for entry in read_taxonomy(path, label="Title")] == ["Welders"]


def test_a_value_that_equals_a_column_name_is_not_the_header(write_table):
    path = write_table("title,type\nwelding,Skill\nforging,Task\nalgebra,Knowledge\n")
    assert [entry.label for entry in read_taxonomy(path)] == ["welding", "forging", "algebra"]


def test_a_taxonomy_can_be_an_arrow_table():
    taxonomy = read_taxonomy(pa.table({"skill": ["welding", "tact"]}), soft=pa.table({"label": ["tact"]}))
    assert [(entry.label, entry.type) for entry in taxonomy] == [("welding", "hard"), ("tact", "soft")]
