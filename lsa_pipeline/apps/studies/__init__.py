"""The studies that first validated the method, applicable to any space."""

from lsa_pipeline.apps.studies.exams import ExamRow, ExamStudy, exam_study
from lsa_pipeline.apps.studies.occupations import DutyRow, DutyStudy, PeopleStudy, duty_study, people_study
from lsa_pipeline.apps.studies.permutation_tests import Contrast

__all__ = [
    "Contrast",
    "DutyRow",
    "DutyStudy",
    "ExamRow",
    "ExamStudy",
    "PeopleStudy",
    "duty_study",
    "exam_study",
    "people_study",
]
