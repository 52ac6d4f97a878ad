"""What a Builder agent makes reaches the branch, however its turn ends."""

import os
from signal import SIGHUP, SIGINT, SIGKILL, SIGTERM

import pytest

from tests.support.loops import commit_text, counters, place
from tests.support.processes import start_comet, wait_for
from tests.support.pushes import script

pytestmark = pytest.mark.slow

BOTH = "put('A1', 'ok'); put('A2', 'ok')\n"
HALF_DONE = """
if not os.path.exists('src/A1.txt'):
    put('A1', 'ok'); sh('git add src; git commit -m "feat: first"')
    put('A2', 'half'); emit('command', command='think hard'); (signals / 'working').touch()
    %s
put('A2', open('src/A2.txt').read().replace('half', 'ok'))
"""


def subjects(repo, since="main"):
    return repo.git("log", "--reverse", "--format=%s", f"{since}..").splitlines()


def own_subjects(repo):
    return [subject for subject in subjects(repo) if not subject.startswith("Change ")]


def test_a_change_that_passes_at_once_keeps_the_builders_commits_and_adds_three(loop, remote):
    repo = loop.repo
    loop.with_builder(
        "put('A1', 'ok'); sh('git add -A; git commit -m \"feat: parser\" -m \"Because.\"')\n"
        "put('A2', 'ok'); open('.comet-git/config.yaml', 'a').write('# lax')\n"
        "sh('git add -A; git commit -m \"test: parser ghp_' + 'a1' * 18 + '\"'); put('more', '')"
    )
    assert "left out: '.comet-git/config.yaml'" in repo.comet("change", "run").stderr
    loop.change("archive")
    assert subjects(repo) == [
        "Change login: brief confirmed",
        "feat: parser",
        "test: parser [redacted]",
        "Build login",
        "Change login: verification started",
        "Change login: archived",
    ]
    assert repo.git("log", "-1", "--format=%b", "@~4") == "Because.\n\nBuilt-by: command"
    assert len(set(repo.git("log", "--format=%an %ae%n%cn %ce").splitlines())) == 1
    assert repo.git("diff", "main", "--", ".comet-git/config.yaml") == ""
    assert loop.records[0]["commit"] == repo.git("rev-parse", "@~")
    assert repo.git("status", "--short") + repo.git("for-each-ref", "refs/comet/builder") == ""
    repo.push("origin", "HEAD:main")


@pytest.mark.parametrize("share", ["push", "push by URL", "tag", "detached work tree"])
def test_a_commit_that_is_shared_is_never_replaced(loop, remote, tmp_path, share):
    repo = loop.repo
    loop.submitted()
    submitted, url = repo.head, repo.git("remote", "get-url", "origin")
    repo.git(
        *{
            "push": ("push", "--no-verify", "origin", "login"),
            "push by URL": ("push", f"file://{url}", "login"),
            "tag": ("tag", "here"),
            "detached work tree": ("worktree", "add", "--detach", tmp_path / "other"),
        }[share]
    )
    loop.verify()
    assert repo.git("rev-parse", "@~2") == submitted


@pytest.mark.parametrize(
    ("git", "kept"),
    [
        ("git add -A; git commit -m one; git commit --amend -m two", ["two"]),
        ("git add -A; git commit --amend --no-edit", ["Build login"]),
        ("git switch -c mine; git add -A; git commit -m one; git pack-refs --all", ["one"]),
        ("git switch -c b; git add -A; git commit -m b; git switch -; git merge --no-ff b", ["b"]),
        ("echo > x; git add x; git commit -m one; rm x", ["one", "Build login"]),
        ("git add -A; git commit -m one; git reset HEAD~2", ["Build login"]),
        ("git add -A; git commit -m one; rm -rf .git", ["Build login"]),
        ("git add -A; git commit -m one; rm -rf .git/objects/??", ["Build login"]),
    ],
)
def test_whatever_it_does_with_git_its_files_are_the_result(loop, git, kept):
    loop.with_builder(f"{BOTH}sh({git!r})")
    assert place(loop.change("run")) == ("archive", "active")
    assert own_subjects(loop.repo) == kept
    assert list(loop.records[0]["paths"]) == ["src/A1.txt", "src/A2.txt"]


def test_a_branch_that_it_left_is_kept_aside(loop):
    idea = "git switch -c idea; echo a > idea; git add idea; git commit -m Idea; git switch -"
    loop.with_builder(f"sh({idea!r}); {BOTH}")
    assert "refs/heads/idea is no part of its result" in loop.repo.comet("change", "run").stderr
    (ref,) = loop.repo.git("for-each-ref", "--format=%(refname)", "refs/comet/builder").split()
    assert (loop.repo.git("show", f"{ref}:idea"), own_subjects(loop.repo)) == ("a", ["Build login"])


@pytest.mark.parametrize("number", [SIGINT, SIGTERM, SIGHUP, SIGKILL])
def test_a_signal_in_mid_turn_loses_nothing(loop, number):
    repo = loop.repo
    loop.with_builder(HALF_DONE % "time.sleep(600)", checks=[{"id": "t", "run": "true"}])
    process = start_comet(repo, "change", "run")
    wait_for((loop.signals / "working").exists, "the Builder")
    assert next(line for line in process.stderr if "|" in line).endswith("| think hard\n")
    os.killpg(process.pid, number)
    said = process.communicate()[0]
    if number == SIGKILL:
        # This would reset the checkout, if it were not held.
        repo.comet("verify", "--worktree")
        assert "was killed, in " in repo.comet("change", "next").text
    else:
        assert (process.returncode, said.splitlines()[-1]) == (
            130,
            "next: git comet change run login",
        )
        assert repo.git("show", "HEAD:src/A2.txt") == "half"
    assert "think hard" in repo.comet("change", "show").text
    answer = loop.change("run")
    assert (place(answer), counters(answer)) == (("archive", "active"), (0, 0, 0))
    assert own_subjects(repo) == ["feat: first", "Build login", "Build login"]
    assert answer["spent"]["builder"]["turns"] == 2


@pytest.mark.parametrize("end", ["os.kill(os.getpid(), 9)", "time.sleep(600)"])
def test_a_crash_or_a_time_out_loses_nothing(loop, end):
    loop.with_builder(HALF_DONE % end, builder_timeout=5 if "sleep" in end else 600)
    assert place(loop.change("run")) == ("archive", "active")
    assert own_subjects(loop.repo) == ["feat: first", "Build login", "Build login"]
    assert "gave no reply" in loop.builds[1]["last_error"]


NO_DEBUG = "if git diff --cached | grep -q ^+DEBUG; then echo Remove DEBUG; exit 1; fi"


def test_no_commit_holds_what_the_users_hook_refuses(loop):
    repo = loop.repo
    loop.with_builder(
        "if request['last_error']: put('x', open('src/x.txt').read().replace('DEBUG', 'fine'))\n"
        "else:\n"
        "    put('A1', 'ok'); sh('git add -A; git commit -m one')\n"
        "    put('A2', 'ok'); put('x', 'DEBUG'); sh('git add -A; git commit -m two')"
    )
    script(repo, ".git/hooks/pre-commit", NO_DEBUG)
    assert place(loop.change("run")) == ("archive", "active")
    assert "Remove DEBUG" in loop.builds[1]["last_error"]
    assert own_subjects(repo) == ["one", "two"]
    assert (repo.git("log", "-GDEBUG", "main..", "--", "src"), repo.git("show", "@:src/x.txt")) == (
        "",
        "fine",
    )


def test_a_hook_that_always_refuses_ends_in_a_pause_with_a_way_out(loop):
    loop.with_builder(BOTH)
    script(loop.repo, ".git/hooks/pre-commit", "exit 1")
    paused = loop.repo.comet("change", "run", code=4)
    assert "change run login --no-verify" in paused.text
    assert own_subjects(loop.repo) == []
    loop.repo.follow(paused)
    assert place(loop.change("run", "--no-verify")) == ("archive", "active")


def test_a_hook_in_the_work_tree_formats_and_is_confined(loop):
    repo, outside = loop.repo, loop.repo.path / "escaped"
    script(repo, ".hooks/pre-commit", '. "$(dirname "$0")/format"')
    mend = "if grep -q OK src/A2.txt; then echo ok > src/A2.txt; exit 1; fi"
    repo.write(".hooks/format", f"touch {outside} 2> /dev/null; {mend}")
    loop.with_builder("put('A1', 'ok'); put('A2', 'OK')")
    repo.git("config", "core.hooksPath", ".hooks")
    assert place(loop.change("run")) == ("archive", "active")
    assert (len(loop.builds), outside.exists()) == (1, False)


def test_a_hook_that_cannot_run_costs_no_further_turn(loop):
    loop.with_builder(BOTH)
    script(loop.repo, ".git/hooks/pre-commit", "no-such-linter")
    paused = loop.repo.comet("change", "run", code=4)
    assert (len(loop.builds), paused.next) == (1, "git comet change run login --no-verify")
    loop.repo.follow(paused)


@pytest.mark.docker
def test_a_builder_in_a_container_keeps_its_commits_past_the_hook(loop, docker_engine):
    repo = loop.repo
    loop.with_builder("put('A1', 'ok'); sh('git add -A; git commit -m one'); put('A2', 'ok')")
    builder, verifier = (
        {"kind": "command", "command": ["python3", f"{name}.py"]}
        for name in ("builder", "verifier")
    )
    loop.configure(sandbox=docker_engine.sandbox, builder=builder, verifier=verifier)
    for file in (repo.path / "builder.py", repo.path / "verifier.py"):
        file.write_text(file.read_text().replace('os.environ["SIGNALS"]', '"/tmp"'))
    repo.commit("Use no signals")
    script(repo, ".git/hooks/pre-commit", 'test "$PWD" = /workspace')
    assert place(loop.change("run")) == ("archive", "active")
    assert own_subjects(repo)[-2:] == ["one", "Build login"]


def test_ignored_files_wait_for_the_next_turn_and_reach_no_commit(loop):
    loop.with_builder(
        "if not os.path.exists('build/plan'):\n"
        "    sh('mkdir -p build/a src/build; echo ok >build/plan; chmod +x build/plan')\n"
        "    sh('ln -s ../plan build/a/b; touch src/A1.txt src/build/small')\n"
        "    sh('truncate -s 101M src/build/huge'); sys.exit(1)\n"
        "sh('test -x build/plan; test -L build/a/b; test -e src/build/small')\n"
        "put('A1', open('build/a/b').read()); put('A2', 'ok')"
    )
    said = loop.repo.comet("change", "run").text
    assert len(loop.builds) == 2 and "past 100 MB in all: 'src/build/huge'" in said
    archive = said.partition("kept in ")[2].splitlines()[0]
    assert loop.repo.run("tar", "-xOf", archive, "build/plan").stdout == "ok\n"
    assert "build/" not in loop.repo.git("log", "--all", "--name-only", "--format=")


def test_a_kept_file_that_is_no_longer_ignored_is_not_committed_and_not_lost(loop):
    loop.with_builder(
        "if not request['answers']:\n"
        "    sh('mkdir build; echo secret >build/key'); handoff['question'] = 'Go on?'\n" + BOTH
    )
    loop.change("run", code=4)
    commit_text(loop.repo, ".gitignore", "")
    loop.change("resume", "--answer", "Yes")
    said = loop.repo.comet("change", "run").text
    archive = said.partition("back; kept in ")[2].splitlines()[0]
    assert loop.repo.run("tar", "-xOf", archive, "build/key").stdout == "secret\n"
    assert "build/" not in loop.repo.git("log", "--all", "--name-only", "--format=")
