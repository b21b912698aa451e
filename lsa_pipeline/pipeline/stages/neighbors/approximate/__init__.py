"""Approximate neighbor tables, as a partitioned join of vectors that are clustered by spherical k-means.

Each target belongs to the cluster of its nearest centroid. Each source *probes* a few nearby clusters, and is
compared with their members. In a self-join every score serves both of its rows, so a pair is found if either
row probes the other's cluster.

Tasks hold bounded *blocks* of rows and pass their results through files. A neighbor's rank in its key is its
row in the target kind. No size depends on the number of workers, so neither does the result.
"""
