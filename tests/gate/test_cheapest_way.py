"""What a refusal offers for small edits, and what an adoption does and does not excuse."""

import time

import pytest
from msgspec.structs import replace

from comet_git.git.tags import release_tag
from comet_git.model.skill import SkillKind
from comet_git.model.verdict import CommitVerdict, Status, Verdict
from comet_git.output.verdicts import gate_report
from tests.support.pushes import (
    allowed_everywhere,
    evaluate,
    listed,
    refused,
    refused_everywhere,
    through_the_gate,
)
from tests.support.repos import BROKEN, GREETING_TASK, SHELL_AGENT, WORKING

pytestmark = pytest.mark.slow

TASK = "skills/greet/evals/hello/task.yaml"


def write_skill(repo, name, prose="Greet teh usr.", head="metadata: {v: 1}\n", step=WORKING):
    text = f"---\nname: {name}\ndescription: Greets.\n{head}---\n{prose}\n```\n$ {step}\n```\n"
    repo.write(f"skills/{name}/SKILL.md", text)


def adopted(repo, step=WORKING):
    repo.write("agent.sh", SHELL_AGENT)
    write_skill(repo, "greet", step=step)
    repo.write(TASK, GREETING_TASK)
    write_skill(repo, "bare")
    write_skill(repo, "other")
    repo.write("shared/index.md", "An index.\n")
    repo.commit()
    repo.add_remote()
    repo.push()
    repo.follow(repo.comet("init", "--command", "sh agent.sh"))
    repo.push()
    return repo


def test_one_printed_line_gets_a_sweep_of_adopted_skills_through(empty_repo):
    repo = adopted(empty_repo)
    write_skill(repo, "bare", "Greet the user.", "license: MIT\nmetadata: {v: 2}\n")
    write_skill(repo, "other", "Greet the usr.")
    write_skill(repo, "greet", step=f"{WORKING} # Code.")
    repo.commit("Fix Bob's $typos")
    refusal = refused_everywhere(repo)
    assert "evaluating the others takes at least 8 trials" in refusal.text
    assert "8 trials to run" in repo.follow(refusal).text
    pushed = allowed_everywhere(repo)
    assert list(listed(pushed).values()) == ["carried", "passed", "carried"]
    assert "2 words changed since it was adopted" in pushed.text and "Bob's $typos" in pushed.text
    repo.push()
    repo.comet("publish", "bare", "1.0.0", code=1)

    # Words count from the adopted text, whatever has been pushed or configured since.
    needs = {"skills/bare": {"needs": ["shared/index.md"]}}
    repo.configure(skills={"ignore_frontmatter": ["metadata", "license"], "overrides": needs})
    write_skill(repo, "bare", "Greet the user." + " Do." * 28)
    repo.commit()
    through_the_gate(repo)
    repo.write("shared/index.md", "An old index.\n")
    repo.commit()
    refusal = refused(repo)
    assert "it has no tasks; shared/index.md changed" in refusal.text
    assert refusal.next == "git comet task new bare"
    too_many = repo.comet("evidence", "carry", "--for-push", "--reason", "Small", code=1)
    assert "31 words changed since it was adopted" in too_many.text


def test_a_push_cannot_adopt_the_text_that_it_carries_from(empty_repo):
    repo = adopted(empty_repo)
    write_skill(repo, "other", "Greet the usr.")
    repo.commit()
    through_the_gate(repo)
    assert "1 word changed since it was adopted" in repo.comet("audit").text
    write_skill(repo, "bare", step=BROKEN)
    repo.commit()
    repo.comet("init", "--adopt")
    write_skill(repo, "bare", "Greet the usr.", step=BROKEN)
    repo.commit()
    said = repo.comet("evidence", "carry", "bare", "--reason", "A typo", code=1).text
    assert "code of bare/SKILL.md changed" in said
    assert "carry" not in refused_everywhere(repo).next


def test_an_adopted_skills_failures_show_and_stop_its_release_and_its_carry(empty_repo):
    repo = adopted(empty_repo, BROKEN)
    early = release_tag("skills/greet", "0.1.0")
    repo.git("tag", early)
    repo.push("origin", early)
    untried = repo.comet("eval", "--no-control")
    assert "failing: 0/4 trials" in repo.follow(untried).text
    assert "3 legacy (1 with failed trials)" in repo.comet("status").text
    assert "failing: 0/4" in repo.comet("show", "greet").text
    assert "has failed trials" in repo.comet("publish", "greet", "1.0.0", code=1).text
    tag = release_tag("skills/greet", "1.0.0")
    repo.git("tag", tag)
    refused_everywhere(repo, f"refs/tags/{tag}", tag)
    repo.git("tag", "-d", tag)
    repo.comet("audit")

    repo.git("rm", "-q", TASK)
    repo.commit()
    assert "with other tasks or set-up: 0/4" in repo.push().text
    repo.comet("publish", "greet", "1.0.0", code=1)
    repo.comet("publish", "bare", "1.0.0")
    write_skill(repo, "greet", "Greet the usr.", step=BROKEN)
    repo.commit()
    repo.comet("evidence", "carry", "greet", "--reason", "A typo", code=1)


def test_a_first_task_in_an_ignored_folder_is_written_and_then_committed(empty_repo):
    empty_repo.write(".gitignore", "evals/\n")
    repo = adopted(empty_repo)
    assert "is the template" in repo.follow(repo.comet("task", "new", "bare"), code=1).text
    repo.write("skills/bare/evals/typical-request/task.yaml", GREETING_TASK)
    repo.follow(repo.comet("task", "check", "--worktree", "bare"))
    assert repo.git("status", "--porcelain") == ""

    repo.write(
        "skills/other/SKILL.md",
        (repo.path / "skills/other/SKILL.md").read_text().replace("Greets", "Greet"),
    )
    repo.commit()
    assert "skills/other cannot be carried: the frontmatter of" in refused(repo).text


def test_a_set_up_push_with_nothing_to_judge_says_that_the_gate_is_on(empty_repo):
    repo = empty_repo
    write_skill(repo, "bare", head="")
    repo.commit()
    repo.add_remote()
    repo.push()
    repo.follow(repo.comet("init", "--command", "true"))
    assert "the gate is on" in repo.push().text
    repo.write("README.md", "More.\n")
    repo.commit()
    assert "comet" not in repo.push().text


def test_a_long_listing_gives_totals_and_a_common_note_once():
    def sweep(status):
        one = Verdict(SkillKind.SKILL, "", status, "", "", notes=("the same",))
        return CommitVerdict("a" * 40, tuple(replace(one, name=f"s{n}") for n in range(30)))

    assert gate_report(sweep(Status.CARRIED)).lines == ["comet: aaaaaaa allowed: 30 carried"]
    assert "\n".join(gate_report(sweep(Status.STALE)).lines).count("the same") == 1


@pytest.mark.parametrize("name", ["greet", "moved"])
def test_adopting_again_keeps_the_failures_until_the_text_passes(empty_repo, name):
    repo = adopted(empty_repo)
    write_skill(repo, "greet", step=BROKEN)
    repo.commit()
    repo.comet("eval", "greet", "--no-control", code=1)
    if name != "greet":
        repo.git("mv", "skills/greet", f"skills/{name}")
    write_skill(repo, name, "Greet teh usr. Thanks.")
    repo.commit()
    again = repo.comet("init", "--adopt")
    assert "before this text was adopted: 0/4" in again.text
    repo.follow(again)
    assert "before this text was adopted: 0/4" in allowed_everywhere(repo).text
    repo.push()
    assert "has failed trials" in repo.comet("publish", name, "1.0.0", code=1).text
    write_skill(repo, name, "Greet the usr. Thanks.")
    repo.commit()
    assert "cannot be carried: its adopted text has failed trials" in refused(repo).text
    repo.git("reset", "-q", "--hard", "HEAD~")
    repo.comet("eval", name, "--no-control")
    repo.git("rm", "-q", TASK.replace("greet", name))
    repo.commit()
    assert "failed trials" not in repo.comet("status").text


def test_an_abandoned_experiment_stops_only_an_edit_that_holds_its_change(empty_repo):
    repo = adopted(empty_repo)
    time.sleep(1)  # A commit's time is in whole seconds, and the adoption must be the earlier.
    write_skill(repo, "greet", "Greet teh usr. Or not.", step=BROKEN)
    repo.commit()
    repo.comet("eval", "greet", "--no-control", code=1)
    repo.git("reset", "-q", "--hard", "HEAD~")
    repo.comet("publish", "greet", "1.0.0")
    write_skill(repo, "greet", "Greet the usr. Or not.")
    repo.commit()
    assert "cannot be told apart from that one's change" in refused(repo).text
    write_skill(repo, "greet", "Greet the usr.")
    repo.commit()
    repo.follow(refused(repo))
    assert listed(allowed_everywhere(repo)) == {"skills/greet": "carried"}


def test_a_text_carried_from_an_adoption_stands_as_the_adopted_one_does(empty_repo):
    repo = adopted(empty_repo)
    for name in ("bare", "other"):
        write_skill(repo, name, "Greet the usr." + " Do." * 20, step=WORKING)
        repo.commit()
        through_the_gate(repo)
    needs = {"skills/bare": {"needs": ["skills/other"]}}
    repo.configure(skills={"ignore_frontmatter": ["metadata", "license"], "overrides": needs})
    repo.commit()
    assert "21 words changed since it was adopted" in allowed_everywhere(repo).text
    repo.push()
    repo.write(TASK.replace("greet", "bare"), {"prompt": "Go.", "checks": [{"run": "false"}]})
    repo.write("agent.sh", SHELL_AGENT + "# Another set-up.\n")
    repo.commit()
    assert listed(allowed_everywhere(repo))["skills/bare"] == "carried"
    repo.push()
    repo.comet("publish", "bare", "1.0.0", code=1)

    repo.comet("eval", "bare", "--no-control", code=1)
    repo.git("rm", "-q", TASK.replace("greet", "bare"))
    repo.commit()
    assert "this text was failing at" in refused(repo).text


@pytest.mark.parametrize(
    ("edit", "setting", "status"),
    [
        ({"head": "license: MIT\n"}, "skills.ignore_frontmatter: [license]", None),
        ({"head": "", "prose": "Greet the usr."}, "gate.allow_carry", "carried"),
    ],
)
def test_a_saving_that_is_off_is_named_and_then_pushed_first(governed, edit, setting, status):
    repo = governed()
    write_skill(repo, "greet", head="")
    repo.write(TASK, GREETING_TASK)
    repo.commit()
    evaluate(repo)
    repo.push()
    write_skill(repo, "greet", **edit)
    repo.commit()
    refusal = refused(repo)
    assert f"would need no trial with {setting};" in refusal.text
    assert refusal.next == "git comet eval --for-push" and "at least 1 trial\n" in refusal.text

    repo.configure(
        skills={"ignore_frontmatter": ["license"]}, gate={"min_trials": 1, "allow_carry": {}}
    )
    repo.commit()
    repo.follow(refused_everywhere(repo))
    if status:
        repo.follow(refused(repo))
    assert listed(repo.push()).get("skills/greet") == status
