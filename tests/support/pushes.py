"""Small steps for tests that push."""

import os
import re

from tests.support.programs import program
from tests.support.repos import WORKING

LEDGER = "refs/comet/evidence"
ONE_TRIAL = {"min_trials": 1}


def quick(repo, **gate):
    repo.configure(eval={"trials": 1}, gate={**ONE_TRIAL, **gate})


def edit_skill(repo, mark, path="skills/greet", step=WORKING):
    """Commits a new version of a Skill, which has no evidence yet."""
    repo.skill(path, f"{step} # {mark}")
    return repo.commit(f"Edit {path}")


def evaluate(repo, *arguments, **options):
    return repo.comet("eval", "--no-control", *arguments, **options)


def refs(repo):
    return dict(line.split()[::-1] for line in repo.git("show-ref", code=None).splitlines())


def records(repo, ref=LEDGER):
    return set(repo.git("ls-tree", "-r", "--name-only", ref).splitlines())


def listed(result):
    """Skill path to status, from what a hook printed."""
    statuses = "passed|legacy|waived|failing|untrusted|stale|incomplete|missing"
    return dict(re.findall(rf"^(?:remote: )?  (\S.*?)  +({statuses})  ", result.text, re.M))


def refused(repo, *arguments, **options):
    result = repo.push(*arguments, code=1, **options)
    assert "refused" in result.text, result.text
    return result


def through_the_gate(repo, *arguments, **options):
    """The push is refused, and goes through after the command that the refusal printed."""
    result = refused(repo, *arguments, **options)
    repo.follow(result, **options)
    repo.push(*arguments, **options)
    return result


def script(repo, path, body):
    file = repo.write(path, f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return file


def use_new_git(monkeypatch, folder):
    folder.mkdir()
    (folder / "git").symlink_to(program("new-git"))
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def ledger_without(repo, paths, ref=LEDGER):
    """A child of the ledger's tip that lacks these files."""
    index = {"GIT_INDEX_FILE": str(repo.path / "scratch-index")}
    repo.git("read-tree", ref, env=index)
    gone = "".join(f"0 {'0' * 40}\t{path}\n" for path in paths)
    repo.git("update-index", "--index-info", stdin=gone, env=index)
    tree = repo.git("write-tree", env=index)
    os.remove(index["GIT_INDEX_FILE"])
    return repo.git("commit-tree", "-p", ref, "-m", "Tidy", tree)
