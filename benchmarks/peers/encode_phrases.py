"""The peer of `lsa skills extract`: encodes phrases with sentence-transformers, under another Python."""

import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer

task, mode = json.loads(Path(sys.argv[1]).read_bytes()), sys.argv[2]
# Batches this small do not keep several threads busy, so each core gets a process.
torch.set_num_threads(1)
model = SentenceTransformer(task["model"], device="cpu")


def time_encoding(phrases):
    start_time = time.process_time()
    model.encode(phrases, batch_size=32 if mode == "each" else 128)
    return time.process_time() - start_time


core_count, batches = len(os.sched_getaffinity(0)), [phrases for phrases in task["phrases"] if phrases]
if mode == "together":
    distinct = list(dict.fromkeys(phrase.lower() for phrases in batches for phrase in phrases))
    batches = [distinct[offset::core_count] for offset in range(core_count)]
with multiprocessing.get_context("fork").Pool(core_count) as pool:
    start_time = time.perf_counter()
    cpu_seconds = sum(pool.imap_unordered(time_encoding, batches))
    print(
        json.dumps(
            {
                "seconds": time.perf_counter() - start_time,
                "cpu": cpu_seconds,
                "phrases": sum(map(len, batches)),
            }
        )
    )
