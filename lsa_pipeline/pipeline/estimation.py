"""Estimate a build's size, memory and time from one shard of each source and a short benchmark."""

import time
import timeit
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np
import pyarrow as pa
from dask.system import CPU_COUNT

from lsa_pipeline.cache.spool import Spool
from lsa_pipeline.config import Config
from lsa_pipeline.encoders import load_encoder
from lsa_pipeline.linalg.lanczos import compute_block_size, estimate_step_count
from lsa_pipeline.pipeline.context import BuildOptions
from lsa_pipeline.pipeline.stage_runner import open_executor
from lsa_pipeline.pipeline.stages.compute_svd import compute_basis_memory
from lsa_pipeline.pipeline.stages.neighbors.approximate.shuffle_join import MAX_GROUP_ROWS
from lsa_pipeline.pipeline.stages.neighbors.cost import estimate_table_cost, measure_flops
from lsa_pipeline.pipeline.stages.plan_input import load_prerequisites, plan_source_files
from lsa_pipeline.sources import Shard, SourcePlan, read_shard
from lsa_pipeline.store import Store
from lsa_pipeline.store.commit_log import require_put_if_absent
from lsa_pipeline.text.analyzer import TextAnalyzer
from lsa_pipeline.text.stop_words import get_stop_words
from lsa_pipeline.text.term_counts import count_terms
from lsa_pipeline.utils.arrow import combine_chunks

_HEAPS_EXPONENT = 0.55  # Heaps' law: the vocabulary grows as this power of the corpus size
_DISTINCT_TERM_FRACTION = 0.6  # of its parts' non-zero counts that a composed object has after merging
_PROCESS_BYTES = 350e6
_ENCODER_SAMPLE_SIZE = 16  # texts of each source
# Throughput relative to a dense matrix product, fitted to the builds in docs/benchmarks.md.
_SPARSE_SPEED, _BASIS_SPEED = 0.1, 0.35
_APPROXIMATE_TASK_COPIES = 4  # the memory of a join task, relative to the vectors of its group


@dataclass(frozen=True)
class BuildEstimate:
    """The result of `estimate_build`. The field names are the keys of `lsa plan --json`."""

    files: int
    input_bytes: int
    shards: int
    objects: dict[str, int]  # by kind, background included
    terms: int
    matrix_entries: int
    version_bytes: int
    memory_bytes: int  # of the driver and the workers together
    driver_bytes: int
    seconds: dict[str, float]  # by stage
    notices: list[str]


@dataclass(frozen=True)
class _ShardSample:
    text_count: int
    text_bytes: int
    nonzero_count: int
    term_count: int
    owner_counts: dict[str, int]  # by kind
    link_counts: dict[tuple[str, str], int]  # by kind and part kind
    rejects: list[str]
    counting_seconds: float
    encoding_seconds: float


def estimate_build(config: Config, options: BuildOptions) -> BuildEstimate:
    """Estimate a build. Raises as the build would if a source, the store or the cluster is unusable."""
    store = Store(config.store)
    require_put_if_absent(store.directory)
    with closing(Spool(config.get_cache_url())) as spool, open_executor(options) as executor:
        load_prerequisites(config, options, executor, store.directory)
        plan = plan_source_files(config, config.sources, executor, spool)
        get_source_index = attrgetter("source_index")
        groups = [
            list(shards) for _, shards in groupby(sorted(plan.shards, key=get_source_index), get_source_index)
        ]
        task_config = config.model_copy(
            update={"sources": tuple(source.remove_input() for source in config.sources)}
        )
        samples = executor.run_tasks(
            _sample_shard, [(shards[len(shards) // 2], task_config) for shards in groups]
        )
        return _extrapolate_samples(
            config, options, plan, groups, samples, executor.run_task(measure_flops), executor.thread_count
        )


def _extrapolate_samples(
    config: Config,
    options: BuildOptions,
    plan: SourcePlan,
    shards_by_source: list[list[Shard]],
    samples: list[_ShardSample],
    thread_flops: float,
    thread_count: int,
) -> BuildEstimate:
    """Scale each source's sample, which is of its middle shard, to the size of the source."""
    objects, nonzeros, links = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
    term_count, text_bytes, counting_seconds, encoding_seconds = 1, 0, 0.0, 0.0
    for shards, sample in zip(shards_by_source, samples, strict=True):
        source = shards[0].source
        scale = sum(shard.text_bytes for shard in shards) / max(1, shards[len(shards) // 2].text_bytes)
        objects[source.kind] += round(sample.text_count * scale)
        nonzeros[source.kind] += round(sample.nonzero_count * scale)
        objects |= Counter({kind: round(count * scale) for kind, count in sample.owner_counts.items()})
        links.update({kinds: round(count * scale) for kinds, count in sample.link_counts.items()})
        term_count = min(config.max_terms, max(term_count, round(sample.term_count * scale**_HEAPS_EXPONENT)))
        text_bytes += 0 if source.background else round(sample.text_bytes * scale)
        counting_seconds += sample.counting_seconds * scale
        encoding_seconds += 0 if source.background else sample.encoding_seconds * scale
    for kind in config.kind_graph.sort_topologically():
        nonzeros[kind] += sum(
            round(links[kind, part] * nonzeros[part] / max(1, objects[part]) * _DISTINCT_TERM_FRACTION)
            for part in config.kind_graph[kind]
        )

    gram_size = max(1, min(objects.total(), term_count))
    dimensions = min(config.dimensions, gram_size)
    krylov_size = min(gram_size, estimate_step_count(dimensions) * compute_block_size(dimensions))
    published_count = sum(objects[kind] for kind in config.kind_graph)
    total_flops = thread_flops * thread_count
    table_costs = [
        estimate_table_cost(table, objects[table.source], objects[table.target], dimensions, total_flops)
        for table in config.tables
    ]
    seconds = {
        "count": counting_seconds / thread_count,
        "svd": 4 * nonzeros.total() * krylov_size / (_SPARSE_SPEED * total_flops)
        + 2 * gram_size * krylov_size**2 / (_BASIS_SPEED * thread_flops * CPU_COUNT),
        "vectors": 8 * nonzeros.total() * dimensions / (_SPARSE_SPEED * total_flops),
        "tables": sum(cost.seconds for cost in table_costs),
        **({"encode": encoding_seconds / thread_count} if config.encoder else {}),
    }
    encoder_dimensions = load_encoder(config.encoder).dimensions if config.encoder else 0
    krylov_bytes, max_krylov_bytes = 4 * gram_size * krylov_size, compute_basis_memory(config, term_count)
    is_split = krylov_bytes > max_krylov_bytes and bool(options.workers or options.scheduler)
    svd_bytes = (
        krylov_bytes if is_split else min(krylov_bytes, max_krylov_bytes)
    ) + 4 * term_count * dimensions
    driver_bytes = _PROCESS_BYTES + (0 if is_split else svd_bytes)
    table_bytes = max(
        (
            thread_count * _APPROXIMATE_TASK_COPIES * min(objects[table.source], MAX_GROUP_ROWS)
            if table.is_approximate
            else objects[table.source]
            for table in config.tables
        ),
        default=0,
    ) * (4 * dimensions)
    return BuildEstimate(
        files=len(plan.files),
        input_bytes=sum(file.size for file in plan.files),
        shards=len(plan.shards),
        objects=dict(objects),
        terms=term_count,
        matrix_entries=nonzeros.total(),
        version_bytes=round(
            4 * dimensions * (published_count + term_count)
            + 4 * encoder_dimensions * published_count
            + 0.6 * text_bytes
            + 6 * nonzeros.total()
            + 10 * sum(objects[table.source] * table.top for table in config.tables)
        ),
        memory_bytes=round(
            _PROCESS_BYTES
            + svd_bytes
            + max(8 * nonzeros.total(), table_bytes)
            + thread_count * 10 * config.shard_size
        ),
        driver_bytes=round(driver_bytes),
        seconds={stage: round(duration, 1) for stage, duration in seconds.items()},
        notices=plan.notices
        + [notice for cost in table_costs if (notice := cost.format_notice())]
        + (["The estimate leaves out the extraction of skills."] if config.skills else [])
        + [f"Would be rejected: {reject}" for sample in samples for reject in sample.rejects],
    )


def _sample_shard(shard: Shard, config: Config) -> _ShardSample:
    analyzer = TextAnalyzer(config.language, get_stop_words(config.language, config.stop_words))
    count_terms(pa.array(["warm up"]), analyzer)  # loads the kernels outside the timed section
    start_time = time.perf_counter()
    records = read_shard(shard)
    texts = (
        combine_chunks(records.objects["text"]).drop_null() if records.objects else pa.array([], pa.string())
    )
    matrix = count_terms(texts, analyzer).matrix
    return _ShardSample(
        text_count=len(texts),
        text_bytes=texts.nbytes,
        nonzero_count=matrix.nnz,
        term_count=int((np.bincount(matrix.indices) >= config.min_documents).sum()),
        owner_counts={links.kind: len(links.table["id"].unique()) for links in records.links},
        link_counts={(links.kind, links.part_kind): len(links.table) for links in records.links},
        rejects=[str(reject) for reject in records.rejects[:3]],
        counting_seconds=(time.perf_counter() - start_time) * 1.5,  # writing the counts adds 50%
        encoding_seconds=_estimate_encoding_seconds(config.encoder, texts) if config.encoder else 0,
    )


def _estimate_encoding_seconds(model_name: str, texts: pa.Array) -> float:
    """Extrapolate the time to encode `texts` on one thread from a sample of them."""
    encoder = load_encoder(model_name, threads=1)
    sample = set(texts[:: 1 + len(texts) // _ENCODER_SAMPLE_SIZE].to_pylist())
    seconds = timeit.timeit(lambda: encoder.encode(sample, average_windows=True), number=1)
    return seconds * len(texts) / max(1, len(sample))
