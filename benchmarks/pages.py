"""Time each page of the web application over HTTP on loopback, on a space of synthetic people."""

import http.client
import random
import re
import statistics
from itertools import cycle
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import httpx

from benchmarks.support.harness import copy_with_second_version, reset_directory, start_service, time_call
from benchmarks.support.onet import build_people_store
from lsa_pipeline import open_space
from lsa_pipeline.apps.structure import Respondent
from lsa_pipeline.apps.structure.assessments import AssessmentRepository, AssessmentResponse
from lsa_pipeline.utils.spreadsheets import serialize_csv

SKILL_EXAMPLES = Path(__file__).resolve().parents[1] / "examples" / "skills"
PASSWORD, EMPTY_PAGE = "benchmark password", "/words"
RESPONDENT_COUNT, MAX_SAMPLE_COUNT = 30, 60


class Client:
    """Signs in with httpx, then sends the timed requests with http.client, which has less overhead."""

    def __init__(self, url):
        self.address = urlsplit(url).netloc
        with httpx.Client(base_url=url, trust_env=False) as session:

            def get_csrf_token(path):
                return re.search(r'name="csrf_token" value="(.+?)"', session.get(path).text)[1]

            session.post("/sign-in", data={"password": PASSWORD, "csrf_token": get_csrf_token("/sign-in")})
            self.csrf_token = get_csrf_token(EMPTY_PAGE)
            self.headers = {"Cookie": "; ".join(map("=".join, session.cookies.items()))}

    def time_request(self, request):
        """Return the seconds that `request` takes, including redirects, on an established connection."""
        connection = http.client.HTTPConnection(self.address)
        self._send_request(connection, EMPTY_PAGE)
        return time_call(self._send_request, connection, *request)

    def _send_request(self, connection, path, body=None, headers=()):
        connection.request("POST" if body else "GET", path, body, self.headers | dict(headers))
        (response := connection.getresponse()).read()
        location = response.headers.get("location", "")
        if response.status == 303 and not location.startswith("/sign-in"):
            self._send_request(connection, location)
        elif response.status != 200:
            raise RuntimeError(f"{path} returned status {response.status}.")


def format_get_request(path, **parameters):
    return (f"{path}?{urlencode(parameters, doseq=True)}",)


def format_post_request(path, files, **fields):
    request = httpx.Request("POST", path, data=fields, files=files)
    return path, request.read(), {"Content-Type": request.headers["content-type"]}


class RequestGenerator:
    """Generates requests with random parameters, so that the service cannot answer from a cache."""

    def __init__(self, space, state_directory):
        self.space, self.rng = space, random.Random(0)
        self.tasks = space.objects("task")["text"].to_pylist()
        self.units = space.objects("person")["unit"].unique().to_pylist()
        self.courses = (SKILL_EXAMPLES / "courses.csv").read_text().splitlines()[1:5]
        self.cluster_counts = cycle(range(2, 21))  # the service caches the map for each count
        repository = AssessmentRepository(state_directory / "structure.sqlite")
        terms = "engine turbine fuel oil pressure wound bleeding shock compass map water shelter"
        self.assessment = repository.create_assessment("Benchmark", terms.split())
        for index in range(RESPONDENT_COUNT):
            ratings = [float(self.rng.randint(1, 7)) for _ in self.assessment.pairs]
            response = AssessmentResponse(f"r{index}", Respondent(f"L{index}"), ratings)
            repository.add_response(self.assessment.key, response)

    def sample_id(self, kind):
        return self.rng.choice(self.space.ids(kind))

    def sample_text(self, task_count=1):
        return " ".join(self.rng.sample(self.tasks, task_count))

    def generate_requests(self, csrf_token):
        """Return a new request for each page, by the page's name."""
        get, rng, assessment = format_get_request, self.rng, self.assessment
        text, requirement, person = self.sample_text(), self.sample_text(3), self.sample_id("person")
        group = {"column": "unit", "sign": "=", "value": rng.choice(self.units)}
        roles = {
            "role": [f"Role {index}" for index in range(5)],
            "work": [self.sample_text() for _ in range(5)],
            "posts": [2] * 5,
        } | dict.fromkeys(["like_kind", "like", "only"], [""] * 5)
        pair = {"kind": "manual", "id": self.sample_id("manual")}
        pair |= {"to": "occupation", "to_id": self.sample_id("occupation")}
        system = " ".join(self.space.record("passage", self.sample_id("passage"))["text"].split()[:60])
        answers = {
            "file": ("answers.csv", serialize_csv(["answer"], ([self.sample_text()] for _ in range(100))))
        }
        offset = rng.randrange(len(self.space.ids("person")) - 25)
        return {
            "Empty form": get(EMPTY_PAGE),
            "Search": get("/", text=text),
            "Browse": get("/browse", kind="person", start=offset),
            "Object": get("/object", kind="person", id=person),
            "Nearest words": get("/words", text=text),
            "Compare texts": get("/compare", text=[self.sample_text() for _ in range(4)]),
            "Map": get("/map", clusters=next(self.cluster_counts)),
            "Replace a person": get("/replace", person=person),
            "Find people": get("/find", text=requirement),
            "Group profile": get("/group", **group),
            "Group gaps": get("/group", **group, view="gaps", text=requirement),
            "Downsizing": get("/group", **group, view="downsize", transfer=20),
            "Mission": get("/mission", **roles),
            "Heat map": get("/overlap"),
            "Heat map cell": get("/overlap/cell", **pair),
            "Course gaps": get("/gaps", **pair),
            "Repeats": get("/repeats", kind="manual"),
            "Training document": get("/training", text=system, person=person),
            "Skills": get("/skills", text=rng.choice(self.courses)),
            "Grade 100 answers": format_post_request("/grade", answers, good=text, csrf_token=csrf_token),
            "Structure tests": get("/tests"),
            "Take the test": get(f"/take/{assessment.key}"),
            "Learner's network": get(f"/take/{assessment.key}/r{rng.randrange(RESPONDENT_COUNT)}"),
            "Cohort of 30": get("/tests/cohort", test=assessment.number),
            "Versions": get("/versions"),
            "Build report": get("/versions/report", version=2),
            "What changed": get("/versions/changes", old=1, new=2),
        }


def measure_median_ms(client, generator, page_name, time_limit):
    """Request the page once as a warm-up, and then until the requests have taken `time_limit` seconds."""

    def time_page():
        return client.time_request(generator.generate_requests(client.csrf_token)[page_name])

    time_page()
    seconds = [time_page()]
    while sum(seconds) < time_limit and len(seconds) < MAX_SAMPLE_COUNT:
        seconds.append(time_page())
    return 1000 * statistics.median(seconds)


def add_arguments(parser):
    parser.add_argument("--people", type=int, default=9000)
    parser.add_argument("--seconds", type=float, default=1, help="the time limit for each page")
    parser.add_argument("--only", default="", help="a regular expression that selects pages by name")


def run_benchmark(options):
    directory = reset_directory(options.scratch / "pages")
    store = copy_with_second_version(build_people_store(options, options.people), directory / "space")
    generator = RequestGenerator(open_space(store.url), directory)
    arguments = "--state", directory, "--taxonomy", SKILL_EXAMPLES / "taxonomy.csv", "--encoder", "none"
    with start_service(store.url, *arguments, LSA_PASSWORD=PASSWORD) as server:
        client = Client(server["url"])
        for name in generator.generate_requests(client.csrf_token):
            if re.search(options.only, name):
                print(f"{name:20}{measure_median_ms(client, generator, name, options.seconds):10,.1f} ms")
