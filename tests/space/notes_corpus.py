"""A synthetic corpus with known topics, an identifier, a rare name, duplicates and a zero vector."""

import csv

import numpy as np

TOPICS = {
    "engine": "engine piston turbine fuel ignition valve exhaust throttle crankshaft gasket",
    "kitchen": "oven flour butter recipe bake dough sugar pastry whisk yeast",
    "garden": "soil seed compost prune shrub hedge mulch bloom root weed",
    "law": "court judge statute appeal verdict jury witness contract plaintiff lawyer",
}
EDGE_CASES = {
    "code": "Whisk the dough in mixer ZX-9931Q, then bake the pastry with butter and sugar.",
    "name": "Judge Okonkwo heard the appeal.",
    "lonely": "Quetzalcoatl",
    "a/b c": "=SUM(A1) engine <b>piston</b> \x1b[31m fuel pump",
    **{f"twin-{letter}": "turbine gasket valve" for letter in "dbca"},
}


def write_notes(path, count=240):
    rng = np.random.default_rng(0)
    rows = []
    for row in range(count):
        topic = list(TOPICS)[row % 4]
        words = rng.choice(TOPICS[topic].split(), rng.integers(5, 40))
        text = " ".join([*words, *(f"filler{index}x" for index in rng.integers(40, size=3))])
        rows.append([f"{topic}-{row}", text, topic, row % 12, f"{topic} {row // 4 % 3}"])
    rows += [[id, text, "other", "n/a", "other"] for id, text in EDGE_CASES.items()]
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([["id", "text", "topic", "grade", "shelf"], *rows])
    return str(path)


def create_settings(notes_path, **overrides):
    source = {
        "kind": "note",
        "path": notes_path,
        "id": "id",
        "text": "text",
        "keep": ["topic", "grade"],
        "group_by": {"shelf": "shelf"},
    }
    tables = [{"from": "note", "to": "note", "top": 6}, {"from": "shelf", "to": "note", "top": 6}]
    return {"sources": [source], "tables": tables, "dimensions": 12, "phrases": ["fuel pump"], **overrides}


def corrupt_file(version, file):
    """Flip one bit in the middle of a published file."""
    with open(f"{version.directory.url}/{file.path}", "r+b") as stream:
        stream.seek(file.size // 2)
        byte = stream.read(1)[0]
        stream.seek(file.size // 2)
        stream.write(bytes([byte ^ 1]))
