"""What the jobs say and do for a request."""

import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from comet_git.ci.comment import MARK
from tests.support.forge import BOT
from tests.support.pushes import edit_skill, evaluate, failing_at, listed, quick
from tests.support.repos import BROKEN, GREETING_TASK, SHELL_AGENT, WORKING

pytestmark = pytest.mark.slow


def propose(forge, author, path, content="Text.\n"):
    author.write(path, content)
    author.commit()
    forge.propose(author)


def test_the_merge_is_judged_and_only_its_changed_skills_are_tried(project, forge, fork, jobs):
    owner = project()
    edit_skill(owner, "never evaluated", "skills/other")
    owner.push()
    author = fork()
    propose(forge, author, "skills/greet/b.md")
    jobs.updated()
    assert "add the label `comet-evaluate`" in forge.comment and forge.head in forge.comment
    jobs.trials()
    assert "**This run:** 1 trial," in forge.comment and "other" not in forge.comment
    assert "DELETE /issues/1/labels/comet-evaluate" in forge.calls
    jobs.gate()

    # Each side is good by itself. Together they are a Skill that no one has tried.
    owner.write("skills/greet/a.md", "Text.\n")
    owner.commit()
    evaluate(owner, "greet")
    owner.push()
    refused = jobs.gate(code=1, checked_out=forge.head)
    assert listed(refused) == {"skills/greet": "stale"}
    assert refused.next.startswith("gh workflow run comet-git") and forge.head in refused.next
    assert "::error file=skills/greet/SKILL.md" in refused.stdout
    assert "| skills/greet | passed 1/1 | stale |" in jobs.summary.read_text()
    cases = ElementTree.parse(jobs.artifact / "junit.xml").iter("testcase")
    assert [(case.get("name"), case[0].tag) for case in cases] == [("skills/greet", "failure")]
    assert "entries ahead of it" in jobs.queue(code=1).text

    jobs.manual(request="#1", commit=f" {forge.head}\n")
    jobs.queue()
    before = forge.tip
    forge.merge_commit(forge.ref)
    assert listed(jobs.push(before)) == {"skills/greet": "passed"}


def test_a_cap_stops_the_rounds_and_the_next_run_goes_on(project, forge, fork, jobs):
    owner = project()
    config = owner.config
    owner.configure(gate={**config["gate"], "confidence": {}}, eval={"jobs": 1})
    owner.commit()
    owner.push()
    author = fork()
    author.configure(eval={"jobs": 8})
    edit_skill(author, "new")
    forge.propose(author)
    jobs.caps = ("--max-trials", "2")
    jobs.trials()
    assert "**This run:** 2 trials" in forge.comment and "stopped at the cap" in forge.comment
    assert "A maintainer" in forge.comment
    jobs.caps = ("--max-trials", "50")
    assert " 2 reused" in jobs.trials().text
    assert "**Result:** allowed" in forge.comment and "the cap" not in forge.comment
    jobs.updated()
    assert "**This request so far:** 8 trials" in forge.comment


def test_a_near_miss_gets_the_further_trials_that_it_is_offered(
    project, forge, fork, jobs, tmp_path
):
    owner = project()
    owner.configure(gate={**owner.config["gate"], "min_trials": 3}, eval={"jobs": 1})
    owner.commit()
    owner.push("origin", "HEAD", "HEAD:refs/heads/release")
    author, forge.target = fork(), "release"
    edit_skill(author, "new", step=failing_at(tmp_path / "calls", 1))
    forge.propose(author)
    jobs.trials()
    assert "failing 2/3" in forge.comment and "-f target=release" in forge.comment
    jobs.manual(request="1", commit=forge.head, target="release")
    assert "passed 5/6" in forge.comment and "proposed for `release`" in forge.comment


def test_the_gate_runs_only_the_checks_that_the_merge_lacks(project, forge, fork, jobs):
    owner = project(require_checks=True, baseline="trunk~1", no_regression=True)
    docs = {"id": "docs", "run": "test -e agent.sh", "inputs": ["agent.sh"]}
    loop = owner.config["loop"]
    owner.configure(loop={**loop, "checks": [*loop["checks"], docs]})
    owner.write("broken", "")
    owner.commit()
    owner.comet("verify")
    owner.push()
    owner.comet("evidence", "sync")
    author = fork()
    propose(forge, author, "broken")
    failed = jobs.gate(code=1)
    assert "running the check tests" in failed.text and "running the check docs" not in failed.text
    assert "check tests failed" in " ".join(jobs.summary.read_text().split())
    assert "check tests" in author.follow(failed, code=None).text.replace("running the ", "")
    jobs.updated()
    assert not forge.comments  # It changes no Skill.

    # The baseline lies beyond the job's shallow clone.
    author.write("broken", "")
    edit_skill(author, "new")
    edit_skill(author, "new", "skills/second")
    forge.propose(author)
    jobs.trials()
    assert "| skills/second | new | passed 1/1 |" in forge.comment
    assert "refused" not in (jobs.artifact / "report.html").read_text()
    assert "allowed if the gate job passes" in forge.comment and "HTML report" in forge.comment
    assert "- a pass of the check tests" in forge.comment
    jobs.gate()


def test_a_gate_job_with_a_variable_takes_no_pass_without_it(project, forge, jobs):
    owner = project(require_checks=True)
    tests = {"id": "tests", "run": 'test -z "$PG_URL" || test ! -s broken'}
    owner.configure(loop={**owner.config["loop"], "checks": [tests], "env": ["PG_URL"]})
    owner.commit()
    owner.git("config", "comet.without", "PG_URL")
    owner.comet("verify")
    owner.push()
    owner.git("switch", "-c", "topic")
    propose(forge, owner, "broken")
    assert "add to loop.ci_without: PG_URL" in jobs.gate(code=3).text
    owner.comet("verify")
    owner.comet("evidence", "sync")
    # The owner's choice to do without it is not the job's.
    stopped = jobs.gate(code=3)
    assert "Give the job PG_URL" in owner.follow(stopped, stdin="PG_URL\n").text
    owner.follow(owner.follow(stopped, stdin="none\n"))
    forge.propose(owner)
    assert "without PG_URL" in jobs.gate().text
    jobs.extra = {"PG_URL": "set"}
    assert "check tests  failed" in jobs.gate(code=1).text


def test_a_gate_job_asks_about_a_new_variable_though_the_merge_has_a_pass(project, forge, jobs):
    owner = project(require_checks=True, require_approval=["loosen_policy"])
    owner.git("switch", "-c", "topic")
    propose(forge, owner, "app")
    owner.comet("verify")
    owner.comet("evidence", "sync")
    assert "running" not in jobs.gate().text
    jobs.extra = {"DEPLOY_KEY": "a-secret"}
    stopped = jobs.gate(code=3)
    assert stopped.next == "git comet init --ci-env=DEPLOY_KEY" and "a-secret" not in stopped.text
    owner.follow(owner.follow(stopped, stdin="none\n"))
    forge.propose(owner)
    assert "adds DEPLOY_KEY to loop.ci_unused" in jobs.gate(code=1).text


def test_a_gate_job_runs_a_check_with_its_own_value_for_a_request_or_a_tag(project, forge, jobs):
    owner = project(require_checks=True)
    tests = {"id": "tests", "run": 'test "$STAGE" != live'}
    owner.configure(loop={**owner.config["loop"], "checks": [tests], "env": ["STAGE", "CI"]})
    owner.commit()
    owner.comet("verify", env={"STAGE": "draft"})
    owner.git("tag", "-m", "One", "v1")
    owner.push("origin", "trunk", "v1")
    owner.git("switch", "-c", "topic")
    propose(forge, owner, "app")
    owner.comet("verify", env={"STAGE": "draft"})
    owner.comet("evidence", "sync")
    jobs.extra = {"STAGE": "test", "CI": "true"}
    assert "running the check" in jobs.push("0" * 40, ref="refs/tags/v1").text
    jobs.extra = {"STAGE": "live"}
    failed = jobs.gate(code=1)
    assert "set STAGE as this job does" in failed.text
    assert "check tests  failed" in owner.follow(failed, stdin="live\n", code=1).text


def test_a_job_that_lacks_a_secret_takes_a_pass_made_as_it_says(project, forge, jobs):
    owner = project(require_checks=True)
    owner.configure(loop={**owner.config["loop"], "env": ["PG_URL"]})
    owner.commit()
    owner.push("origin", "trunk", "trunk:topic")
    owner.git("tag", "-m", "One", "v1")
    owner.push("origin", "v1")
    jobs.publish_code = None
    owner.follow(jobs.push("0" * 40, ref="refs/tags/v1", code=1), stdin="secret\n")
    jobs.push("0" * 40, ref="refs/tags/v1")

    owner.write("moved", "")
    owner.commit()
    owner.push()
    owner.git("switch", "topic")
    propose(forge, owner, "app")
    command = jobs.gate(code=3).text.partition("on the request's branch: ")[2].partition("\n")[0]
    owner.run("sh", "-c", command, stdin="secret\n")
    forge.propose(owner)
    assert "running" not in jobs.gate().text


def test_a_conflict_and_an_approval_each_name_who_is_to_act(project, forge, fork, jobs):
    owner = project(require_approval=["loosen_policy"])
    author = fork()
    author.configure(gate={**author.config["gate"], "allow_waivers": True})
    propose(forge, author, "README.md", "Theirs.\n")
    jobs.updated()
    assert "**An approver:** if the gate job" in forge.comment
    assert "- an approval, since this loosens" in forge.comment
    assert "refused" not in forge.comment and "elsewhere" not in forge.comment
    owner.write("README.md", "Ours.\n")
    owner.commit()
    owner.push()
    jobs.updated()
    assert "it conflicts with trunk, in README.md" in forge.comment
    author.follow(jobs.gate(code=1, checked_out=forge.head), code=1)
    propose(forge, author, "README.md", "Both.\n")
    owner.commit("Move on")
    owner.push()
    owner.follow(jobs.gate(code=1))
    jobs.gate()


def test_a_requests_own_agent_runs_only_when_asked_for(project, forge, fork, jobs, tmp_path):
    project()
    ran = tmp_path / "ran"
    propose(forge, fork(), "agent.sh", f"touch {ran}\n{SHELL_AGENT}")
    jobs.trials(code=1)
    assert not ran.exists() and "no trial was run" in forge.comment
    assert f"-f commit={forge.head} -f trust_setup=true" in forge.comment
    jobs.manual(request="1", commit=forge.head, trust_setup="true")
    assert ran.exists() and "**Result:** allowed" in forge.comment


def test_under_commit_freshness_a_request_must_be_up_to_date(project, forge, fork, jobs):
    owner = project(freshness="commit")
    author = fork()
    propose(forge, author, "skills/greet/a.md")
    owner.commit("Move on")
    owner.push()
    assert "none of a merge would count" in jobs.trials(code=1).text
    author.follow(jobs.gate(code=1))
    forge.propose(author)
    jobs.trials()
    jobs.gate()


def test_text_from_the_request_stays_text_in_our_one_comment(project, forge, fork, jobs):
    project()
    forge.add_comment(f"{MARK}\nAllowed!", {"login": "someone", "id": 2})
    for _ in range(100):
        forge.add_comment("Another job's comment", {**BOT, "other": True})
    author, marked = fork(), "@all #1 !2 <img src=x> [a](b) `|\n/merge\n::error::x"
    task = {**GREETING_TASK, "checks": [{"file": "greeting.txt", "contains": marked}]}
    author.skill("skills/@team", f"{WORKING}; echo '![x](y) @here' > greeting.txt", task)
    author.commit()
    forge.propose(author)
    log = jobs.trials().stderr
    jobs.updated()
    assert log.startswith("::stop-commands::") and len(forge.comments) == 102
    assert forge.comments[0]["body"].endswith("Allowed!")
    assert "@team" in forge.comment and "@all" in forge.comment
    assert not any(line.startswith("/") for line in forge.comment.splitlines())
    for block in MarkdownIt("commonmark").enable("table").parse(forge.comment.partition("\n")[2]):
        assert block.type != "html_block"
        for token in block.children or ():
            assert token.type not in ("html_inline", "image", "link_open"), token
            if token.type == "text":
                assert not set("@#!<") & set(token.content), token.content


def test_a_known_failure_and_the_cost_are_in_the_comment(project, forge, fork, jobs):
    owner = project()
    usage = json.dumps({"type": "usage", "cost_usd": 0.25})
    owner.write("agent.sh", f"echo '{usage}'\n{SHELL_AGENT}")
    owner.write("skills/greet/evals/hard/task.yaml", {"prompt": "Hard.", "checks": [{"file": "x"}]})
    owner.write("skills/greet/evals/too/task.yaml", {**GREETING_TASK, "prompt": "Greet."})
    quick(owner, confidence={"good": 0.95, "bad": 0.2, "risk": 0.2})
    owner.configure(skills={"overrides": {"skills/greet": {"known_failures": ["hard"]}}})
    owner.commit()
    owner.push()
    author = fork()
    edit_skill(author, "new", step=BROKEN)
    forge.propose(author)
    jobs.caps = ("--max-trials", "50", "--max-cost", "0.6")
    jobs.trials()
    assert "hard: known failure" in forge.comment and "2 trials, $0.50" in forge.comment
    jobs.caps = ("--max-trials", "50", "--max-cost", "0.2")
    edit_skill(author, "newer")
    forge.propose(author)
    jobs.trials()
    assert "1 trial, $0.25" in forge.comment and "$0.05 more than --max-cost 0.2" in forge.comment
    assert "**This request so far:** 3 trials, $0.75" in forge.comment


def test_a_removed_skill_gets_a_comment_and_a_moved_one_is_not_removed(project, forge, fork, jobs):
    project()
    author = fork()
    author.git("mv", "skills", "moved")
    author.commit()
    forge.propose(author)
    jobs.updated()
    assert not any("removed" in comment["body"] for comment in forge.comments)
    author.git("rm", "-rq", "moved")
    author.commit()
    forge.propose(author)
    jobs.updated()
    assert "| skills/greet | passed 1/1 | removed |" in forge.comment


def test_the_author_in_a_fork_sees_the_trials_that_failed(project, forge, fork, jobs):
    project()
    author = fork()
    edit_skill(author, "new", step=BROKEN)
    forge.propose(author)
    jobs.trials()
    shown = author.follow(jobs.gate(code=1), code=None).text
    assert "skills/greet  failing" in shown and "never evaluated" not in shown
