"""A pass depends on what the check read, whatever its `inputs` say."""

import sys

import pytest

from comet_git.verify import reads
from tests.support.loops import commit_text, runs_of, with_checks
from tests.support.pushes import listed, refused

pytestmark = pytest.mark.slow

REQUIRED = {"require_checks": True}
PASSED, FAILED, REUSED = [("passed", False)], [("failed", False)], [("passed", True)]


def gated(repo, run, **loop):
    with_checks(repo, {"id": "t", "run": run, "inputs": ["pkg"]}, gate=REQUIRED, **loop)
    repo.remote = repo.add_remote()
    repo.comet("hooks", "install")
    assert runs_of(repo) == PASSED
    repo.push()


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("grep -qx good data/x.txt", "data/x.txt"),
        ("test $(ls data | wc -l) = 1", "data/y.txt"),
        ("test ! -e data/off", "data/off"),
        ("name=conf; test ! -e $name.ini", "conf.ini"),
        ("! git grep -q bad -- 'd*'", "data/x.txt"),
    ],
)
def test_a_file_outside_the_inputs_outdates_a_pass_if_the_check_looked(empty_repo, script, path):
    repo = empty_repo
    repo.write("pkg/test.sh", script)
    repo.write("data/x.txt", "good")
    repo.write("other/a.c", "")
    gated(repo, "sh pkg/test.sh")
    if "git" not in script:
        repo.write("other/b.c", "")
        commit_text(repo, "other/a.c", "edited")
        repo.push()
        assert runs_of(repo) == REUSED
    commit_text(repo, path, "bad")
    assert listed(refused(repo)) == {"check t": "stale"}
    assert runs_of(repo, code=1) == FAILED


def test_a_source_counts_though_only_its_bytecode_or_a_tools_cache_was_read(empty_repo):
    repo = empty_repo
    repo.write(".gitignore", "__pycache__/\n")
    repo.write("lib/m.py", "x = 1")
    repo.write("data/x", "good")
    repo.write("pkg/n", "1")
    cached = 'd=data; test -e "$GOCACHE" || { grep good $d/?; touch "$GOCACHE"; }'
    gated(repo, f"{cached}; {sys.executable} -c 'import lib.m; assert lib.m.x == 1'")
    commit_text(repo, "pkg/n", "2")
    assert runs_of(repo) == PASSED
    for path in ("lib/m.py", "data/x"):
        commit_text(repo, path, "x = 22")
        assert listed(refused(repo)) == {"check t": "stale"}
        repo.git("reset", "-q", "--hard", "HEAD^")
    repo.push()


def test_a_check_on_the_history_holds_for_its_own_commit(empty_repo):
    repo = empty_repo
    repo.write("pkg/a", "")
    gated(repo, "git log -1 --format=%s | grep -v WIP")
    repo.commit("WIP")
    assert listed(refused(repo)) == {"check t": "stale"}
    assert runs_of(repo, "--rev", "HEAD", code=1) == FAILED
    repo.git("commit", "-q", "--amend", "--allow-empty", "-m", "Done")
    assert "flaky" not in repo.comet("verify").text
    repo.push()
    repo.commit("As a host's squash would make it")
    repo.push("--no-verify", "origin", "main")
    repo.comet("audit")


@pytest.mark.parametrize(("item", "code"), [("ok", 0), ("blocked", 4)])
def test_such_a_pass_outlasts_a_changes_own_commits(loop, remote, item, code):
    repo = loop.repo
    repo.configure(gate=REQUIRED)
    loop.configure(checks=[{"id": "t", "run": "git log -1"}])
    repo.comet("verify")
    repo.push()
    loop.open()
    loop.round(code, A1=item)
    repo.push()
    if item == "ok":
        loop.change("archive")
        repo.push("origin", "HEAD:main")


def test_the_history_counts_as_read_on_a_disk_without_access_times(tmp_path, monkeypatch):
    (tmp_path / reads.HISTORY[0]).parent.mkdir(parents=True)
    for path in reads.HISTORY:
        (tmp_path / path).write_text("a commit")
    reads.watch(tmp_path, reads.HISTORY)
    assert not reads.read_history(tmp_path)
    monkeypatch.setattr(reads, "were_read", lambda root, paths: [])
    assert reads.read_history(tmp_path)


def test_a_new_source_file_in_a_package_does_not_repeat_the_install(empty_repo):
    repo = empty_repo
    for package in ("pkg", "packages/b"):
        repo.write(f"{package}/package.json", "{}")
        repo.write(f"{package}/src/a.js", "")
    repo.write("lock", "")
    install = "find pkg packages -name package.json | xargs cat"
    gated(repo, "cat pkg/src/a.js", setup={"run": install, "inputs": ["lock"]})
    repo.write("packages/b/b.js", "")
    commit_text(repo, "packages/b/src/new/c.js", "")
    assert runs_of(repo) == REUSED
    assert "the setup" not in repo.comet("verify", "--rev", commit_text(repo, "pkg/d.js", "")).text
    for path in ("packages/b/inner/package.json", "packages/c/package.json"):
        commit_text(repo, path, "{}")
        assert "running the setup again" in repo.comet("verify").text


@pytest.mark.docker
def test_reads_in_a_container_count_too(empty_repo, docker_engine):
    repo = empty_repo
    repo.write("pkg/test.sh", "grep -qx good data/x.txt")
    repo.write("data/x.txt", "good")
    repo.write("other/a.c", "")
    gated(repo, "sh pkg/test.sh", sandbox=docker_engine.sandbox)
    commit_text(repo, "other/a.c", "edited")
    repo.push()
    commit_text(repo, "data/x.txt", "bad")
    assert listed(refused(repo)) == {"check t": "stale"}
