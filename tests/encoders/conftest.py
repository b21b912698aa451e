import pytest

from lsa_pipeline.encoders.model_files import locate_model


@pytest.fixture(autouse=True)
def _isolate_user_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LSA_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def model_copy(english, tmp_path):
    """A directory with the English model, whose settings a test may change."""
    source, directory = locate_model(english.name, may_download=True), tmp_path / "model"
    for file in (file for file in source.rglob("*") if file.is_file()):
        (copy := directory / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        if file.suffix == ".json":
            copy.write_bytes(file.read_bytes())
        else:
            copy.symlink_to(file)
    return directory
