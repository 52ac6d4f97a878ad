"""One Skill's unreadable evals hold up no other Skill."""

import pytest

from tests.support.repos import BROKEN, CONFIG, WORKING

UNREADABLE = "skills/odd/evals/evals.json"


@pytest.fixture
def repo(repo):
    repo.skill("skills/odd", task=None)
    repo.write(UNREADABLE, "{ not JSON")
    repo.commit()
    repo.add_remote()
    return repo


def test_it_is_adopted_and_pushed_until_it_is_edited(repo):
    adopted = repo.comet("init", "--adopt", "--yes")
    assert "Adopted 2 Skills" in adopted.text
    assert UNREADABLE in adopted.text
    repo.follow(adopted)
    repo.push()
    assert repo.statuses() == {"skills/greet": "legacy", "skills/odd": "legacy"}
    assert f"its tasks cannot be read: {UNREADABLE}" in repo.comet("status").text
    repo.skill("skills/odd", step=BROKEN, task=None)
    repo.commit()
    assert UNREADABLE in repo.push(code=1).text


def test_an_edit_of_the_config_or_of_another_skill_is_pushed(repo):
    repo.push()
    repo.comet("hooks", "install")
    repo.configure(eval={"jobs": 2})
    repo.skill(step=f"{WORKING}; true")
    repo.commit()
    refused = repo.push(code=1)
    assert "odd" not in refused.text
    repo.follow(refused)
    repo.push()
    repo.configure(skills={"overrides": {"skills/odd": {"contract": "Always use it."}}})
    repo.git("commit", "-qm", "Change what the agent meets", CONFIG)
    assert UNREADABLE in repo.push(code=1).text


def test_a_plugins_unreadable_case_stops_only_the_skill_that_it_names(repo, read):
    repo.write(UNREADABLE, "[]")
    repo.write(".claude-plugin/plugin.json", '{"name": "p"}')
    repo.write("evals/one/case.yaml", "graders: [{type: tool_used, tool: Skill, input_match: odd")
    assert list(read.tasks()) == ["hello"]
    assert "evals/one/case.yaml" in read.refusal("skills/odd").message


def test_the_others_are_evaluated_and_it_is_still_refused(repo):
    assert UNREADABLE in repo.comet("eval", code=2).text
    repo.comet("eval", "greet")
    statuses = repo.comet("status", "--json", code=2).json["skills"]
    assert [each["status"] for each in statuses] == ["passed", "missing"]
