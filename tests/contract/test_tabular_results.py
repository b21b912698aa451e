"""Every public result that has rows converts to Arrow, and every call that reads rows takes a table."""

import inspect
import re
from annotationlib import Format, get_annotations
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from lsa_pipeline import grade, open_space
from lsa_pipeline.apps import clusters, curriculum, evaluation, structure, training, words, workforce
from lsa_pipeline.apps.grading.questions import grade_table
from lsa_pipeline.apps.skills import read_taxonomy
from lsa_pipeline.apps.skills.classifier import read_examples
from lsa_pipeline.apps.skills.texts import read_texts
from lsa_pipeline.errors import InputError
from lsa_pipeline.utils.results import ResultList, is_record_type

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
API_REFERENCE = "".join(path.read_text() for path in (ROOT / "docs" / "api").glob("*.md"))


@cache
def list_public_functions():
    """Return the functions and methods that the API reference has for `space` and `apps`."""
    objects = []
    for name, members in re.findall(
        r"^::: (lsa_pipeline\.(?:apps|space)\S*)(?:\n.*members: \[(.*)\])?", API_REFERENCE, re.MULTILINE
    ):
        module = import_module(name)
        defined = [
            key
            for key, value in vars(module).items()
            if getattr(value, "__module__", "") == name and key[0] != "_"
        ]
        objects += [
            getattr(module, key) for key in re.findall(r"\w+", members) or getattr(module, "__all__", defined)
        ]
    methods = [
        value
        for item in objects
        if inspect.isclass(item)
        for key, value in vars(item).items()
        if key[0] != "_"
    ]
    return [item for item in objects + methods if inspect.isfunction(item)]


def get_return_type(function):
    """Return None if the annotation names a type that its module imports only for type checking."""
    try:
        return eval(
            get_annotations(function, format=Format.STRING).get("return", "None"), function.__globals__
        )
    except NameError:
        return None


def list_return_types():
    # What a reader returns is the input of other calls, not a result.
    return {
        f"{item.__module__}.{item.__qualname__}": get_return_type(item)
        for item in list_public_functions()
        if not re.match("read_|published_", item.__name__)
    }


def is_record_list(annotation):
    item_type = next(iter(get_args(annotation)), None)
    return get_origin(annotation) is list and (is_record_type(item_type) or is_record_list(item_type))


def test_no_public_call_returns_a_plain_list_of_records():
    assert len(list_return_types()) > 100
    assert [name for name, annotation in list_return_types().items() if is_record_list(annotation)] == []


def test_every_result_with_a_list_of_records_has_to_arrow():
    classes = {item for item in list_return_types().values() if is_record_type(item)}
    tabular = [item for item in classes if any(map(is_record_list, get_type_hints(item).values()))]
    assert len(tabular) > 15
    assert [item.__name__ for item in tabular if not hasattr(item, "to_arrow")] == []


def test_the_annotations_of_every_result_give_typed_columns():
    tables = {}
    for name, annotation in list_return_types().items():
        if get_origin(annotation) is ResultList:
            tables[name] = ResultList([], *get_args(annotation)).to_arrow()
        elif is_record_type(annotation) and "create_table_method" in getattr(
            getattr(annotation, "to_arrow", None), "__qualname__", ""
        ):
            empty_result = type(
                "Empty",
                (),
                dict.fromkeys(get_type_hints(annotation), ())
                | {"__annotations__": get_type_hints(annotation)},
            )
            tables[name] = annotation.to_arrow(empty_result())
    assert len(tables) > 20
    assert [
        (name, field.name)
        for name, table in tables.items()
        for field in table.schema
        if field.type == pa.null()
    ] == []


def test_results_convert_for_pandas_and_polars(example_store):
    space = open_space(example_store)
    staff = workforce.Workforce(space)
    hits = space.search("stop the bleeding", "task")
    ratings = structure.read_ratings(EXAMPLES / "ratings.csv", structure.Scale(1, 7))
    judgments = evaluation.Evaluation(
        test="retrieval", path=pl.read_csv(EXAMPLES / "judged.csv"), kind="task"
    )
    results = [
        hits,
        space.explain(hits, "bleeding"),
        space.similar("person", "P001"),
        space.nearest(space.vectors("task")[:1], "task")[0],
        words.nearest_words(space, "engine"),
        words.choose(space, "engine", ["turbine", "wound"]),
        clusters.cluster(space, "task", 3),
        curriculum.overlap(space, "occupation"),
        training.Syllabus(space, "inspect jet engines").for_novice(),
        grade(space, ["Press on the wound."] * 2, ["Press a dressing on the wound."]),
        grade_table(space, pd.read_csv(EXAMPLES / "answers.csv")),
        ratings,
        structure.term_map(ratings.take([0])),
        evaluation.evaluate(space, judgments),
        evaluation.sweep(space, judgments, [5, 10]),
        workforce.find(staff, "inspect jet engines"),
        workforce.staff(staff, workforce.read_roles(pd.read_csv(EXAMPLES / "roles.csv"))),
    ]
    for result in results:
        table = result.to_arrow()
        assert pl.DataFrame(table).shape == table.to_pandas().shape == table.shape, type(result)
        assert table.num_rows, type(result)
    assert hits.to_arrow().to_pylist() == [{"kind": "task", "id": hit.id, "score": hit.score} for hit in hits]
    assert (
        structure.read_ratings(ratings.to_arrow(), ratings.scale).values.tolist() == ratings.values.tolist()
    )


@pytest.mark.parametrize(
    ("read", "name"),
    [
        (workforce.read_roles, "roles.csv"),
        (read_examples, "skills/phrases.csv"),
        (lambda table: read_taxonomy(table).entries, "skills/taxonomy.csv"),
        (lambda table: [item.text for item in read_texts(table, ["task"])], "tasks.csv"),
    ],
)
def test_a_reader_takes_a_table(read, name):
    assert read(pd.read_csv(EXAMPLES / name)) == read(pl.read_csv(EXAMPLES / name)) == read(EXAMPLES / name)
    with pytest.raises(InputError) as error:
        read(pd.DataFrame({"other": ["personal"]}))
    assert "personal" not in str(error.value)
