"""The build stage that extracts each object's skills, which are published with the version."""

import threading
from collections.abc import Mapping
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsa_pipeline.apps.skills import Extractor, plain_text, read_taxonomy
from lsa_pipeline.apps.skills.classifier import load_classifier
from lsa_pipeline.cache.artifacts import read_parquet
from lsa_pipeline.cache.stage_cache import compute_fingerprint
from lsa_pipeline.config import Config, SkillExtraction
from lsa_pipeline.errors import ClusterError, InputError
from lsa_pipeline.filesystem import Directory, StoredFile
from lsa_pipeline.pipeline.blocks import Block
from lsa_pipeline.pipeline.text_result_cache import TextResultCache, UnreadableTextError, read_block_results
from lsa_pipeline.store.manifest import SkillFiles
from lsa_pipeline.utils.arrays import find_indices
from lsa_pipeline.utils.arrow import combine_chunks, serialize_parquet

_SKILL_TYPE = pa.struct(
    {
        "skill": pa.string(),
        "label": pa.string(),
        "type": pa.string(),
        "score": pa.float32(),
        "evidence": pa.list_(pa.string()),
    }
)
_extractor_lock = threading.Lock()


class SkillExtractionStage:
    """Extracts skills from texts, and propagates them from parts to owners.

    The constructor loads the taxonomy, so that an error in it is raised before the build starts.

    Attributes:
        fingerprint: A hash of the taxonomy, the models and the settings. Manifests and commit logs store it,
            so it must stay the same across releases.
    """

    def __init__(self, config: Config) -> None:
        assert config.skills
        self._settings, self._kind_graph = config.skills, config.kind_graph
        extractor = _create_extractor(self._settings)
        self._method, self._extractor_fingerprint = extractor.method, extractor.fingerprint
        self._text_fingerprint = compute_fingerprint(extractor.fingerprint, self._settings.top)
        self._kinds = self._kind_graph.sort_topologically(self._settings.kinds or None)
        self.fingerprint = compute_fingerprint(
            compute_fingerprint(extractor.input_fingerprint, self._settings.top), sorted(self._kinds)
        )

    def __call__(
        self, cache: TextResultCache, blocks: Mapping[str, list[Block]], staging_directory: Directory
    ) -> SkillFiles:
        """Write one Parquet file of skills to `staging_directory` for each block of the selected kinds."""
        extract = partial(_extract_skills, self._settings, self._extractor_fingerprint)
        selected_blocks = {kind: blocks[kind] for kind in self._kind_graph if kind in self._kinds}
        results, computed_count = cache.compute_results(
            "skills", self._text_fingerprint, extract, selected_blocks
        )
        write_block = partial(_write_block, cache.cache_directory, staging_directory, self._settings.top)
        files = cache.map_bottom_up(write_block, selected_blocks, results, self._kind_graph)
        return SkillFiles(self._method, self.fingerprint, computed_count, files)


def _create_extractor(settings: SkillExtraction) -> Extractor:
    options = settings.model_dump(include={"label", "soft", "translations", "encoding", "sheet"})
    taxonomy = read_taxonomy(settings.taxonomy, **options)
    classifier = load_classifier(settings.classifier, settings.encoder) if settings.classifier else None
    return Extractor(taxonomy, encoder=settings.encoder, classifier=classifier)


@lru_cache(1)
def _get_worker_extractor(settings: SkillExtraction, expected_fingerprint: str) -> Extractor:
    extractor = _create_extractor(settings)
    if extractor.fingerprint != expected_fingerprint:
        raise ClusterError(
            f"Skill extractor fingerprint mismatch: the driver has {expected_fingerprint}, the worker has "
            f"{extractor.fingerprint}. Use the same skills.taxonomy={settings.taxonomy!r}, encoder models "
            "and package extras on both."
        )
    return extractor


def _extract_skills(settings: SkillExtraction, expected_fingerprint: str, texts: list[str]) -> pa.Table:
    """Return one row for each text, with a list of _SKILL_TYPE in the column `skills`."""
    for index, text in enumerate(texts):
        try:
            plain_text(text)
        except InputError as error:
            raise UnreadableTextError(index, str(error)) from None
    with _extractor_lock:
        extractor = _get_worker_extractor(settings, expected_fingerprint)
    rows = [
        [
            (
                skill.id,
                skill.label,
                skill.type,
                skill.score,
                [*dict.fromkeys(span.text for span in skill.evidence)],
            )
            for skill in skills
        ]
        for skills in extractor.extract(texts, settings.top)
    ]
    return pa.table({"skills": pa.array(rows, pa.list_(_SKILL_TYPE))})


def _write_block(
    cache_directory: Directory,
    staging_directory: Directory,
    top: int | None,
    block: Block,
    block_index: int,
    results_file: StoredFile,
    part_files: list[tuple[str, StoredFile]],
) -> StoredFile:
    objects = read_block_results(cache_directory, block, results_file)
    ids, skill_lists = combine_chunks(objects["id"]), combine_chunks(objects["skills"])
    table = pa.Table.from_struct_array(skill_lists.flatten()).add_column(
        0, "id", ids.take(pc.list_parent_indices(skill_lists))
    )
    if block.parts:
        links = read_parquet(cache_directory, block.parts)
        inherited = [
            _assign_to_owners(
                links.filter(pc.equal(links["kind"], kind)),
                read_parquet(staging_directory, file),
            )
            for kind, file in part_files
        ]
        table = _select_top_skills(pa.concat_tables([table, *inherited], promote_options="default"), ids, top)
    path = f"skills/{block.kind}/part-{block_index:05d}.parquet"
    return staging_directory.write(path, serialize_parquet(table), len(table))


def _assign_to_owners(links: pa.Table, part_skills: pa.Table) -> pa.Table:
    """Return the rows of `part_skills`, once for each owner in `links`, with that owner's id."""
    part_rows = pa.table({"id": part_skills["id"], "row": np.arange(len(part_skills))})
    pairs = links.select(["owner", "id"]).join(part_rows, "id", join_type="inner").sort_by("row")
    return part_skills.take(pairs["row"]).set_column(0, "id", pairs["owner"])


def _select_top_skills(table: pa.Table, ids: pa.Array, top: int | None) -> pa.Table:
    """Keep the highest-scoring row of each (object, skill), up to `top` per object, by descending score."""
    table = table.append_column("owner", pa.array(find_indices(table["id"], ids)))
    table = table.sort_by([("owner", "ascending"), ("score", "descending"), ("skill", "ascending")])
    keys = table.select(["owner", "skill"]).append_column("row", pa.array(np.arange(len(table))))
    table = table.take(np.sort(keys.group_by(["owner", "skill"]).aggregate([("row", "min")])["row_min"]))
    if top:
        owners = table["owner"].to_numpy()
        table = table.filter(np.arange(len(owners)) - owners.searchsorted(owners) < top)
    return table.drop_columns("owner")
