"""Measure how well grading separates correct from contradictory answers, by rules and with a model."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.support.harness import build_store, write_passages_config
from lsa_pipeline import grade, open_space
from lsa_pipeline.encoders.inference import INFERENCE_MODEL
from lsa_pipeline.sources import read_columns


def load_beetle_questions(data_directory):
    """Return each question's correct and contradictory answers. Even indices were used for tuning."""
    columns, questions = ["question_id", "reference_answer", "student_answer", "label"], {}
    for row in read_columns(data_directory / "essays/beetle.csv", columns).to_pylist():
        rows = questions.setdefault(row["question_id"], [])
        if row["label"] in ("correct", "contradictory"):
            rows.append(row)
    return [questions[name] for name in sorted(questions)]


def print_separation(space, questions, inference_model):
    results = []
    for index, rows in enumerate(questions):
        answers, references = [row["student_answer"] for row in rows], [rows[0]["reference_answer"]]
        grades = grade(space, answers, references, inference_model=inference_model)
        results += [
            (result.score, bool(result.conflicts), row["label"] == "correct", index % 2)
            for row, result in zip(rows, grades, strict=True)
        ]
    table = np.array(results)
    for title, part in ("all questions", table), ("held-out questions", table[table[:, 3] == 1]):
        scores, is_flagged, is_correct = part[:, 0], part[:, 1], part[:, 2] == 1
        print(
            f"{inference_model or 'rules'}, {title}: AUC {roc_auc_score(is_correct, scores):.3f}; flagged "
            f"{is_flagged[is_correct].mean():.1%} of correct, "
            f"{is_flagged[~is_correct].mean():.1%} of contradictory"
        )


def run_benchmark(options):
    store = build_store(
        write_passages_config(
            options.scratch / "evaluation" / "general", options.data / "general", table=False
        )
    )
    for inference_model in None, INFERENCE_MODEL:
        print_separation(open_space(store), load_beetle_questions(options.data), inference_model)
