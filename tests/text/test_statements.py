import pytest

from lsa_pipeline.text.clauses import split_clauses
from lsa_pipeline.text.statements import extract_work_statements, split_statements

RESUME = """Ada Example
12 Mill Lane, Springfield, IL 62704 | (555) 010-0199
ada@example.org

WORK EXPERIENCE
Senior Mechanic, Example Haulage    May 2019 - Present
• Rebuilt diesel engines
  and gearboxes
• Maintained the site www.example.org
2. Trained apprentices. References available upon request.
REMOVE ENGINE PANELS

Hobbies
- Flying kites

Skills:
- Welding
"""
JOB = """# Field Medic
**About us**
We run clinics in twelve countries.

Key responsibilities
You will treat casualties. Example is an equal opportunity employer.
Location: Springfield
Company overview: a charity with many clinics.

Benefits
- Dental insurance
"""


@pytest.mark.parametrize(
    "expected",
    [
        ["Inspect jet engines", " and ", "repair oil leaks."],
        ["They inspect propellers", ", ", "test and charge batteries", ", and ", "solder connections."],
        ["Operates radar", " and ", "commands crews"],
        ["Led a team", " and ", "planned its shifts"],
        ["Чинить насосы", "; ", "водить грузовик"],
        ["Inspect and overhaul aircraft engines and landing gear."],
        ["Test, charge and store lithium batteries."],
        ["Repair pumps, valves and controls on ships."],
        ["Sort casualties and move them to the ambulance."],
        ["Keep the accounts and order."],
        ["Service vehicles (wash and paint trucks)."],
        [";"],
    ],
)
def test_sentence_splits_only_between_verbs_with_objects(expected):
    assert split_clauses("".join(expected)) == expected[::2]


def test_split_statements_yields_sentences_and_list_items():
    text = "Duties\n- Fix the pumps\n  and the valves. Log it.\n* Drive"
    assert split_statements(text) == ["Duties", "Fix the pumps and the valves.", "Log it.", "Drive"]


def test_headings_contact_lines_and_boilerplate_are_not_work():
    assert extract_work_statements(RESUME) == [
        "Rebuilt diesel engines and gearboxes",
        "Maintained the site www.example.org",
        "Trained apprentices.",
        "REMOVE ENGINE PANELS",
        "Welding",
    ]
    assert extract_work_statements(JOB) == ["You will treat casualties."]


def test_title_alone_is_a_statement():
    assert extract_work_statements("Helicopter Pilot") == ["Helicopter Pilot"]
