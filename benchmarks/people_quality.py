"""Measure staffing on labelled roles, and compare rankings and downsizing with simple baselines."""

from pathlib import Path

from benchmarks.support.harness import print_scores, time_lsa
from benchmarks.support.onet import build_people_store, generate_people, get_onet_directory
from lsa_pipeline import open_space
from lsa_pipeline.apps.workforce import Workforce
from tests.support.workforce_cases import (
    evaluate_downsizing,
    evaluate_occupation_ranking,
    evaluate_person_ranking,
    evaluate_roles,
    hold_out_tasks,
    load_emerging_tasks,
    load_roles,
    load_titled_documents,
)

ROLES_DIRECTORY = Path(__file__).with_name("roles")


def print_metrics(title, metrics_by_method):
    print(title)
    for method, metrics in metrics_by_method.items():
        print_scores(f"  {method}", metrics)


def add_arguments(parser):
    parser.add_argument("--people", type=int, default=9000, help="at least 2000")
    parser.add_argument("--encoder", help="a sentence encoder; it adds minutes to the first run")


def run_benchmark(options):
    workforce = Workforce(open_space(build_people_store(options, options.people, options.encoder)))
    for path in [options.data / "onet" / "roles.tsv", *sorted(ROLES_DIRECTORY.glob("*.tsv"))]:
        roles = load_roles(path, workforce.space.ids("occupation"))
        print_scores(f"{len(roles)} roles of {path.name}", evaluate_roles(workforce, roles))
    onet_directory, documents = get_onet_directory(options.data), options.data / "people"
    for name, cases in (
        ("emerging tasks", load_emerging_tasks(onet_directory)),
        ("resumes", load_titled_documents(onet_directory, documents / "jobresqa_resumes.csv", "resume")),
        ("job descriptions", load_titled_documents(onet_directory, documents / "jobresqa_jobs.csv", "jd")),
    ):
        print_metrics(f"{len(cases)} {name} to occupations", evaluate_occupation_ranking(workforce, cases))
    for method, cosine in evaluate_downsizing(workforce).items():
        print(f"Downsizing 2,000 by 1,000, {method}: {cosine:.5f}")

    directory = options.scratch / "held-out-tasks"
    config_path = generate_people(options, directory, options.people)
    cases = hold_out_tasks(directory, 1000)
    time_lsa("build", config_path)
    workforce = Workforce(open_space(directory / "space"))
    print_metrics("1,000 held-out tasks to people", evaluate_person_ranking(workforce, cases))
