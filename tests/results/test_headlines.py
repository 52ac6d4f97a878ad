"""What `show` opens with. Each test asks the text, the Markdown and the page."""

import html
import re
import shutil

import pytest
from markdown_it import MarkdownIt

from tests.support.pushes import edit_skill, evaluate, failing_at, quick, refused
from tests.support.repos import BROKEN, GREETING_TASK, WORKING

pytestmark = pytest.mark.slow


def words(markup):
    body = markup.rpartition("</style>")[2]
    return " ".join(
        html.unescape(re.sub(r"</?(code|a|strong)\b[^>]*>|(<[^>]*>)", _gap, body)).split()
    )


def _gap(tag):
    return " " if tag[2] else ""


def reports(repo, *arguments):
    def show(kind):
        return repo.comet("show", *arguments, "--format", kind).stdout

    markdown = MarkdownIt("commonmark").enable("table").render(show("markdown"))
    return [" ".join(show("text").split()), words(markdown), words(show("html"))]


def all_say(repo, *phrases, arguments=(), never=()):
    """Asserts that each format has these phrases, in this order."""
    found = reports(repo, *arguments)
    for report in found:
        pattern = ".*".join(map(re.escape, phrases))
        assert re.search(pattern, report, re.I), f"{phrases} not in:\n{report}"
        assert not [phrase for phrase in never if phrase in report], report
    return found


def shown(repo, *arguments):
    return repo.comet("show", "--json", *arguments).json["skills"][0]


def test_a_colleague_gets_the_ledger_or_is_told_that_it_was_not_fetched(governed, tmp_path):
    repo = governed()
    edit_skill(repo, "first")
    evaluate(repo)
    repo.push()
    colleague = repo.remote.clone(tmp_path / "colleague")
    all_say(colleague, "has no ledger", "evidence sync", "missing", arguments=["--offline"])
    all_say(colleague, "passed", "May be pushed", never=["ledger"])

    edit_skill(repo, "second")
    evaluate(repo)
    repo.push()
    colleague.git("pull", "-q")
    all_say(colleague, "ledger may be old", "stale", arguments=["--offline"])
    away = repo.remote.path.rename(tmp_path / "away.git")
    all_say(colleague, "ledger may be old", "not fetched", "stale")
    assert "not fetched" in colleague.comet("show", "--format", "junit").stderr
    assert "not fetched" in colleague.comet("show", "--json").json["notices"][0]["text"]
    away.rename(repo.remote.path)
    assert shown(colleague)["status"] == "passed"


def test_an_earlier_version_has_the_gates_verdict(governed, tmp_path):
    repo = governed(min_trials=3, min_pass_rate=0.6, min_pass_hat_k={3: 0.9})
    flaky = edit_skill(repo, "flaky", step=failing_at(tmp_path / "calls", 2))
    evaluate(repo, "--trials", "3", "--jobs", "1", code=1)
    repo.skill()
    repo.git("commit", "-qa", "--amend", "--no-edit")
    evaluate(repo, "--trials", "3")
    repo.push()
    colleague = repo.remote.clone(tmp_path / "colleague")
    for clone in (repo, colleague):
        all_say(clone, "Versions", flaky[:7], "failing 2/3", "pass^3 is 0%")
        skill = shown(clone)
        assert (skill["versions"][0]["in_clone"], skill["last_passed"]) == (clone is repo, None)


def test_the_trials_of_a_voided_run_leave_the_versions_score(governed, tmp_path):
    repo = governed(allow_waivers=True)
    edit_skill(repo, "unlucky", step=failing_at(tmp_path / "calls", 1))
    run = evaluate(repo, "--json", code=1).json["skills"][0]["tasks"][0]["trials"]["skill"][0][
        "run"
    ]
    repo.comet("evidence", "void", "greet", run, "--reason", "The disk was full")
    evaluate(repo)
    edit_skill(repo, "later")
    (version,) = shown(repo)["versions"]
    assert (version["status"], version["passed"], version["trials"]) == ("passed", 1, 1)


def test_uncommitted_edits_are_said_first(repo):
    quick(repo)
    head = repo.commit()
    evaluate(repo)
    repo.write("skills/greet/SKILL.md", "---\nname: [\n")
    all_say(repo, "not committed", "SKILL.md", "passed", "the edits since are not judged")
    assert "git commit" in repo.comet("show").next
    all_say(repo, "May be pushed", arguments=["--rev", head], never=["not judged"])
    repo.write(".comet-git/config.yaml", "gate: [")
    all_say(repo, "not committed", "the edits since are not judged")


def test_a_passing_skill_is_not_green_where_the_push_would_be_refused(governed, manager):
    repo = governed(
        require_approval=["remove_failing_task"], signers=[manager.signer("evaluate", "approve")]
    )
    repo.write("skills/greet/evals/hard/task.yaml", {**GREETING_TASK, "checks": [{"file": "x"}]})
    edit_skill(repo, "first")
    evaluate(repo, code=1)
    all_say(repo, "May not be pushed")
    repo.push("--no-verify", "origin", "HEAD")
    all_say(repo, "failing", "this push is excused")

    shutil.rmtree(repo.path / "skills/greet/evals/hard")
    repo.commit()
    command = refused(repo).next
    all_say(repo, "would be refused", "removes hard", command, "passed", never=["May be pushed"])
    answer = repo.comet("show", "--json").json
    assert (answer["push"]["allowed"], answer["next"]) == (False, command)
    repo.git("switch", "-qc", "topic")
    all_say(repo, "default branch would refuse", "removes hard", "May be pushed, but")

    edit_skill(repo, "other", path="skills/other")
    all_say(repo, "would be refused: skills/other is missing", arguments=["greet"])
    repo.git("switch", "-qc", "wip/other")
    all_say(repo, "skills/other", "only as a draft")


def test_the_bar_is_the_skills_own_and_an_exception_is_shown_as_one(governed):
    bars = {"skills/sure": {"confidence": {}}, "skills/greet": {"min_lift": 0.5}}
    repo = governed(skills=bars, allow_carry={}, allow_waivers=True)
    edit_skill(repo, "first", path="skills/sure")
    evaluate(repo)
    sure = "asks for evidence that it works more than 60% of the time, at a risk of 5%"
    all_say(repo, "May be pushed", sure, "likely range", never=["pass rate of"])

    skill = repo.path / "skills/sure/SKILL.md"
    skill.write_text(skill.read_text() + "\nBe kind.\n")
    repo.commit()
    repo.comet("evidence", "carry", "sure", "--reason", "Wording")
    all_say(repo, "carried", "May be pushed, as an exception", "Last passed", "8/8")

    head = edit_skill(repo, "first")
    repo.comet("evidence", "waive", "greet", "--reason", "The model is down")
    fixed = "a pass rate of 80% over 1 trial of each task; a pass in every task; +50 points"
    false = [f"down at {head[:7]}", "likely range"]
    all_say(repo, "waived", "as an exception", fixed, arguments=["greet"], never=false)


def test_a_broken_skill_opens_with_the_failure_the_last_pass_and_the_way_on(repo):
    repo.configure(eval={"trials": 4})
    good = repo.commit()
    evaluate(repo)
    edit_skill(repo, "broken", step=BROKEN)
    evaluate(repo, code=1)
    failure, worse = 'expected "hello"; found "goodbye', f"-100 points against {good[:7]}"
    top = ("May not be pushed", failure, f"4/4 at {good[:7]}", "git diff", "--worktree")
    all_say(repo, *top, "What failed", "Worse? yes", worse, "can flatter")
    all_say(repo, "Worse? yes", "against HEAD~1", arguments=["--baseline", "HEAD~1"])

    trial, diff, preview = (step["command"] for step in shown(repo)["steps"])
    assert trial == repo.comet("show").next
    assert failure in repo.run("sh", "-c", trial).stdout
    assert f"+$ {BROKEN}" in repo.run("sh", "-c", diff, cwd="skills").stdout
    repo.skill(step=f"{WORKING} # mended")
    assert "passed" in repo.run("sh", "-c", f"{preview} --no-control").stdout


def test_a_version_that_ran_other_tasks_is_not_held_against_this_one(repo):
    quick(repo)
    repo.commit()
    evaluate(repo)
    repo.skill(task={**GREETING_TASK, "checks": [{"file": "harder.txt"}]})
    repo.commit()
    evaluate(repo, code=1)
    all_say(repo, "Worse? not measured", "has no trials on the same tasks")


def test_the_warning_is_exactly_where_agent_text_is(repo):
    repo.configure(eval={"trials": 2})
    edit_skill(repo, "leaks", step="echo swordfish | tee greeting.txt")
    all_say(repo, "never evaluated", never=["secrets"])
    repo.comet("eval", code=1)
    _, markdown, page = reports(repo)
    assert "swordfish" in markdown and "secrets" in markdown
    assert "swordfish" in page and "secrets" in page
    hidden = ["swordfish", "secrets"]
    all_say(repo, "greeting.txt contains", arguments=["--no-transcripts"], never=hidden)
    plain, bare = shown(repo), shown(repo, "--no-transcripts")
    causes = [each["failures"][0]["attribution"]["cause"] for each in (plain, bare)]
    assert causes[0] == causes[1]
    trial = ("--trial", bare["failures"][0]["trials"][0])
    for options in (("--json",), ("--format", "junit"), trial, (*trial, "--json")):
        assert "swordfish" not in repo.comet("show", "--no-transcripts", *options).text


def test_skills_that_need_work_come_first_each_with_its_command(repo):
    quick(repo)
    repo.skill("skills/wrong", step=BROKEN)
    repo.commit()
    evaluate(repo, code=1)
    repo.skill("skills/untried", step=f"{WORKING} # new")
    repo.commit()
    order = ("skills/wrong", "0/1 trials", "eval wrong --worktree", "skills/untried")
    all_say(repo, *order, "never evaluated", "git comet eval untried", "skills/greet")
    ending = repo.comet("show").stdout.partition("Work to do, on 2 of 3 Skills")[2]
    assert "git comet show wrong --trial" in ending and "git comet eval untried" in ending
