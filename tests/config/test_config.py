import pytest

from lsa_pipeline.config import load_config
from lsa_pipeline.errors import ConfigError

SOURCE = "sources:\n  - {kind: task, path: tasks.csv}\n"


@pytest.fixture
def load_yaml(tmp_path):
    def load_yaml(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_text(text, encoding)
        return load_config(tmp_path / "config.yaml")

    return load_yaml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_are_relative_to_the_file_and_scalars_stay_strings(load_yaml, tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("WEEKDAY", "monday")
    config = load_yaml(
        "store: spaces/${WEEKDAY}\r\nlanguage: None\r\ntables:\r\ndetect_phrases: yes\r\nshard_size: 2 MB\r\n"
        "sources:\r\n  - {kind: tâche, path: ../t.csv, text: 2024, "
        "where: {code: [007, no, 1.10], left: NULL}}\r\n",
        encoding,
    )
    assert config.store == str(tmp_path / "spaces" / "monday")
    assert config.sources[0].path == (str(tmp_path.parent / "t.csv"),)
    assert config.sources[0].where == {"code": ("007", "no", "1.10"), "left": ("NULL",)}
    assert (config.language, config.shard_size, config.detect_phrases.min_count) == ("none", 2_000_000, 10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SOURCE + "dimentions: 3", "unknown key 'dimentions'. Did you mean 'dimensions'"),
        (
            "sources:\n  - {kind: a, path: b, txt: c}",
            r"sources\[0\]: unknown key 'txt'. Did you mean 'text'\?$",
        ),
        (SOURCE + "language: englsh", "Did you mean 'english'"),
        (SOURCE + "dimensions: many", "dimensions: .*integer"),
        (SOURCE + "weighting: bm25", "log-entropy"),
        (SOURCE + "tables: [{from: task, to: tasks}]", "Did you mean 'task'"),
        (SOURCE + "  - {kind: a, path: b, id: c, parts: taks, part_id: d}", "Did you mean 'task'"),
        (SOURCE + "  - {kind: task, path: b, background: true}", "both background and published"),
        (
            "sources:\n  - {kind: a, path: x, group_by: {b: c}}\n  - {kind: b, path: x, group_by: {a: c}}",
            "itself",
        ),
        (SOURCE + "seed: 1\nseed: 2", "'seed' is given twice"),
        (SOURCE + "phrases: [dog]", "two words"),
        (SOURCE + "work: ${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        (SOURCE + "work: space/work", "outside the store"),
        (SOURCE + "seed: [", "line 4"),
    ],
)
def test_invalid_configuration_error_names_the_file_and_the_cause(load_yaml, text, message):
    with pytest.raises(ConfigError, match=f"(?s)config.yaml.*{message}|{message}.*config.yaml"):
        load_yaml("store: space\n" + text)


def test_credentials_in_a_url_are_rejected_without_leaking(load_yaml):
    with pytest.raises(ConfigError) as error:
        load_yaml("store: s3://key:hunter2@bucket/space\n" + SOURCE)
    assert "hunter2" not in str(error.value)
