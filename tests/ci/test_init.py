import re
import textwrap

import pytest
import yaml

from tests.support.programs import program


@pytest.mark.needs("actionlint")
def test_init_writes_templates_that_actionlint_takes(repo):
    repo.comet("init", "--ci", "github", "--ci", "gitlab")
    assert repo.run(program("actionlint"), ".github/workflows/comet-git.yml").text == ""
    assert "--max-cost 20" in (repo.path / ".gitlab/comet-git.yml").read_text()


def test_a_command_agent_gets_its_own_variables_and_no_other_agent(repo):
    repo.configure(agent={**repo.config["agent"], "env": ["MY_KEY"]})
    repo.comet("init", "--ci", "github", "--ci", "gitlab")
    github = (repo.path / ".github/workflows/comet-git.yml").read_text()
    gitlab = (repo.path / ".gitlab/comet-git.yml").read_text()
    assert not re.search("ANTHROPIC|claude|npm", github + gitlab) and "MY_KEY" in gitlab
    workflow = yaml.safe_load(github)
    assert workflow["jobs"]["evaluate"]["steps"][2]["env"] == {"MY_KEY": "${{ secrets.MY_KEY }}"}
    assert "trials-" in workflow["concurrency"]
    assert yaml.safe_load(gitlab)["comet-evaluate"]["resource_group"]

    # A CI file names what it sets, and not what it mentions.
    repo.configure(loop={"checks": [{"id": "tests", "run": "wc .git*.yml .github/*/*"}]})
    repo.write(".github/workflows/own.yml", "{run: echo $GITHUB_SHA, env: {DATABASE_URL: x}}")
    repo.commit()
    names = ("RUNNER_TEMP", "COMET_GIT_SOURCE", "GITHUB_SHA", "DATABASE_URL")
    job = {**dict.fromkeys(names, "x"), "GITHUB_ACTIONS": "true"}
    said = repo.comet("verify", env=job, code=3).text
    assert [name for name in names if f"{name}, named in" in said] == ["DATABASE_URL"]


@pytest.mark.needs("check-jsonschema")
def test_init_fits_the_templates_to_the_source_the_agent_and_the_pipeline(repo):
    own = "stages: [.pre, build, deploy]\nbuild: {stage: build, script: !reference [.a, script]}\n"
    repo.write(".gitlab-ci.yml", own)
    repo.env["COMET_GIT_SOURCE"] = "git+https://me:secret@example.com/comet-git@abc"
    said = repo.comet("init", "--agent", "copilot", "--ci", "github", "--ci", "gitlab").text
    github, gitlab = ".github/workflows/comet-git.yml", ".gitlab/comet-git.yml"
    for name, section in ((github, "env"), (gitlab, "variables")):
        text = (repo.path / name).read_text()
        source = yaml.safe_load(text)[section]["COMET_GIT_SOURCE"]
        assert source == "git+https://example.com/comet-git@abc" and "vars." not in text
        assert "@github/copilot@" in text and "COPILOT_GITHUB_TOKEN" in text
        assert "ANTHROPIC" not in text
        assert "--max-trials 200\n" in text  # This agent reports no cost.
    jobs = yaml.safe_load((repo.path / gitlab).read_text())
    assert jobs[".comet"]["stage"] == "build"

    rules = re.search(r"(?ms)^ *workflow:.*?when: always", said)[0]
    added = f"{textwrap.dedent(rules)}\ninclude: [{{local: {gitlab}}}]\n"
    repo.write(".gitlab-ci.yml", own + added)
    check = (program("check-jsonschema"), "--builtin-schema")
    repo.run(*check, "github-workflows", github)
    repo.run(*check, "gitlab-ci", "--data-transform", "gitlab-ci", gitlab, ".gitlab-ci.yml")
    assert "workflow:" not in repo.comet("init", "--ci", "gitlab").text


@pytest.mark.parametrize(
    ("default", "has_remote", "pattern"),
    [("develop", True, "develop"), ("trunk", False, "trunk"), ("c++", True, r"c\+\+")],
)
def test_the_workflow_names_the_default_branch(repo, default, has_remote, pattern):
    repo.git("branch", "-m", default)
    if has_remote:
        repo.add_remote().git("symbolic-ref", "HEAD", f"refs/heads/{default}")
        repo.push()
    repo.git("switch", "-q", "-c", "add-ci")
    repo.comet("init", "--ci", "github")
    workflow = yaml.load(
        (repo.path / ".github/workflows/comet-git.yml").read_text(), yaml.BaseLoader
    )
    assert workflow["on"]["push"]["branches"] == [pattern]
    writers = [name for name, job in workflow["jobs"].items() if "permissions" in job]
    assert workflow["permissions"] == {"contents": "read"} and writers == ["publish"]
