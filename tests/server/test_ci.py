"""The templates' own scripts, run in clones like those that the services make."""

from xml.etree import ElementTree

import pytest
import yaml

from tests.support.programs import CHECKOUT, program
from tests.support.pushes import edit_skill
from tests.support.repos import SHELL_AGENT, Repo

GITHUB = yaml.safe_load((CHECKOUT / "hooks/github-actions.yml").read_text())["jobs"]
GITLAB = yaml.safe_load((CHECKOUT / "hooks/gitlab-ci.yml").read_text())
PULL = "refs/pull/1"


@pytest.mark.needs("actionlint")
def test_init_writes_templates_that_actionlint_takes(repo):
    repo.comet("init", "--ci", "github", "--ci", "gitlab")
    assert repo.run(program("actionlint"), ".github/workflows/comet-git.yml").text == ""
    assert yaml.safe_load((repo.path / ".gitlab-ci.yml").read_text()) == GITLAB


@pytest.fixture
def proposed(governed, ci):
    """Main has a Skill without evidence, and has moved on since a fork added another."""
    repo = governed(require_signatures=True, signers=[ci.signer()])
    edit_skill(repo, "old", "skills/old")
    repo.git("switch", "-q", "-c", "fork")
    edit_skill(repo, "new", "skills/a,b")
    repo.git("switch", "-q", "main")
    repo.commit("Move on")
    repo.git("switch", "-q", "-c", "merged")
    repo.git("merge", "-q", "--no-edit", "fork")
    repo.push("--no-verify", "origin", "main", f"fork:{PULL}/head", f"merged:{PULL}/merge")
    return repo


def checkout(repo, folder, ref, *options):
    runner = Repo.create(folder)
    runner.git("remote", "add", "origin", repo.remote.path.as_uri())
    runner.git("fetch", "-q", *options, "origin", ref)
    runner.git("checkout", "-q", "--detach", "FETCH_HEAD")
    return runner


def step(runner, script, code=0, **env):
    return runner.run("bash", "-e", "-c", script, code=code, env=env)


def test_github_refuses_then_evaluates_signs_and_allows(proposed, ci, tmp_path):
    judge, evaluate = GITHUB["gate"]["steps"][-1]["run"], GITHUB["evaluate"]["steps"][-1]["run"]
    summary = tmp_path / "summary.md"
    env = {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_STEP_SUMMARY": str(summary)}
    runner = checkout(proposed, tmp_path / "gate", f"{PULL}/merge", "--depth=2")
    refused = step(runner, judge, 1, **env)
    assert refused.stdout.startswith(
        "::error file=skills/a%2Cb/SKILL.md,title=skills/a%2Cb is missing::"
    )
    assert "| missing | never evaluated |" in summary.read_text()
    assert "skills/old" not in refused.text

    maintainer = checkout(proposed, tmp_path / "evaluate", "main")
    secrets = {"COMET_SIGNING_KEY": ci.path.read_text(), "RUNNER_TEMP": str(tmp_path)}
    step(maintainer, evaluate, REF=f"{PULL}/head", **secrets)
    step(runner, judge, **env)

    before = proposed.git("rev-parse", "main")
    proposed.push("--no-verify", "origin", "merged:main")
    runner = checkout(proposed, tmp_path / "push", "main", "--depth=2")
    env |= {"GITHUB_EVENT_NAME": "push", "GITHUB_SHA": runner.head, "BEFORE": before}
    assert "1/1 trials" in step(runner, judge, **env).text


def test_gitlab_refuses_then_evaluates_signs_and_allows(proposed, ci, tmp_path):
    runner = checkout(proposed, tmp_path / "gate", f"{PULL}/head", "--depth=1")
    env = {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main", "CI_COMMIT_SHA": runner.head}
    step(runner, GITLAB["comet-gate"]["script"][0], 1, **env)
    cases = ElementTree.parse(runner.path / "comet-gate.xml").iter("testcase")
    assert [(case.get("name"), case[0].tag) for case in cases] == [("skills/a,b", "failure")]
    maintainer = checkout(proposed, tmp_path / "evaluate", "main")
    secrets = {"COMET_SIGNING_KEY": str(ci.path), "COMET_PUSH_URL": proposed.remote.path.as_uri()}
    step(maintainer, GITLAB["comet-evaluate"]["script"][0], COMET_REF=f"{PULL}/head", **secrets)
    step(runner, GITLAB["comet-gate"]["script"][0], **env)


def test_no_next_line_runs_a_forks_own_agent(governed):
    repo = governed()
    repo.git("switch", "-q", "-c", "fork")
    repo.write("agent.sh", f"{SHELL_AGENT}\n# Edited")
    repo.skill()
    repo.env["GIT_AUTHOR_EMAIL"] = "fork@example.com"
    repo.commit()
    repo.env.clear()
    repo.git("switch", "-q", "main")
    for refusal in (repo.comet("gate", "fork", code=1), repo.push("origin", "fork", code=1)):
        assert "+# Edited" in repo.follow(refusal).text
    repo.run("sh", "-c", refusal.text.partition("its diff, run: ")[2].splitlines()[0])
    repo.push("origin", "fork")
