"""Moodle XML and QTI. The items are made up."""

import re

import pytest

from tests.support.sources import plan_source, read_source, write_file
from tests.support.workbooks import write_archive


def format_answers(**fractions):
    return "".join(
        f'<answer fraction="{fraction}"><text>{text}</text><feedback><text>Hint</text></feedback></answer>'
        for text, fraction in fractions.items()
    )


def format_moodle_question(question_type, text, content=""):
    question_text = (
        f'<questiontext format="html"><text><![CDATA[{text}]]></text><file>QUJD</file></questiontext>'
    )
    return f'<question type="{question_type}">{question_text}{content}</question>'


@pytest.mark.parametrize(
    ("question_type", "text", "content", "expected"),
    [
        ("multichoice", "<p>A &amp; B?</p>", format_answers(Oil=50, Saw=100), "A & B?\nSaw"),
        (
            "multichoice",
            "Q",
            "<single>false</single>" + format_answers(Saw=70, Oil=-50, Awl=30),
            "Q\nSaw\nAwl",
        ),
        ("truefalse", "Q", format_answers(true=0, false=100), "Q\nFalse"),
        ("shortanswer", "Q", format_answers(wrench=100, spanner=100, tool=20), "Q\nwrench\nspanner"),
        ("essay", "Q", '<answer fraction="0"><text/></answer>', "Q"),
        (
            "matching",
            "Q",
            "<subquestion><text>saw</text><answer><text>wood</text></answer></subquestion>",
            "Q\nsaw: wood",
        ),
        ("cloze", "A {1:MC:nail#No~=bolt#Yes} has {:NM:=6:0} sides", "", "A _____ has _____ sides\nbolt\n6"),
        (
            "ddwtos",
            "A [[2]].",
            "<dragbox><text>nail</text></dragbox><dragbox><text>bolt</text></dragbox>",
            "A _____.\nbolt",
        ),
    ],
)
def test_each_moodle_item_type_gives_its_correct_answers(tmp_path, question_type, text, content, expected):
    path = write_file(
        tmp_path / "b.xml", f"<quiz>{format_moodle_question(question_type, text, content)}</quiz>"
    )
    assert read_source(path).texts == {"b:1": expected}


def test_moodle_categories_descriptions_and_hidden_items(tmp_path):
    questions = [
        '<question type="category"><category><text>$course$/top/Cars/Brakes</text></category></question>',
        format_moodle_question("description", "Read this"),
        format_moodle_question("essay", "Deleted", "<hidden>1</hidden>"),
        format_moodle_question("truefalse", "Café?", format_answers(true=100, false=0)),
        format_moodle_question("multichoice", "Q", format_answers(Saw=0, Awl=0)),
    ]
    xml = '\n<?xml version="1.0" encoding="windows-1252"?><quiz>' + "\n".join(questions) + "</quiz>"
    result = read_source(write_file(tmp_path / "b.xml", xml.encode("cp1252")), group_by={"test": "category"})
    assert (result.texts, result.links) == ({"b:3": "Café?\nTrue"}, [("test", "Cars/Brakes", "b:3", 1)])
    assert result.dropped == {"text without a question": 1, "hidden item": 1}
    assert result.rejects[0].endswith("line 6: no answer is marked as correct")


def test_other_xml_is_skipped_and_broken_xml_is_rejected(tmp_path):
    write_file(tmp_path / "sitemap.xml", "<urlset/>")
    write_file(tmp_path / "b.xml", "<quiz><question>")
    assert "no known type" in plan_source(tmp_path).notices[0]
    assert "b.xml: is not well-formed XML" in read_source(tmp_path).rejects[0]


def test_an_external_entity_is_not_loaded(tmp_path):
    declaration = (
        f'<!DOCTYPE quiz [<!ENTITY x SYSTEM "{write_file(tmp_path / "note", "private").as_uri()}">]>'
    )
    question = '<question type="essay"><questiontext><text>&x;</text></questiontext></question>'
    result = read_source(write_file(tmp_path / "b.xml", f"{declaration}<quiz>{question}</quiz>"))
    assert (result.objects, len(result.rejects)) == ([], 1)


def format_material(text):
    return f'<material><mattext texttype="text/html">&lt;p&gt;{text}&lt;/p&gt;</mattext></material>'


def format_response(identifier="r", cardinality="Single", prompt=""):
    labels = "".join(
        f'<response_label ident="{text[0]}">{format_material(text)}</response_label>'
        for text in ("Saw", "Oil", "Awl")
    )
    content = f"{prompt and format_material(prompt)}<render_choice>{labels}</render_choice>"
    return f'<response_lid ident="{identifier}" rcardinality="{cardinality}">{content}</response_lid>'


def format_condition(test, score=100):
    test = re.sub(r"(\w)=(\w+)", r'<varequal respident="\1">\2</varequal>', test)
    return f"<respcondition><conditionvar>{test}</conditionvar><setvar>{score}</setvar></respcondition>"


def format_qti1(responses, conditions):
    item = f"<presentation>{format_material('Q')}{responses}</presentation>"
    item += f"<resprocessing>{conditions}</resprocessing>"
    item += f"<itemfeedback>{format_material('Hint')}</itemfeedback>"
    assessment = f'<assessment title="Tools"><item>{item}</item></assessment>'
    return f'<questestinterop xmlns="urn:qti">{assessment}</questestinterop>'


@pytest.mark.parametrize(
    ("responses", "conditions", "expected"),
    [
        (
            format_response(),
            format_condition("r=O", 0) + format_condition("r=S", 20) + format_condition("r=A"),
            "Q\nAwl",
        ),
        (
            format_response(cardinality="Multiple"),
            format_condition("<and>r=S<not>r=O</not>r=A</and>"),
            "Q\nSaw\nAwl",
        ),
        (
            format_response("a", prompt="cuts") + format_response("b", prompt="flows"),
            format_condition("a=S", 50) + format_condition("b=O", 50),
            "Q\ncuts: Saw\nflows: Oil",
        ),
        (
            '<response_str ident="r"><render_fib><response_label/></render_fib></response_str>',
            format_condition("r=bolt"),
            "Q\nbolt",
        ),
        ('<response_str ident="r"><render_fib/></response_str>', format_condition("<other/>"), "Q"),
    ],
)
def test_each_qti1_item_type_gives_its_correct_answers(tmp_path, responses, conditions, expected):
    result = read_source(write_file(tmp_path / "b.xml", format_qti1(responses, conditions)))
    assert (result.texts, result.omitted) == ({"b:1": expected}, {"feedback": 1})


def format_choices(tag):
    feedback = "<feedbackInline>Hint</feedbackInline>"
    return "".join(
        f'<{tag} identifier="{text[0]}">{text}{feedback}</{tag}>' for text in ("Saw", "Oil", "Awl")
    )


def format_qti2(body, values, base_type="identifier"):
    correct = "".join(f"<value>{value}</value>" for value in values)
    return (
        f'<assessmentItem xmlns="urn:qti"><responseDeclaration identifier="R" baseType="{base_type}">'
        f"<correctResponse>{correct}</correctResponse></responseDeclaration>"
        f'<itemBody><rubricBlock view="scorer">Key</rubricBlock>{body}</itemBody></assessmentItem>'
    ).replace("Interaction>", 'Interaction responseIdentifier="R">', 1)


def convert_to_qti3(xml):
    xml = re.sub(r"(</?)(?!p>)(?=\w)", r"\1qti-", xml)
    return re.sub(
        r"(?:</?| )[\w-]+(?=[>=]| \w+=)",
        lambda name: re.sub("(?<=[a-z])([A-Z])", r"-\1", name[0]).lower(),
        xml,
    )


CHOICE = (
    f"<p>Look.</p><choiceInteraction><prompt>Q</prompt>{format_choices('simpleChoice')}</choiceInteraction>"
)


@pytest.mark.parametrize("convert", [str, convert_to_qti3])
@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        (format_qti2(CHOICE, "SA"), "Look.\nQ\nSaw\nAwl"),
        (
            format_qti2(CHOICE, "").replace(
                "<correctResponse>",
                '<mapping><mapEntry mapKey="O" mappedValue="0.5"/></mapping><correctResponse>',
            ),
            "Look.\nQ\nOil",
        ),
        (
            format_qti2("<p>A <textEntryInteraction></textEntryInteraction> turns.</p>", ["nut"], "string"),
            "A _____ turns.\nnut",
        ),
        (
            format_qti2(
                f"<p><inlineChoiceInteraction>{format_choices('inlineChoice')}"
                "</inlineChoiceInteraction> flows.</p>",
                "O",
            ),
            "_____ flows.\nOil",
        ),
        (
            format_qti2(
                f"<p>Q</p><matchInteraction>{format_choices('simpleAssociableChoice')}</matchInteraction>",
                ["S O"],
                "directedPair",
            ),
            "Q\nSaw: Oil",
        ),
        (
            format_qti2(
                f"<gapMatchInteraction>{format_choices('gapText')}"
                '<p>Use <gap identifier="G"/>.</p></gapMatchInteraction>',
                ["O G"],
            ),
            "Use _____.\nOil",
        ),
        (format_qti2("<extendedTextInteraction><prompt>Q</prompt></extendedTextInteraction>", ""), "Q"),
    ],
)
def test_each_qti2_and_qti3_item_type_gives_its_correct_answers(tmp_path, convert, xml, expected):
    assert read_source(write_file(tmp_path / "b.xml", convert(xml))).texts == {"b:1": expected}


@pytest.mark.parametrize("prefix", ["", "export/"])
def test_a_package_is_read_in_the_order_of_its_manifest(tmp_path, prefix):
    resources = "".join(
        f'<resource type="imsqti_xmlv2p1" href="{name}.xml"/>' for name in ("test", "z%201", "a", "lost")
    )
    parts = {
        "imsmanifest.xml": f"<manifest><resources>{resources}</resources></manifest>",
        "a.xml": format_qti1(format_response(), format_condition("r=A")),
        "z 1.xml": format_qti2(CHOICE, "S"),
        "test.xml": '<assessmentTest title="Final"><assessmentItemRef href="./z%201.xml"/></assessmentTest>',
        "page.html": "<p>Not an item</p>",
    }
    path = write_archive(tmp_path / "b.zip", {prefix + name: content for name, content in parts.items()})
    result = read_source(path, group_by={"test": "category"})
    assert result.texts == {"b:1": "Look.\nQ\nSaw", "b:2": "Q\nAwl"}
    assert [link[1] for link in result.links] == ["Final", "Tools"]
    assert "lost.xml: imsmanifest.xml lists this file, but the package lacks it" in result.rejects[0]


@pytest.mark.parametrize(
    ("cardinality", "conditions", "expected"),
    [
        ("Single", format_condition("r=O", "False") + format_condition("r=A", "True"), "Q\nAwl"),
        (
            "Ordered",
            format_condition('<varequal index="2">S</varequal><varequal index="1">O</varequal>'),
            "Q\nOil\nSaw",
        ),
    ],
)
def test_qti1_boolean_scores_and_positions(tmp_path, cardinality, conditions, expected):
    xml = format_qti1(format_response(cardinality=cardinality), conditions)
    assert read_source(write_file(tmp_path / "b.xml", xml)).texts == {"b:1": expected}


def test_qti1_material_is_read_by_reference_or_counted(tmp_path):
    responses = (
        '<material_ref linkrefid="m"/><material><matimage uri="a.png"/></material>' + format_response()
    )
    shared = '<reference><material label="m"><mattext>Which pierces?</mattext></material></reference>'
    shared += f"<presentation_material>{format_material('A passage')}</presentation_material>"
    xml = format_qti1(responses, format_condition("r=A")).replace("<item>", f"{shared}<item>")
    result = read_source(write_file(tmp_path / "b.xml", xml))
    assert result.texts == {"b:1": "Q\nWhich pierces?\nAwl"}
    assert result.omitted == {"feedback": 1, "image": 1, "shared stimulus": 1}


def test_qti2_partial_credit_is_no_answer_and_a_player_is_no_question(tmp_path):
    branches = "".join(
        f'<{tag}><match><variable identifier="R"/><baseValue>{value}</baseValue></match>'
        f'<setOutcomeValue identifier="SCORE"><baseValue>{score}</baseValue></setOutcomeValue></{tag}>'
        for tag, value, score in [("responseIf", "O", 0.5), ("responseElseIf", "A", 1)]
    )
    body = f'{CHOICE}<mediaInteraction><object data="a.mp3"/></mediaInteraction><include href="a.xml"/>'
    xml = format_qti2(body, "").replace("baseType", 'cardinality="single" baseType')
    xml = xml.replace("</itemBody>", f"</itemBody><responseProcessing>{branches}</responseProcessing>")
    result = read_source(write_file(tmp_path / "b.xml", xml), text="text", keep="answer")
    assert (result.texts, result.get_column("answer")) == ({"b:1": "Look.\nQ\nAwl"}, ["C"])
    assert result.omitted == {"feedback": 1, "embedded object": 1, "shared stimulus": 1}


def test_qti2_answers_are_in_the_order_of_their_gaps(tmp_path):
    gaps = '<p><gap identifier="G1"/> and <gap identifier="G2"/></p>'
    body = f"<gapMatchInteraction>{format_choices('gapText')}{gaps}</gapMatchInteraction>"
    path = write_file(tmp_path / "b.xml", format_qti2(body, ["S G2", "O G1"]))
    assert read_source(path).texts == {"b:1": "_____ and _____\nOil\nSaw"}
