"""The steps of an approximate table, from the vectors of its kinds."""

from lsa_pipeline.pipeline.executors.shuffle import Shuffler
from lsa_pipeline.pipeline.stages.neighbors.approximate import broadcast_join
from lsa_pipeline.pipeline.stages.neighbors.approximate.assignment import assign_block, count_clusters
from lsa_pipeline.pipeline.stages.neighbors.approximate.blocks import IdFiles, write_id_files
from lsa_pipeline.pipeline.stages.neighbors.approximate.join_input import JoinInput
from lsa_pipeline.pipeline.stages.neighbors.approximate.output import (
    ApproximateTable,
    complete_table,
    write_blocks,
)
from lsa_pipeline.pipeline.stages.neighbors.approximate.recall import search_samples, tune_probe_rule
from lsa_pipeline.pipeline.stages.neighbors.approximate.records import KnownNeighbors
from lsa_pipeline.pipeline.stages.neighbors.approximate.shuffle_join import join_by_shuffle


def write_kind_ids(join: JoinInput) -> list[list[IdFiles]]:
    """Write the id files of each block of each of `join.kinds`."""
    return [
        join.executor.run_tasks(write_id_files, [(join.entry, block) for block in blocks])
        for _, blocks in join.kinds
    ]


def compute_approximate_table(join: JoinInput, id_files: list[list[IdFiles]]) -> ApproximateTable:
    """Cluster the targets, tune the probes, join, and write the table. `id_files` is `write_kind_ids`."""
    validation_sample, tuning_sample = search_samples(join, 2)
    rule = tune_probe_rule(join, tuning_sample)
    kinds = [
        join.executor.run_tasks(
            assign_block,
            [(join.entry, rule, roles, *call) for call in zip(blocks, kind_ids, strict=True)],
            progress=join.progress,
        )
        for (roles, blocks), kind_ids in zip(join.kinds, id_files, strict=True)
    ]
    assigned = count_clusters(join, rule, kinds)
    with Shuffler(join.executor, join.entry.directory) as shuffler:
        if join.is_self_join or join.targets.row_count > broadcast_join.MAX_BROADCAST_ROWS:
            neighbors = join_by_shuffle(join, assigned, shuffler)
        else:
            targets = [((block, KnownNeighbors()), None) for block in assigned.targets]
            sources = [(block, KnownNeighbors()) for block in assigned.sources]
            edges = broadcast_join.join_by_broadcast(
                join, assigned.counts.member_rates, targets, sources, shuffler
            )
            neighbors = list(map(KnownNeighbors().add_edges, edges))
        written = write_blocks(join, assigned, neighbors, validation_sample)
    return complete_table(join, assigned, written, validation_sample)
