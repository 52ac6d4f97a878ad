"""As much of LangSmith's HTTP interface as the real SDK needs from us, on loopback.

It refuses what the hosted service is reported to refuse: old runs, and a dotted order that
disagrees with a run's ids or goes back in time.
"""

import email
import json
import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from tests.support.loopback import LoopbackServer

KEY = "dummy-langsmith-key"
TENANT = str(uuid.UUID(int=1))
INFO = {"version": "0.16.0", "instance_flags": {"dataset_examples_multipart_enabled": True}}
RUNS_PER_PAGE = 20


class Refusal(Exception):
    """A status, and its reason."""


def _now():
    return datetime.now(UTC).isoformat()


def _body(request):
    if request.headers.get_content_maintype() != "multipart":
        return json.loads(request.content or "{}")
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + request.content).get_payload()
    return {
        part.get_param("name", header="content-disposition"): json.loads(
            part.get_payload(decode=True)
        )
        for part in parts
    }


def _selected(items, query, **fields):
    """One page of the items that a query's parameters select."""
    for parameter, field in fields.items():
        items = [item for item in items if item[field] in query.get(parameter, [item[field]])]
    offset, limit = (int(query.get(name, [n])[0]) for name, n in (("offset", 0), ("limit", 100)))
    return items[offset : offset + limit]


def _examine(run):
    times, ids = zip(*(part.split("Z") for part in run["dotted_order"].split(".")), strict=True)
    parent = ids[-2] if len(ids) > 1 else None
    if (run["trace_id"], run.get("parent_run_id"), run["id"]) != (ids[0], parent, ids[-1]):
        raise Refusal(400, "dotted_order does not match the run's ids")
    if list(times) != sorted(times):
        raise Refusal(400, "a run starts before its parent")
    if abs(datetime.now(UTC) - datetime.fromisoformat(run["start_time"])) > timedelta(hours=24):
        raise Refusal(422, "start_time must be within 24 hours of now")


class LangSmithServer(LoopbackServer):
    """`env` points the SDK at it. Runs and feedback that are sent twice are kept twice."""

    def __init__(self):
        super().__init__()
        self.env = {"LANGSMITH_ENDPOINT": self.url, "LANGSMITH_API_KEY": KEY}
        self.datasets, self.examples, self.feedback = [], [], []
        self.projects, self.runs, self.rules = [], [], []
        self.routes = {
            ("GET", "/info"): lambda query, body: INFO,
            ("GET", "/datasets"): lambda q, body: _selected(self.datasets, q, name="name"),
            ("GET", "/examples"): lambda q, body: _selected(self.examples, q, dataset="dataset_id"),
            ("GET", "/sessions"): lambda q, body: _selected(self.projects, q, name="name"),
            ("GET", "/feedback"): lambda q, body: _selected(self.feedback, q, run="run_id"),
            ("GET", "/api/v2/runs/rules"): lambda query, body: {"items": self.rules},
            ("POST", "/datasets"): self._add_dataset,
            ("POST", "/sessions"): self._add_session,
            ("POST", "/runs"): lambda query, body: self._ingest(query, {"post": [body]}),
            ("POST", "/runs/batch"): self._ingest,
            ("POST", "/feedback"): lambda query, body: self.feedback.append(body),
            ("POST", "/api/v2/runs/query"): self._query_runs,
        }

    def answer(self, request):
        address = urlsplit(request.path)
        route = self.routes.get((request.command, address.path.removeprefix("/api/v1")))
        try:
            if request.headers["x-api-key"] != KEY:
                raise Refusal(401, "Invalid token")
            if route is None:
                raise Refusal(404, "Not found")
            status, reply = 200, route(parse_qs(address.query), _body(request))
        except Refusal as refusal:
            status, reply = refusal.args[0], {"detail": refusal.args[1]}
        return status, "application/json", json.dumps(reply).encode()

    def add_project(self, name):
        return self._add_session({}, {"id": str(uuid.uuid4()), "name": name})["id"]

    def add_run(self, project_id, name, at=None):
        run = {"id": str(uuid.uuid4()), "name": name, "start_time": at or _now()}
        self.runs.append({**run, "session_id": project_id})

    def add_rule(self, project_id, name, at=None):
        rule = {"id": str(uuid.uuid4()), "display_name": name, "updated_at": at or _now()}
        self.rules.append({**rule, "project_id": project_id})

    def _add_dataset(self, query, body):
        dataset = {**body, "id": str(uuid.uuid4()), "created_at": _now()}
        self.datasets.append(dataset)

        def add_examples(query, parts):
            made = defaultdict(dict)
            for name, value in parts.items():
                example, _, field = name.partition(".")
                made[example] |= {field: value} if field else value
            self.examples += [{**v, "id": k, "dataset_id": dataset["id"]} for k, v in made.items()]
            return {"example_ids": list(made), "count": len(made)}

        self.routes["POST", f"/v1/platform/datasets/{dataset['id']}/examples"] = add_examples
        return dataset

    def _add_session(self, query, body):
        project = {"reference_dataset_id": None, **body, "tenant_id": TENANT, "start_time": _now()}
        self.projects.append(project)
        return project

    def _ingest(self, query, body):
        by_name = {project["name"]: project["id"] for project in self.projects}
        for run in body["post"]:
            _examine(run)
        self.runs += [{"session_id": by_name.get(r.get("session_name")), **r} for r in body["post"]]
        return {}

    def _query_runs(self, query, body):
        since, at = datetime.fromisoformat(body["min_start_time"]), int(body.get("cursor", 0))
        recent = (run for run in self.runs if datetime.fromisoformat(run["start_time"]) >= since)
        found = [run for run in recent if run["session_id"] in body["project_ids"]]
        fields = ["id", *(name.lower() for name in body.get("selects", ()))]
        end = at + RUNS_PER_PAGE
        return {
            "items": [{name: run.get(name) for name in fields} for run in found[at:end]],
            "next_cursor": str(end) if end < len(found) else None,
        }
