"""A push of many refs is judged by version, and summed up."""

import pytest

from comet_git.evidence.ledger import Ledger
from comet_git.gate import Gate, PushedRef, open_context, pushed_refs
from comet_git.git.repository import Repository
from comet_git.git.updates import Update
from tests.support.pushes import edit_skill, evaluate, listed, quick, refs, refused, ship

pytestmark = pytest.mark.slow


def tag(repo, commits, number):
    lines = (f"create refs/tags/t{n} {commits[n % len(commits)]}\n" for n in range(number))
    repo.git("update-ref", "--stdin", stdin="".join(lines))


def unrelated(repo):
    """Two commits with one new tree, and the same Skills."""
    repo.write("notes.txt", repo.head)
    return [repo.commit(), repo.commit()]


def judged_together(repo, monkeypatch):
    """Return how many verdicts a push of every tag takes; each ref gets what it would alone."""
    context = open_context(Repository(repo.path), fetch=False)
    calls, verdict = [], Gate.verdict
    updates = [Update(ref, None, id) for ref, id in refs(repo).items() if "/tags/" in ref]
    ledger = Ledger(context.repo).view()
    pushed = pushed_refs(context.projects, context.source, ledger, updates)
    alone = [PushedRef(each.gate, each.scope).judge() for each in pushed]
    monkeypatch.setattr(Gate, "verdict", lambda *given: calls.append(1) or verdict(*given))
    assert [each.judge() for each in pushed] == alone
    context.repo.close()
    return len(calls)


def test_200_tags_take_few_lines_and_one_verdict_for_each_version(hooked, remote, monkeypatch):
    commits = [hooked.head, *unrelated(hooked), ship(hooked, 1), *unrelated(hooked)]
    hooked.push()
    tag(hooked, commits, 200)
    assert judged_together(hooked, monkeypatch) == 2
    result = hooked.push("origin", "--tags")
    said = [line for line in result.text.splitlines() if "[new tag]" not in line]
    assert "push to 200 refs allowed" in result.text and len(said) <= 20
    assert listed(result) == {"skills/greet": "passed"}
    assert sum("/tags/" in ref for ref in refs(remote)) == 200


def test_refused_tags_among_many_are_counted_and_have_a_way_out(hooked, remote):
    tag(hooked, [hooked.head, edit_skill(hooked, 1)], 200)
    result = refused(hooked, "origin", "--tags")
    assert "100 refs refused" in result.text and len(result.text.splitlines()) <= 20
    assert not any("/tags/" in ref for ref in refs(remote))
    hooked.follow(result)
    hooked.push("origin", "--tags")


@pytest.mark.parametrize("freshness", ["content", "commit"])
def test_no_tag_borrows_a_pass_that_it_would_not_get_alone(hooked, monkeypatch, freshness):
    quick(hooked, freshness=freshness)
    commits = [hooked.commit()]
    evaluate(hooked)
    commits.append(hooked.commit())
    hooked.write("agent.sh", "echo An input outside the folder of the Skill")
    commits.append(hooked.commit())
    hooked.push("--no-verify")
    tag(hooked, commits, 6)
    assert judged_together(hooked, monkeypatch) == {"content": 2, "commit": 3}[freshness]
