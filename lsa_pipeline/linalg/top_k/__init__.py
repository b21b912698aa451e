"""Exact top-k search by cosine, with the filter-and-refine method.

A product of quantized vectors, plus a bound on its quantization error, is an upper bound on a cosine.
Only a pair whose bound exceeds the current k-th best score is rescored exactly, so no result is lost.
See Weber, Schek and Blott (1998), "A Quantitative Analysis and Performance Study for Similarity-Search
Methods in High-Dimensional Spaces" (the VA-file).

There are two workloads, which share `rescoring` and the emitters of `linalg.simd`:

- Neighbor tables: `all_pairs` (exact) and `cluster_join` (approximate) schedule the tiles of `tile_join`,
  which filters with the int8 x int8 estimates of `int8_product`.
- Queries: `quantized_index` and `batch_top_k`, with the int8 x int16 bounds of `int16_intrinsics`.
"""
