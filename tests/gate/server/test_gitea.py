import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.leaks import leak, reaches_leak
from tests.support.processes import wait_for
from tests.support.programs import program
from tests.support.pushes import LEDGER, edit_skill, evaluate, listed, quick, refused, ship
from tests.support.repos import Repo

pytestmark = pytest.mark.needs("gitea", "unshare")

SETTINGS = """\
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = {home}/gitea.db
[repository]
ROOT = {home}/repositories
ENABLE_PUSH_CREATE_USER = true
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


def answers(port):
    with contextlib.suppress(OSError):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return json.load(direct.open(f"http://127.0.0.1:{port}/api/v1/version", timeout=5))


@pytest.fixture
def gitea():
    """The URL of a repository, and its folder on the server."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    home = Path(tempfile.mkdtemp())
    (home / "app.ini").write_text(SETTINGS.format(home=home, port=port))
    # It refuses to run as root; in a user namespace it is nobody, with our access to files.
    as_nobody = ["unshare", "--map-user=65534", "--map-group=65534"] * (os.getuid() == 0)
    argv = [*as_nobody, os.path.realpath(program("gitea")), "--config", home / "app.ini"]
    options = {"cwd": home, "env": {**os.environ, "HOME": str(home), "USER": "git"}}
    user = ["--username=author", "--password=dummy-password", "--email=author@example.com"]
    for command in (
        ["migrate"],
        ["admin", "user", "create", *user, "--must-change-password=false"],
    ):
        done = subprocess.run([*argv, *command], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
    with subprocess.Popen([*argv, "web"], stdout=subprocess.DEVNULL, **options) as server:
        try:
            assert wait_for(lambda: answers(port) or server.poll(), "Gitea")["version"]
            url = f"http://author:dummy-password@127.0.0.1:{port}/author/skills.git"
            yield url, Repo(home / "repositories/author/skills.git")
        finally:
            server.kill()
    shutil.rmtree(home, ignore_errors=True)


def test_gitea_refuses_no_verify_and_keeps_the_ledger(empty_repo, gitea):
    repo, (url, hosted) = empty_repo, gitea
    quick(repo)
    repo.commit()
    repo.git("remote", "add", "origin", url)
    repo.push()
    hosted.comet("hooks", "install")
    edit_skill(repo, "first")
    result = refused(repo, "--no-verify", "origin", "HEAD")
    assert listed(result) == {"skills/greet": "missing"}
    repo.follow(result)
    repo.push("--no-verify", "origin", "HEAD")
    assert hosted.git("rev-parse", "main") == repo.head
    assert "only grows" in refused(repo, "--no-verify", "origin", f":{LEDGER}").text


def test_gitea_keeps_receipts_and_takes_a_purge_while_clones_race(empty_repo, gitea, tmp_path):
    repo, (url, hosted) = empty_repo, gitea
    quick(repo, allow_purge=True)
    repo.commit()
    repo.git("remote", "add", "origin", url)
    repo.push()
    for each in (hosted, repo):
        each.comet("hooks", "install")
    leaked = leak(repo)
    repo.push()
    repo.comet("publish", "greet", "1.0.0")
    repo.push("--tags")
    repo.git("clone", "-q", url, tmp_path / "other")
    other = Repo(tmp_path / "other")
    other.comet("hooks", "install")
    edit_skill(other, "second", "skills/other")
    evaluate(other, "other")
    with ThreadPoolExecutor() as pool:
        purging = pool.submit(repo.comet, "evidence", "purge", leaked, "--reason", "A token")
        other.push()
        purging.result()
    other.push("origin", ":refs/tags/skills/greet/v1.0.0")
    other.comet("evidence", "sync")
    assert not any(map(reaches_leak, (hosted, repo, other)))

    bad = edit_skill(other, "never evaluated")
    hosted.git("fetch", "-q", "--no-tags", other.path, "main:main")
    ship(other, "mended")
    repo.git("clone", "-q", url, tmp_path / "auditor")
    report = Repo(tmp_path / "auditor").comet("audit", "--json", code=1).json
    found = [(push["new"], push["findings"]) for push in report["pushes"] if push["findings"]]
    assert found == [(None, ["deleted"]), (bad, ["unseen"])]
    assert [(r["standing"], r["tag_state"]) for r in report["releases"]] == [("allowed", "missing")]
    assert len(report["purges"]) == 1
