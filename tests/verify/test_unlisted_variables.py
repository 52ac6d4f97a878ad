"""No pass counts in a shell until its user has said which of its variables the checks need."""

import json
import sys

import pytest

from tests.support.loops import commit_text, counters, place, runs_of, with_checks
from tests.support.pushes import listed, refused
from tests.support.repos import CONFIG

pytestmark = pytest.mark.slow

NAMED = 'test -z "$PG_URL"'
BROKEN = {"PG_URL": "broken-secret"}
ASK = "git comet init --env -"
TEST = """\
import os, unittest

def setting(name):
    return os.environ.get("shop_".upper() + name.upper(), "")

class Shop(unittest.TestCase):
    def test_it(self):
        if not (%s):
            %s
        self.fail()
"""
SKIP = 'self.skipTest("not set up")'


@pytest.fixture
def repo(empty_repo):
    repo = empty_repo
    repo.write("test.sh", "true")
    configure(repo)
    repo.remote = repo.add_remote()
    repo.comet("hooks", "install")
    repo.push()
    return repo


def configure(repo, run="sh test.sh", **loop):
    check = {"id": "db", "run": run}
    with_checks(repo, check, gate={"require_checks": True}, **loop, run_on_push=True)


def answer(repo, names, **options):
    return repo.comet("init", "--env", "-", stdin=f"{names}\n", **options)


@pytest.mark.parametrize(
    ("condition", "otherwise", "variables"),
    [
        ('os.getenv("PG_URL")', SKIP, BROKEN),
        ('setting("key")', SKIP, {"SHOP_KEY": "broken-secret"}),
        ('setting("stage") == "sta" + "ging"', SKIP, {"SHOP_STAGE": "staging"}),
        ('setting("id") and setting("key")', "return", {"SHOP_ID": "me", "SHOP_KEY": "x"}),
        ('os.getenv("CI") and os.getenv("TERM")', "return", {"CI": "true", "TERM": "xterm"}),
        ('os.getenv("LANG") == "de_DE.UTF-8"', SKIP, {"LANG": "de_DE.UTF-8"}),
    ],
    ids=["named", "built name", "one value", "reports no skip", "set by a login", "locale"],
)
def test_a_test_that_fails_by_hand_does_not_pass(repo, condition, otherwise, variables):
    repo.write("test_shop.py", TEST % (condition, otherwise))
    configure(repo, f"{sys.executable} -m unittest")
    repo.env |= {**variables, "DEPLOY_KEY": "other-secret"}
    stopped = repo.push(code=1)
    assert all(name in stopped.text for name in variables) and "-secret" not in stopped.text
    again = repo.comet("verify", "--json", code=3)
    assert again.json["error"]["code"] == "variable_needed" and "running" not in again.text
    listing = repo.follow(stopped, stdin=", ".join(variables) + "\n")
    assert "FAIL: test_it" in repo.follow(listing, code=1).text
    assert repo.config["loop"]["env"] == list(variables) and repo.git("status", "--short") == ""
    refused(repo)


def test_one_answer_covers_the_shell_costs_no_second_run_and_stays_in_this_clone(repo, tmp_path):
    repo.env |= {"EDITOR": "vi", "DEPLOY_KEY": "x"}
    commit_text(repo, "app", "")
    said = repo.follow(repo.follow(repo.comet("verify", code=3), stdin="none\n"))
    assert "reused" in said.text and repo.git("status", "--short") == ""
    assert "without" not in repo.push().text
    repo.git("grep", "DEPLOY_KEY", "refs/comet/evidence", code=1)
    assert "lacks an answer" in repo.comet("init", "--env", "-").text
    assert "EDITOR" not in repo.comet("verify", env={"NEW": "x"}, code=3).text
    other = repo.remote.clone(tmp_path / "other")
    other.comet("verify", env=repo.env, code=3)


@pytest.mark.parametrize("typed", ["", "\n", "PG_URl\n", "PG_URL=broken-secret\n", "none PG_URL\n"])
def test_nothing_is_decided_without_a_clear_answer(repo, typed):
    repo.env |= BROKEN
    said = repo.comet("init", "--env", "-", stdin=typed, code=2)
    assert said.next == ASK and "broken-secret" not in said.text
    repo.comet("verify", code=3)
    repo.comet("init", "--env", "-", stdin=f"{typed} PG_URL \r\n")
    assert repo.config["loop"]["env"] == ["PG_URL"]


@pytest.mark.parametrize(
    ("run", "script", "where"),
    [
        ("sh test.sh", NAMED, "test.sh"),
        ("sh test.sh", "# settings: pg_url", "test.sh"),
        (NAMED, "", "the command"),
        ("sh test.sh", 'db=PG; printenv ${db}_URL || echo "no ${db}_URL"', "the output"),
    ],
)
def test_it_is_asked_again_once_the_project_names_the_variable(repo, run, script, where):
    repo.env |= {**BROKEN, "LEVEL": "2", "TERM": "xterm"}
    answer(repo, "none")
    commit_text(repo, "README.md", "Set PG_URL.")
    commit_text(repo, "app", "TERM level")
    repo.push()
    repo.write("test.sh", script)
    configure(repo, run)
    stopped = repo.comet("verify", code=3)
    assert "not get 1 variable" in stopped.text and f"PG_URL, named in {where}" in stopped.text
    assert "without PG_URL" in repo.follow(repo.follow(stopped, stdin="none\n")).text
    commit_text(repo, "other.sh", NAMED)
    assert "without PG_URL" in repo.push().text


def test_a_pass_from_another_shell_is_stale_until_this_one_has_an_answer(repo):
    commit_text(repo, "test.sh", NAMED)
    repo.comet("verify")
    repo.comet("gate", env={"EDITOR": "vi"})
    repo.env |= BROKEN
    for said in (repo.comet("gate", code=1), repo.comet("status"), repo.push(code=1)):
        assert "whether it needs your PG_URL" in said.text and said.next == ASK
    repo.comet("verify", "--rev", "HEAD", code=3)
    answer(repo, "none")
    assert "running" not in repo.push().text


@pytest.mark.parametrize(
    ("is_needed", "branch"), [(False, "main"), (True, "main"), (True, "topic"), (True, "")]
)
def test_a_push_of_someone_elses_pass_asks_too(repo, is_needed, branch):
    repo.git("switch", "-c", "theirs")
    repo.write("test.sh", "p=PG; ! printenv ${p}_URL")
    repo.git("commit", "-am", "Edit", "--author", "Other <other@example.com>")
    repo.comet("verify")
    repo.git("switch", *(["-C", branch] if branch else ["--detach"]), "main")
    commit_text(repo, "mine", "")
    repo.env |= BROKEN
    stopped = repo.push("origin", "theirs:main", code=1)
    repo.follow(repo.follow(stopped, stdin="PG_URL\n" if is_needed else "none\n"))
    if not is_needed:
        repo.push("origin", "theirs:main")
        return
    waiting = repo.follow(repo.push("origin", "theirs:main", code=1), code=3)
    assert "[redacted]" in repo.follow(waiting, code=1).text
    assert ("mine" in repo.git("ls-tree", "origin/main")) == (branch == "main")
    assert repo.git("branch", "--show-current") == branch and (repo.path / "mine").exists()


def test_a_listing_drops_no_comment_that_the_default_branch_has_gained(repo):
    repo.git("branch", "topic")
    commit_text(repo, CONFIG, "# A note\n" + (repo.path / CONFIG).read_text())
    repo.push()
    repo.git("switch", "-c", "theirs")
    repo.git("commit", "--allow-empty", "-m", "Edit", "--author", "Other <other@example.com>")
    repo.git("switch", "topic")
    repo.env |= BROKEN
    repo.follow(answer(repo, "PG_URL"))
    merged = repo.follow(repo.comet("verify", "--rev", "theirs", code=3), code=3)
    repo.follow(merged)
    landed = repo.git("show", f"origin/main:{CONFIG}")
    assert "# A note" in landed and "PG_URL" in landed


def test_someone_elses_commit_gets_a_variable_that_it_lists_only_on_my_word(repo):
    repo.git("switch", "-c", "theirs")
    repo.write("test.sh", "p=PG; ! printenv ${p}_URL")
    configure(repo, env=["PG_URL"])
    repo.git("commit", "--amend", "--no-edit", "--author", "Other <other@example.com>")
    repo.git("switch", "main")
    repo.env |= BROKEN
    stopped = repo.comet("verify", "--rev", "theirs", code=3)
    assert "PG_URL, named in that commit's loop.env" in stopped.text
    repo.follow(repo.follow(stopped, stdin="PG_URL\n"))
    repo.comet("verify", "--rev", "theirs", code=1)


def test_an_empty_variable_is_asked_about(repo):
    assert "\n  FLAG\n" in repo.comet("verify", env={"FLAG": ""}, code=3).text


def test_a_shell_with_no_locale_is_not_asked_about_the_one_that_python_sets(repo):
    repo.run("env", "-u", "LANG", "git", "comet", "verify")


def test_init_leads_to_the_question_before_any_check_runs(empty_repo):
    empty_repo.write("Makefile", b"test:\n\ttrue\n")
    empty_repo.commit()
    empty_repo.env |= BROKEN
    answered = empty_repo.follow(empty_repo.comet("init", "--yes"), stdin="none\n")
    assert "passed" in empty_repo.follow(answered).text


@pytest.mark.parametrize("has_pass", [False, True])
def test_a_variable_that_only_the_hook_has_is_answered_in_a_terminal(repo, has_pass):
    commit_text(repo, "app", "")
    if has_pass:
        repo.comet("verify")
    stopped = repo.push(env={"EDITOR_PID": "1"}, code=1)
    assert "EDITOR_PID" in repo.follow(stopped, stdin="none\n").stderr
    repo.push(env={"EDITOR_PID": "2"})


@pytest.mark.parametrize("is_bare", [False, True])
def test_an_answer_is_taken_where_no_config_is_checked_out(repo, tmp_path, is_bare):
    commit_text(repo, "test.sh", NAMED)
    repo.push()
    clone = type(repo)(tmp_path / "clone")
    repo.git("clone", "-q", *["--bare"] * is_bare, repo.remote.path, clone.path)
    if not is_bare:
        clone.git("switch", "--orphan", "pages")
    clone.env |= BROKEN
    clone.follow(clone.comet("verify", "--rev", "main", code=3), stdin="none\n")
    assert "without PG_URL" in clone.comet("verify", "--rev", "main", "--fresh").text


def test_a_failure_of_another_check_comes_first_and_the_pass_still_waits(repo):
    with_checks(repo, {"id": "db", "run": NAMED}, "false", gate={"require_checks": True})
    repo.comet("verify", env=BROKEN, code=1)
    assert listed(refused(repo)) == {"check db": "missing", "check tests": "failing"}


def test_a_failure_names_what_it_did_not_get(repo):
    repo.env |= {**BROKEN, "EDITOR": "vi"}
    commit_text(repo, "test.sh", 'test -n "$PG_URL"')
    note = f"did not get your PG_URL (named in test.sh); if it must, run: {ASK}"
    assert note in repo.push(code=1).text
    blocked = repo.comet("hooks", "run", "stop", stdin='{"session_id": "a"}').json
    assert blocked["decision"] == "block" and ASK not in blocked["reason"]
    configure(repo, setup={"run": "sh test.sh"})
    assert f"the setup {note}" in repo.comet("verify", code=3).text


def test_a_check_that_starts_no_program_or_decides_nothing_needs_no_answer(repo):
    with_checks(repo, {"id": "a", "file": "test.sh"}, {"id": "b", "run": NAMED, "advisory": True})
    assert runs_of(repo, env=BROKEN)[0] == ("passed", False)


def test_on_the_work_tree_nothing_is_committed_and_the_stop_hook_tells_the_user(repo):
    head = repo.head
    repo.write("test.sh", NAMED)
    hook = repo.comet("hooks", "run", "stop", stdin='{"session_id": "a"}', env=BROKEN)
    said = json.loads(hook.stdout)
    assert "decision" not in said and f"next: {ASK}" in said["systemMessage"]
    answer(repo, "PG_URL")
    repo.comet("verify", "--worktree", env=BROKEN, code=1)
    assert repo.head == head


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_change_asks_before_it_starts_an_agent(loop, is_listed):
    checks, env = [{"id": "db", "run": ": $PG_URL"}], ["PG_URL"] * is_listed
    loop.with_builder("put('A1', 'ok'); put('A2', 'ok')", checks=checks, env=env)
    loop.repo.env |= {} if is_listed else BROKEN
    head, stopped = loop.repo.head, loop.repo.comet("change", "run", code=3)
    assert not loop.builds and loop.repo.head == head
    loop.repo.follow(stopped, stdin="none\n")
    assert len(loop.builds) == is_listed
    loop.repo.env |= BROKEN
    assert place(loop.change("run")) == ("archive", "active")


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_verification_pauses_for_a_variable_and_spends_no_budget(loop, is_listed):
    loop.configure(checks=[{"id": "db", "run": ": $PG_URL"}], env=["PG_URL"] * is_listed)
    loop.submitted()
    loop.repo.env |= {} if is_listed else BROKEN
    for _ in range(4):
        assert loop.verify(code=3)["needs_user"] and not loop.requests
    waiting = loop.change("next", code=4)
    assert waiting["needs_user"] and counters(waiting) == (0, 0, 0)
    loop.repo.git("grep", "PG_URL", "--", "*state.yaml", code=1)
    loop.repo.run("sh", "-c", waiting["next"], stdin="none")
    loop.repo.env |= {"PG_URL": "none"}
    assert place(loop.verify()) == ("archive", "active") and len(loop.requests) == 1


@pytest.mark.parametrize("name", ["GIT_SERVER_PASSWORD", "Z", "_DB", "HOME_DB", "PIP_INDEX_URL"])
def test_only_what_a_check_has_its_own_value_of_is_not_asked_about(repo, name):
    shell = dict.fromkeys([name, "GIT_EDITOR", "OLDPWD", "SHLVL", "GOCACHE"], "1")
    stopped = repo.comet("verify", env=shell, code=3)
    assert "not get 1 variable" in stopped.text and f"\n  {name}\n" in stopped.text
