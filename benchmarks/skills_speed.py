"""Time skill extraction from 1,000 course descriptions, against sentence-transformers' encoding alone."""

import json
import os

from benchmarks.support.harness import PEERS_DIRECTORY, reset_directory, time_lsa, time_process
from benchmarks.support.skill_datasets import extract_phrases
from lsa_pipeline.encoders import ENGLISH_MODEL, MULTILINGUAL_MODEL, load_encoder
from lsa_pipeline.sources import read_columns

TEXT_COLUMN = "course_description"


def get_child_cpu_seconds():
    return os.times().children_user + os.times().children_system


def time_extraction(label, cache_directory, *arguments):
    initial_cpu_seconds = get_child_cpu_seconds()
    timing = time_lsa("skills", "extract", *arguments, LSA_CACHE_DIR=str(cache_directory))
    cpu_seconds = get_child_cpu_seconds() - initial_cpu_seconds
    print(f"ours, {label}: {timing.seconds:.1f} s, {cpu_seconds:.1f} CPU s, {timing.peak_mb:.0f} MB")
    return timing.seconds


def time_peer(python, courses_path, task_path, our_seconds):
    texts = read_columns(courses_path, [TEXT_COLUMN])[TEXT_COLUMN].to_pylist()
    task_path.write_text(json.dumps({"model": ENGLISH_MODEL, "phrases": list(map(extract_phrases, texts))}))
    for mode in "each", "together":  # one call for each description; or all distinct phrases at once
        peer = time_process(python, PEERS_DIRECTORY / "encode_phrases.py", task_path, mode).output
        print(
            f"sentence-transformers, {mode}, {peer['phrases']:,} phrases: {peer['seconds']:.1f} s, "
            f"{peer['cpu']:.1f} CPU s; speedup of our whole process {peer['seconds'] / our_seconds:.2f}"
        )


def add_arguments(parser):
    parser.add_argument("--peer-python", help="a Python with sentence-transformers; without it, no peer runs")


def run_benchmark(options):
    directory = reset_directory(options.scratch / "skills")
    for model in ENGLISH_MODEL, MULTILINGUAL_MODEL:
        load_encoder(model)  # so that no timed run downloads or converts it
    courses_path = options.data / "skills/courses/coursera_courses.csv"
    taxonomy_flags = "--taxonomy", options.data / "skills/esco/skills_en.csv"
    (english_path := directory / "english.txt").write_text("An introduction to statistics.")
    # A few of the courses are not in English, so the cache needs the taxonomy's vectors from both models.
    (russian_path := directory / "russian.txt").write_text("Введение в статистику.", encoding="utf-8")
    time_extraction("one text, first run", directory, english_path, *taxonomy_flags)
    time_extraction("one Russian text, first run", directory, russian_path, *taxonomy_flags)
    time_extraction("one text", directory, english_path, *taxonomy_flags)
    seconds = time_extraction("all courses", directory, courses_path, "--text", TEXT_COLUMN, *taxonomy_flags)
    if options.peer_python:
        time_peer(options.peer_python, courses_path, directory / "task.json", seconds)
