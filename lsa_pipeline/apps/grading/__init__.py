"""Grading of answers and essays by reference answers, or on the scale of marked examples."""

from lsa_pipeline.apps.grading.alignment import Conflict
from lsa_pipeline.apps.grading.grades import Grade, Grades, grade
from lsa_pipeline.apps.grading.regression import Agreement

__all__ = ["Agreement", "Conflict", "Grade", "Grades", "grade"]
