"""The phrases stage: an extra pass over the shards that finds collocations of two words."""

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace

from lsa_pipeline.config import PhraseDetection
from lsa_pipeline.pipeline.context import StageContext
from lsa_pipeline.pipeline.stages.count_terms import count_shards
from lsa_pipeline.pipeline.stages.plan_input import InputPlan
from lsa_pipeline.pipeline.stages.select_vocabulary import select_frequent_terms
from lsa_pipeline.store.manifest import AnalyzerSettings
from lsa_pipeline.utils.arrays import find_indices
from lsa_pipeline.utils.arrow import combine_chunks

_MAX_CANDIDATES = 1_000_000  # unigrams and bigrams


def detect_phrases(
    context: StageContext, plan: InputPlan, analyzer_settings: AnalyzerSettings, thresholds: PhraseDetection
) -> AnalyzerSettings:
    """Return `analyzer_settings` plus the bigrams with a high normalized pointwise mutual information."""
    shards = count_shards(context, plan, replace(analyzer_settings, phrases=[]), count_bigrams=True)
    if not (files := [shard.term_statistics for shard in shards if shard.term_statistics]):
        return analyzer_settings
    candidates, _ = select_frequent_terms(
        context.executor, context.cache.directory, files, min_documents=2, max_terms=_MAX_CANDIDATES
    )
    terms, occurrences = combine_chunks(candidates["term"]), candidates["occurrences"].to_numpy()
    tokens = pc.split_pattern(terms, " ")
    token_counts = pc.list_value_length(tokens).to_numpy()
    bigrams = np.flatnonzero((token_counts == 2) & (occurrences >= thresholds.min_count))
    # Both unigrams occur in at least as many texts as their bigram, so they are among the candidates.
    unigrams = find_indices(tokens.take(bigrams).flatten(), terms).reshape(-1, 2)
    log_probabilities = np.log(occurrences / (occurrences[token_counts == 1].sum() + 1))
    pmi = log_probabilities[bigrams] - log_probabilities[unigrams].sum(axis=1)
    phrases = terms.take(bigrams[pmi / -log_probabilities[bigrams] >= thresholds.min_score]).to_pylist()
    return replace(analyzer_settings, phrases=sorted({*analyzer_settings.phrases, *phrases}))
