"""Play a host's events against a `Forge`: under act or gitlab-ci-local, or command by command."""

import base64
import json
import os
import shutil
from itertools import count

import yaml

from tests.support.forge import PROJECT, PROJECT_ID, TOKEN
from tests.support.programs import program
from tests.support.pushes import script
from tests.support.repos import Repo

MODEL_KEY = "a-dummy-model-key"
LOGIN = "Authorization: Basic " + base64.b64encode(f"x:{TOKEN}".encode()).decode()


def add_ci(owner, service):
    """Commits the template. Returns what then makes the branch for trials, where there is one."""
    env = {"COMET_GIT_SOURCE": "git+https://example.com/c"}
    said = owner.comet("init", "--ci", service, env=env).text
    owner.commit("Add CI")
    push = said.partition("the branch for trials: ")[2].partition("\n")[0]
    return lambda: owner.run("sh", "-c", push)


class Runner:
    def __init__(self, forge, folder, key):
        self.forge, self.folder, self._numbers = forge, folder, count()
        # As a web form stores it.
        self.key = key.path.read_text().strip().replace("\n", "\r\n")

    def new_folder(self):
        folder = self.folder / str(next(self._numbers))
        folder.mkdir()
        return folder

    def checkout(self, commit, *options):
        clone = Repo(self.new_folder())
        clone.git("clone", "-q", *options, self.forge.clone_url, ".")
        clone.git("fetch", "-q", *options, "origin", commit)
        clone.git("checkout", "-q", "--detach", commit)
        return clone

    def path_with_stand_ins(self):
        """Returns a PATH on which nothing is installed, and each job's variables are noted."""
        tools = Repo(self.folder / "bin")
        for name in ("pipx", "python", "npm", "apt-get"):
            script(tools, name, "")
        noting = f'env >> "{self.folder}/$2.env"; exec "{shutil.which("git-comet")}" "$@"'
        script(tools, "git-comet", noting)
        return f"{tools.path}{os.pathsep}{os.environ['PATH']}"

    def secrets_seen_by(self, job):
        seen = (self.folder / f"{job}.env").read_text()
        secrets = {"model": MODEL_KEY, "token": TOKEN, "key": "COMET_SIGNING_KEY="}
        return {name for name, text in secrets.items() if text in seen}


class GitHubEvents(Runner):
    """Each method returns what `play` does."""

    def play(self, name, payload, commit, ref, code):
        raise NotImplementedError

    def _play(self, name, payload, code, commit=None, ref=None):
        forge = self.forge
        payload["repository"] = {"default_branch": forge.branch}
        return self.play(name, payload, commit or forge.tip, ref or forge.ref, code)

    def gate(self, code=0, checked_out=None):
        ref, payload = "refs/pull/1/merge", {"pull_request": self.forge.pull_request}
        commit = checked_out or self.forge.merge_commit(ref)
        self.forge.gate_failed = code != 0
        return self._play("pull_request", {"action": "synchronize", **payload}, code, commit, ref)

    def updated(self, code=0):
        payload = {"action": "synchronize", "pull_request": self.forge.pull_request}
        return self._play("pull_request_target", payload, code)

    def trials(self, code=0, head=None):
        request = {**self.forge.pull_request, "head": {"sha": head or self.forge.head}}
        payload = {"action": "labeled", "label": {"name": "comet-evaluate"}}
        return self._play("pull_request_target", {**payload, "pull_request": request}, code)

    def manual(self, code=0, **inputs):
        return self._play("workflow_dispatch", {"inputs": inputs}, code)

    def queue(self, code=0):
        forge = self.forge
        ref = f"refs/heads/gh-readonly-queue/{forge.branch}/pr-1"
        commit = forge.merge_commit(ref)
        entry = {
            "head_sha": commit,
            "base_sha": forge.tip,
            "base_ref": forge.ref,
        }
        payload = {"action": "checks_requested", "merge_group": entry}
        result = self._play("merge_group", payload, code, commit, ref)
        forge.bare.git("update-ref", "-d", ref)
        return result

    def push(self, before, code=0, ref=None, after=None):
        ref = ref or self.forge.ref
        commit = after or self.forge.bare.git("rev-parse", f"{ref}^{{commit}}")
        return self._play(
            "push", {"before": before, "after": commit, "ref": ref}, code, commit, ref
        )

    def schedule(self, code=0):
        return self._play("schedule", {}, code)

    def variables(self, payload, ref):
        event = self.new_folder() / "event.json"
        event.write_text(json.dumps(payload))
        return {
            "GITHUB_EVENT_PATH": str(event),
            "GITHUB_SERVER_URL": self.forge.url,
            "GITHUB_API_URL": f"{self.forge.url}/api",
            "GITHUB_REPOSITORY": PROJECT,
            "GITHUB_REF": ref,
        }


class Commands(GitHubEvents):
    """Runs only the commands of GitHub's jobs, in shallow clones. `code` is the first job's."""

    caps = ("--max-trials", "50")
    publish_code = 0
    between_jobs = None
    """Is called with the file of records."""
    extra = ()
    """Further variables of the first job."""

    def play(self, name, payload, commit, ref, code):
        temp = self.new_folder()
        self.artifact, self.summary = temp / "comet-git", temp / "summary.md"
        env = {
            **self.variables(payload, ref),
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_NAME": name,
            "GITHUB_SHA": commit,
            "GITHUB_RUN_ID": "3",
            "GITHUB_WORKFLOW": "comet-git",
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "RUNNER_TEMP": str(temp),
        }
        first, result = ["gate"], None
        if name in ("workflow_dispatch", "schedule") or payload.get("action") == "labeled":
            first = ["evaluate", *self.caps]
        if first != ["gate"] or name != "pull_request_target":
            clone = self.checkout(commit, "--depth=1")
            result = self.run_job(clone, first, {**env, **dict(self.extra)}, code)
        if name in ("pull_request", "merge_group", "schedule"):
            return result
        if self.between_jobs:
            self.between_jobs(self.artifact / "records.jsonl")
        self._last = commit, env
        self.published = self.publish(code=self.publish_code)
        return result or self.published

    def run_job(self, clone, arguments, env, code):
        return clone.comet("ci", *arguments, env=env, code=code)

    def publish(self, clone=None, code=0):
        """Runs the last event's publishing job."""
        commit, env = self._last
        clone = clone or self.checkout(commit)
        clone.git("config", "http.extraHeader", LOGIN)
        keys = {"COMET_TOKEN": TOKEN, "COMET_SIGNING_KEY": self.key, "COMET_RECEIPT_KEY": self.key}
        return clone.comet("ci", "publish", env={**env, **keys}, code=code)


class Act(GitHubEvents):
    service, restart = "github", "POST /actions/runs/5/rerun"

    def play(self, name, payload, commit, ref, code):
        clone, self.artifact = self.checkout(commit), self.new_folder()
        env = {**self.variables(payload, ref), "SHA_REF": commit}
        options = ["--eventpath", env.pop("GITHUB_EVENT_PATH"), "--no-skip-checkout"]
        options += ["--platform", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-"]
        options += ["--no-cache-server", "--cache-server-addr", "127.0.0.1"]
        options += ["--artifact-server-addr", "127.0.0.1"]
        for variable, value in env.items():
            options += ["--env", f"{variable}={value}"]
        secrets = {"GITHUB_TOKEN": TOKEN, "ANTHROPIC_API_KEY": MODEL_KEY}
        secrets |= {"COMET_SIGNING_KEY": self.key, "COMET_RECEIPT_KEY": self.key}
        for secret, value in secrets.items():
            options += ["--secret", f"{secret}={value}"]
        for action, lines in self._actions(clone, commit).items():
            step = {"shell": "bash", "run": lines}
            inputs = {name: {} for name in ("fetch-depth", "name", "path", "overwrite")}
            folder = Repo(self.new_folder())
            folder.write(
                "action.yml", {"inputs": inputs, "runs": {"using": "composite", "steps": [step]}}
            )
            options += ["--local-repository", f"actions/{action}={folder.path}"]
        env = {"PATH": self.path_with_stand_ins(), "ACT_DISABLE_VERSION_CHECK": "1"}
        return clone.run(program("act"), name, *options, env=env, code=code)

    def _actions(self, clone, commit):
        """Stand-ins for the actions, which are in no registry. act itself has no permissions."""
        jobs = yaml.safe_load((clone.path / ".github/workflows/comet-git.yml").read_text())["jobs"]
        checkout = f"git clone -q {self.forge.clone_url} . && git fetch -q origin {commit}\n"
        checkout += f"git checkout -q --detach {commit}\n"
        for name, job in jobs.items():
            if job.get("permissions", {}).get("contents") == "write":
                allow = f"git config http.extraHeader '{LOGIN}'"
                checkout += f'if [ "${{{{ github.job }}}}" = {name} ]; then {allow}; fi\n'
        return {
            "checkout@v5": checkout,
            "upload-artifact@v4": f'cp -r "${{{{ inputs.path }}}}/." {self.artifact}',
            "download-artifact@v5": f'cp -r {self.artifact} "${{{{ inputs.path }}}}"',
        }


class GitLabLocal(Runner):
    service, restart = "gitlab", "POST /pipelines/5/retry"

    def gate(self, code=0, in_fork=False):
        self.forge.gate_failed = code != 0
        return self._of_request(self.forge.head, code, "detached", in_fork)

    def queue(self, code=0):
        commit = self.forge.merge_commit("refs/merge-requests/1/train")
        return self._of_request(commit, code, "merge_train", False)

    def _of_request(self, commit, code, kind, in_fork):
        clone = self.checkout(commit)
        variables = {
            "CI_MERGE_REQUEST_IID": 1,
            "CI_MERGE_REQUEST_EVENT_TYPE": kind,
            "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": self.forge.target,
            "CI_MERGE_REQUEST_PROJECT_ID": PROJECT_ID,
            "CI_MERGE_REQUEST_PROJECT_URL": self.forge.page,
        }
        if in_fork:
            clone.git("remote", "set-url", "origin", f"{self.forge.url}/someone/skills.git")
            variables["CI_PROJECT_ID"] = PROJECT_ID + 1
        return self._play(clone, "merge_request_event", variables, code)

    def trials(self, code=0):
        return self.manual(code, request=1, commit=self.forge.head)

    def manual(self, code=0, **inputs):
        variables = {f"COMET_{name.upper()}": value for name, value in inputs.items()}
        return self._on_branch("comet-trials", "web", code, **variables)

    def push(self, before, code=0):
        return self._on_branch(self.forge.branch, "push", code, CI_COMMIT_BEFORE_SHA=before)

    def schedule(self, code=0):
        return self._on_branch("comet-trials", "schedule", code)

    def _on_branch(self, branch, source, code, **variables):
        clone = self.checkout(self.forge.bare.git("rev-parse", branch))
        variables["CI_COMMIT_BRANCH"] = branch
        protected = {
            "ANTHROPIC_API_KEY": {"values": {"comet-evaluate": MODEL_KEY}},
            "COMET_TOKEN": {"values": {"comet-publish": TOKEN}},
            "COMET_SIGNING_KEY": {"type": "file", "values": {"comet-publish": self.key}},
            "COMET_RECEIPT_KEY": {"values": {"comet-publish": self.key}},
        }
        clone.write(".gitlab-ci-local-variables.yml", protected)
        return self._play(clone, source, variables, code)

    def _play(self, clone, source, variables, code):
        kept = clone.path / ".gitlab-ci-local/artifacts"
        self.forge.artifacts = {job: kept / job for job in ("comet-gate", "comet-evaluate")}
        self.artifact = kept / "comet-evaluate/comet-git-report"
        usual = {"CI_PIPELINE_SOURCE": source, "CI_PROJECT_ID": PROJECT_ID, "CI_PIPELINE_ID": 0}
        options = ["--force-shell-executor", "--shell-isolation", "--no-artifacts-to-source"]
        for name, value in {**usual, **variables}.items():
            options += ["--variable", f"{name}={value}"]
        env = {"PATH": self.path_with_stand_ins(), "NO_COLOR": "1"}
        return clone.run(program("gitlab-ci-local"), *options, env=env, code=code)
