"""Time the SVD stage against Spark MLlib's computeSVD in local mode, on the same matrix and cores.

Needs Java 17, and pyspark: `./run --group bench --with pyspark`.
Install ARPACK and OpenBLAS too, or Spark uses slower versions written in Java.
"""

import os
import sys
import time
from itertools import pairwise

import numpy as np

from benchmarks.accuracy import build_general_matrix

TOLERANCE = 0.01  # ours, which ARPACK defines in the same way; Spark's default of 1e-10 takes longer


def compute_spark_svd(matrix, dimensions):
    """Return the singular values, and the seconds that they took after the rows were cached in the JVM."""
    # pyspark is in no dependency group, because of its size.
    from pyspark import SparkConf, SparkContext
    from pyspark.mllib.common import _py2java
    from pyspark.mllib.linalg import SparseVector

    # ARPACK's own work grows with the number of columns, so Spark gets the shorter side as columns.
    matrix = (matrix.T if matrix.shape[0] < matrix.shape[1] else matrix).tocsr()
    matrix.sort_indices()
    rows = [
        SparseVector(
            matrix.shape[1], matrix.indices[start_offset:stop_offset], matrix.data[start_offset:stop_offset]
        )
        for start_offset, stop_offset in pairwise(matrix.indptr)
    ]
    core_count = os.process_cpu_count()
    settings = {
        "spark.master": f"local[{core_count}]",
        "spark.app.name": "svd",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.broadcast.compress": "false",
        "spark.broadcast.checksum": "false",
        "spark.task.maxDirectResultSize": "64m",
    }
    with SparkContext(conf=SparkConf().setAll(list(settings.items()))) as spark:
        # Python's RowMatrix cannot set the tolerance, and would unpickle every row in every step.
        # Without the shuffle, each task of each step would be serialized with its rows.
        cached_rows = _py2java(spark, spark.parallelize(rows, core_count)).repartition(core_count).cache()
        cached_rows.count()
        jvm = spark._jvm
        print("Spark uses", jvm.dev.ludovic.netlib.arpack.ARPACK.getInstance().getClass().getSimpleName())
        row_matrix = jvm.org.apache.spark.mllib.linalg.distributed.RowMatrix(cached_rows.rdd())
        start_time = time.perf_counter()
        svd = row_matrix.computeSVD(dimensions, False, 1e-9, 3 * dimensions, TOLERANCE, "dist-eigs")
        return np.array(list(svd.s().toArray())), time.perf_counter() - start_time


def run_benchmark(options):
    space, matrix = build_general_matrix(options)
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    spark_values, spark_seconds = compute_spark_svd(matrix, len(space.singular_values))
    our_seconds = space.manifest.timings["svd"]
    difference = np.abs(space.singular_values / spark_values - 1).max()
    print(f"{matrix.shape[0]:,} x {matrix.shape[1]:,}, {matrix.nnz:,} entries")
    print(f"ours {our_seconds:.1f} s, Spark {spark_seconds:.1f} s: speedup {spark_seconds / our_seconds:.1f}")
    print(f"the singular values differ by at most {difference:.4%}")
