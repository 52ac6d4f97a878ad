"""Our hook beside other people's."""

import os
from pathlib import Path

import pytest

from tests.support.programs import program
from tests.support.pushes import edit_skill, evaluate, refs, refused, script, through_the_gate
from tests.support.repos import Repo

LOGGING = 'echo "$1" >> "$HOME/seen"; cat >> "$HOME/seen"'
ZERO = "0" * 40


def files_under(folder):
    found = (path for path in folder.rglob("*") if not path.is_dir())
    return {path: (path.lstat().st_mode, path.read_bytes()) for path in found}


def seen():
    return (Path.home() / "seen").read_text()


def first_push_of(repo):
    return f"origin\nHEAD {repo.head} refs/heads/main {ZERO}\n"


def install_twice(repo):
    repo.comet("hooks", "install")
    repo.comet("hooks", "install")


def assert_uninstalls(repo, folder, before):
    assert repo.comet("hooks", "uninstall", "--json").json["removed"]
    assert files_under(folder) == before


def test_an_existing_hook_gets_the_same_input_and_can_still_refuse(author, remote):
    hooks = author.path / ".git/hooks"
    script(author, ".git/hooks/pre-push", f'{LOGGING}; [ -z "$REFUSE" ]')
    before = files_under(hooks)
    install_twice(author)
    through_the_gate(author)
    assert seen() == first_push_of(author)
    author.commit()
    author.push(code=1, env={"REFUSE": "1"})

    assert_uninstalls(author, hooks, before)
    edit_skill(author, "unproven")
    author.push()
    assert not author.comet("hooks", "uninstall", "--json").json["removed"]


def test_a_linked_hook_that_goes_by_its_own_name(author, remote):
    script(author, ".git/hooks/dispatch", 'basename "$0" >> "$HOME/seen"')
    (author.path / ".git/hooks/pre-push").symlink_to("dispatch")
    before = files_under(author.path / ".git/hooks")
    install_twice(author)
    through_the_gate(author)
    assert seen() == "pre-push\n"
    assert_uninstalls(author, author.path / ".git/hooks", before)
    author.git("config", "core.hooksPath", code=1)


def test_a_hook_that_replaced_ours_never_overwrites_the_one_we_kept(author):
    script(author, ".git/hooks/pre-push", "echo older")
    author.comet("hooks", "install")
    script(author, ".git/hooks/pre-push", "echo newer")
    differences = author.follow(author.comet("hooks", "install", code=2), code=1).text
    assert "older" in differences
    assert "newer" in differences


@pytest.mark.needs("git-lfs")
@pytest.mark.parametrize("lfs_first", [True, False])
def test_git_lfs_still_uploads(author, remote, lfs_first, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(program('git-lfs')).parent}")
    author.git("remote", "set-url", "origin", remote.path.as_uri())
    author.git("lfs", "install", "--skip-repo")
    if lfs_first:
        author.git("lfs", "update")
    author.comet("hooks", "install")
    author.git("lfs", "track", "*.bin")
    author.write("large.bin", "large content")
    author.commit()
    through_the_gate(author)
    stored = files_under(remote.path / "lfs/objects").values()
    assert [content for _, content in stored] == [b"large content"]


@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_a_hooks_path_is_left_untouched_and_its_hooks_still_run(author, remote, scope, tmp_path):
    folder = author.path / "tracked hooks" if scope == "--local" else Path.home() / "hooks"
    script(author, folder / "pre-push", LOGGING)
    script(author, folder / "commit-msg", 'echo "Checked" >> "$1"')
    setting = "tracked hooks" if scope == "--local" else "~/hooks"
    author.git("config", scope, "core.hooksPath", setting)
    before = files_under(folder)
    install_twice(author)
    assert files_under(folder) == before

    moved = Repo(author.path.rename(tmp_path / "moved"))
    moved.comet("hooks", "install")
    moved.commit()
    assert "Checked" in moved.git("log", "-1")
    through_the_gate(moved, cwd="skills")
    assert seen() == first_push_of(moved)
    moved.comet("hooks", "uninstall")
    found = moved.git("config", "--show-scope", "--get-all", "core.hooksPath")
    assert found == f"{scope[2:]}\t{setting}"


@pytest.mark.parametrize("major", [8, 9])
def test_husky(author, remote, major):
    """Both layouts hand the tracked script to `sh -e`, and `npm install` resets the hooks path."""
    if major == 9:
        hooks_path = ".husky/_"
        script(author, ".husky/_/pre-push", 'sh -e "${0%/_/*}/pre-push" "$@"')
        author.write(".husky/pre-push", f"{LOGGING}\n")
    else:
        hooks_path = ".husky"
        author.write(".husky/_/husky.sh", '[ "$again" ] || again=1 exec sh -e "$0" "$@"\n')
        script(author, ".husky/pre-push", f'. "${{0%/*}}/_/husky.sh"\n{LOGGING}')
    author.git("config", "core.hooksPath", hooks_path)
    before = files_under(author.path / ".husky")
    install_twice(author)
    author.git("config", "core.hooksPath", hooks_path)
    author.commit()
    author.follow(refused(author))
    assert author.push().text.count("push to main allowed") == 1
    assert seen() == first_push_of(author)
    assert_uninstalls(author, author.path / ".husky", before)


def test_under_pre_commit_which_passes_no_input(author, remote):
    env = {
        "PRE_COMMIT_REMOTE_NAME": "origin",
        "PRE_COMMIT_REMOTE_BRANCH": "refs/heads/main",
        "PRE_COMMIT_LOCAL_BRANCH": "refs/heads/main",
    }
    author.follow(author.comet("hooks", "run", "pre-push", env=env, code=1))
    assert "allowed" in author.comet("hooks", "run", "pre-push", env=env).text


def test_a_client_without_our_path_is_gated_and_a_lost_installation_is_loud(author, remote):
    author.comet("hooks", "install")
    bare_path = {"PATH": os.environ["PATH"].partition(os.pathsep)[2]}
    assert "missing" in refused(author, env=bare_path).text

    hook = author.path / ".git/hooks/pre-push"
    hook.write_text(hook.read_text().replace("\npython=", "\npython=/gone"))
    evaluate(author)
    assert "no longer installed" in refused(author, env=bare_path).text
    author.push()
    assert refs(remote)["refs/heads/main"] == author.head


def test_doctor_knows_a_hook_managers_own_config(repo):
    repo.write(".pre-commit-config.yaml", "entry: git-comet hooks run pre-push\n")
    assert "no pre-push hook" in repo.comet("doctor", "--offline", code=None).text
    repo.write(".git/hooks/pre-push", "# File generated by pre-commit\n")
    assert "through pre-commit" in repo.comet("doctor", "--offline", code=None).text
