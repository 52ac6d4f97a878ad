"""The client's hook, in every shape of repository."""

import pytest

from tests.support.pushes import (
    LEDGER,
    edit_skill,
    evaluate,
    listed,
    quick,
    records,
    refs,
    refused,
    script,
    through_the_gate,
    use_new_git,
)
from tests.support.repos import WORKING, Repo

pytestmark = pytest.mark.slow


def test_linked_worktree_and_subfolder(hooked, remote, tmp_path):
    hooked.git("worktree", "add", "-qb", "topic", tmp_path / "linked")
    linked = Repo(tmp_path / "linked")
    edit_skill(linked, "linked")
    through_the_gate(linked, cwd="skills/greet/evals")
    assert refs(remote)["refs/heads/topic"] == linked.head
    assert hooked.git("config", "core.bare") == "false"
    assert hooked.git("status", "--porcelain") == linked.git("status", "--porcelain") == ""


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--filter=tree:0"])
def test_shallow_and_partial_clones(hooked, remote, tmp_path, option):
    remote.git("config", "uploadpack.allowFilter", "true")
    hooked.commit("More history")
    hooked.push()
    clone = remote.clone(tmp_path / "clone", option)
    clone.comet("hooks", "install")
    edit_skill(clone, "clone")
    assert listed(through_the_gate(clone)) == {"skills/greet": "stale"}
    assert records(remote) > records(hooked)
    clone.git("fsck")


def test_a_shallow_clone_with_no_merge_base_is_excused_nothing(hooked, remote, tmp_path):
    edit_skill(hooked, "unproven", "skills/other")
    hooked.push("--no-verify", "origin", "main")
    hooked.git("switch", "-qc", "topic")
    hooked.commit()
    hooked.push()
    clone = remote.clone(tmp_path / "clone", "--depth=1", "--branch=topic")
    clone.comet("hooks", "install")
    clone.commit()
    assert "no merge base" in through_the_gate(clone).text


@pytest.mark.needs("new-git")
@pytest.mark.parametrize("option", ["--object-format=sha256", "--ref-format=reftable"])
def test_sha256_and_reftable_on_both_sides(option, tmp_path, monkeypatch):
    use_new_git(monkeypatch, tmp_path / "bin")
    repo = Repo.create(tmp_path / "repo", option)
    remote = repo.add_remote(option)
    quick(repo)
    edit_skill(repo, "first")
    repo.comet("hooks", "install")
    remote.comet("hooks", "install")
    through_the_gate(repo, "origin", "main", "main:refs/heads/spare")
    repo.push("origin", ":spare")
    edit_skill(repo, "second")
    assert listed(through_the_gate(repo, "--no-verify", "origin", "main")) == {
        "skills/greet": "stale"
    }
    assert refs(remote)[LEDGER] == refs(repo)[LEDGER]
    pushes = repo.comet("audit", "--json").json["pushes"]
    assert [push["findings"] for push in pushes] == [[]] * 4


def test_spaces_accents_and_quotes_with_a_path_for_a_remote(tmp_path):
    repo = Repo.create(tmp_path / "mon dépôt d'été")
    remote = Repo.create(tmp_path / "sérveur $distant.git", "--bare")
    quick(repo)
    edit_skill(repo, "first", "mes compétences/salué l'ami")
    repo.comet("hooks", "install")
    remote.comet("hooks", "install")
    result = through_the_gate(repo, remote.path, "main", "main:refs/heads/été", env={"LANG": "C"})
    assert listed(result) == {"mes compétences/salué l'ami": "missing"}
    assert set(refs(remote)) > {"refs/heads/main", "refs/heads/été", LEDGER}


def test_the_ledger_goes_where_the_push_goes(hooked, remote, tmp_path):
    mirror = Repo.create(tmp_path / "mirror.git", "--bare")
    mirror.comet("hooks", "install")
    hooked.git("config", "remote.origin.pushurl", mirror.path)
    hooked.push()
    assert refs(mirror).items() > refs(remote).items()


def test_a_renamed_default_branch_is_followed(hooked, remote):
    remote.git("branch", "-m", "main", "trunk")
    hooked.configure(gate={"min_trials": 1, "draft_refs": ["refs/heads/**"]})
    edit_skill(hooked, "new")
    assert "changed Skill" in refused(hooked, "origin", "main:trunk").text
    evaluate(hooked)
    hooked.push("origin", "main:trunk")


def test_the_remembered_list_of_skills_follows_every_kind_of_edit(repo):
    def skills(*arguments):
        return sorted(repo.statuses(*arguments))

    assert skills() == ["skills/greet"]
    repo.write("skills/wave/skill.md", "Wave.")
    assert skills("--worktree") == ["skills/greet", "skills/wave"]
    repo.git("gc", "--quiet", "--prune=now")
    assert skills() == ["skills/greet"]
    repo.git("rm", "--quiet", "skills/greet/SKILL.md")
    repo.write("skills/greet/SKILL.md/inside.txt", "A folder is no Skill's text.")
    repo.commit()
    assert skills() == ["skills/wave"]


def test_a_fixture_that_becomes_a_skill_is_not_excused(hooked):
    fixture = "skills/greet/evals/hello/workspace/inner"
    hooked.write(f"{fixture}/SKILL.md", "---\nname: inner\ndescription: A fixture.\n---\n")
    hooked.commit()
    through_the_gate(hooked)
    hooked.git("rm", "--quiet", "skills/greet/SKILL.md")
    hooked.commit()
    assert listed(refused(hooked)) == {fixture: "missing"}


def test_a_push_fetches_only_if_the_remote_has_something_new(hooked, remote, tmp_path):
    def fetches_in_push(trace):
        hooked.push(env={"GIT_TRACE": str(trace)})
        return trace.read_text().count("built-in: git fetch")

    edit_skill(hooked, 1)
    evaluate(hooked)
    assert fetches_in_push(tmp_path / "first") == 0
    edit_skill(hooked, 2)
    evaluate(hooked, "--offline")
    other = remote.clone(tmp_path / "other")
    edit_skill(other, "theirs")
    evaluate(other)
    other.comet("evidence", "sync")
    assert fetches_in_push(tmp_path / "second") == 1
    assert records(other) < records(hooked) == records(remote)


def test_a_failure_that_arrives_while_the_ledger_is_published_counts(hooked, remote, tmp_path):
    broken = tmp_path / "broken"
    commit = edit_skill(hooked, 1, step=f"[ -e {broken} ] || {WORKING}")
    other = hooked.clone(tmp_path / "other")
    broken.touch()
    evaluate(other, "--offline", code=1)
    broken.unlink()
    evaluate(hooked, "--offline")
    other.push(remote.path, f"{LEDGER}:refs/other/ledger")
    theirs = remote.git("rev-parse", "refs/other/ledger")
    race = f"[ -e raced ] || {{ touch raced; git update-ref {LEDGER} {theirs}; exit 1; }}"
    script(remote, "hooks/update", race)
    assert listed(refused(hooked)) == {"skills/greet": "failing"}
    assert (remote.path / "raced").exists() and refs(remote)["refs/heads/main"] != commit
