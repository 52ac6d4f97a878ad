"""As much of LangSmith's HTTP interface as the real SDK needs from us, on loopback."""

import json
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

KEY = "dummy-langsmith-key"
TENANT = str(uuid.UUID(int=1))


def _now():
    return datetime.now(UTC).isoformat()


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        address = urlsplit(self.path)
        content = self.rfile.read(int(self.headers["Content-Length"] or 0))
        route = self.server.routes.get((self.command, address.path.removeprefix("/api/v1")))
        if self.headers["x-api-key"] != KEY:
            status, reply = 401, {"detail": "Invalid token"}
        elif route is None:
            status, reply = 404, {"detail": "Not found"}
        else:
            status, reply = 200, route(dict(parse_qsl(address.query)), json.loads(content or "{}"))
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = _serve

    def log_message(self, *_):
        pass


class LangSmithServer(ThreadingHTTPServer):
    """Serves within a `with` block. `env` points the SDK at it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.projects, self.runs, self.rules = [], [], []
        self.routes = {
            ("GET", "/info"): lambda query, body: {"version": "0.16.0"},
            ("GET", "/sessions"): self._find_projects,
            ("GET", "/api/v2/runs/rules"): lambda query, body: {"items": self.rules},
            ("POST", "/api/v2/runs/query"): self._query_runs,
        }

    @property
    def env(self):
        url = f"http://127.0.0.1:{self.server_port}"
        return {"LANGSMITH_ENDPOINT": url, "LANGSMITH_API_KEY": KEY}

    def add_project(self, name):
        project = {"id": str(uuid.uuid4()), "name": name, "start_time": _now()}
        self.projects.append({**project, "tenant_id": TENANT, "reference_dataset_id": None})
        return project["id"]

    def add_run(self, project_id, name, at=None):
        run = {"id": str(uuid.uuid4()), "name": name, "start_time": at or _now()}
        self.runs.append({**run, "session_id": project_id})

    def add_rule(self, project_id, name, at=None):
        rule = {"id": str(uuid.uuid4()), "display_name": name, "updated_at": at or _now()}
        self.rules.append({**rule, "project_id": project_id})

    def _find_projects(self, query, body):
        return [
            project for project in self.projects if query.get("name") in (None, project["name"])
        ]

    def _query_runs(self, query, body):
        since = datetime.fromisoformat(body["min_start_time"])
        recent = (run for run in self.runs if datetime.fromisoformat(run["start_time"]) >= since)
        return {"items": [run for run in recent if run["session_id"] in body["project_ids"]]}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
