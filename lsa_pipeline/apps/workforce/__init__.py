"""Matching people to work. Scores measure text similarity; they support a human decision."""

from lsa_pipeline.apps.workforce.downsizing import Downsizing, Transfer, downsize
from lsa_pipeline.apps.workforce.groups import Gaps, Group, GroupTask, Profile, TaskCoverage, gaps, profile
from lsa_pipeline.apps.workforce.matching import MatchResult, find, match, match_text, replace
from lsa_pipeline.apps.workforce.merit import Merit, read_test_scores
from lsa_pipeline.apps.workforce.requirements import Need
from lsa_pipeline.apps.workforce.retraining import Retraining, Trainee, retrain
from lsa_pipeline.apps.workforce.roles import Role, read_roles
from lsa_pipeline.apps.workforce.staffing import RoleAssignment, Staffing, staff
from lsa_pipeline.apps.workforce.strength import Strength
from lsa_pipeline.apps.workforce.task_matching import Match, TaskMatch, TaskStatus
from lsa_pipeline.apps.workforce.workforce import RecordEntry, Workforce

__all__ = [
    "Downsizing",
    "Gaps",
    "Group",
    "GroupTask",
    "Match",
    "MatchResult",
    "Merit",
    "Need",
    "Profile",
    "RecordEntry",
    "Retraining",
    "Role",
    "RoleAssignment",
    "Staffing",
    "Strength",
    "TaskCoverage",
    "TaskMatch",
    "TaskStatus",
    "Trainee",
    "Transfer",
    "Workforce",
    "downsize",
    "find",
    "gaps",
    "match",
    "match_text",
    "profile",
    "read_roles",
    "read_test_scores",
    "replace",
    "retrain",
    "staff",
]
