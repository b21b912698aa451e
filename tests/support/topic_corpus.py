"""A synthetic corpus of three topics, and helpers that write CSV files and run the CLI."""

import csv
import json

import numpy as np
from click.testing import CliRunner

from lsa_pipeline.cli.main import main

_WORDS = {
    "medicine": "patients nurses hospital surgery fever vaccine clinic wound bandage pulse infection ward",
    "cars": "engine wheel tire brakes clutch gearbox piston fuel exhaust axle bumper radiator",
    "cooking": "oven flour butter recipe dough sugar kitchen pastry yeast saucepan garlic onion",
}
TOPICS = {name: words.split() for name, words in _WORDS.items()}
STOP_WORDS = ("the", "and", "of", "with", "in", "a", "to", "for")


def generate_text(rng, words, count):
    return " ".join(f"{rng.choice(STOP_WORDS)} {word}" for word in rng.choice(words, count)) + "."


def generate_documents():
    """Return rows of id, text and topic. No text has both "doctor" and "physician"."""
    rng = np.random.default_rng(0)
    rows = [
        [f"{topic} {index}", generate_text(rng, words, 8), topic]
        for topic, words in TOPICS.items()
        for index in range(20)
    ]
    for index, row in enumerate(rows[:4]):
        row[1] += " The doctor." if index % 2 else " The physician."
    return [*rows, ["blank", "zzyzx", "none"]]


def write_csv(path, header, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return str(path)


def create_settings(directory, **overrides):
    path = write_csv(directory / "notes.csv", "id text topic", generate_documents())
    source = {"kind": "note", "path": path, "id": "id", "text": "text", "keep": "topic"}
    return {"sources": [source | {"group_by": {"subject": "topic"}}], "dimensions": 6, **overrides}


def run_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_cli_json(*arguments):
    result = run_cli(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
