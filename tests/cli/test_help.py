import re
import shlex

import click
import pytest

from comet_git.cli.group import root
from tests.support.programs import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def verbs(group, words=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from verbs(command, (*words, name))
        elif not command.hidden:
            yield " ".join((*words, name)), command


def test_every_verb_and_option_is_explained():
    manual = (CHECKOUT / "docs/commands.md").read_text()
    for name, command in verbs(root()):
        assert command.help, name
        assert f"`{name}" in manual, name
        for option in command.params:
            assert not isinstance(option, click.Option) or option.help, (name, option.name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_name_only_verbs_options_and_pages_that_exist(page):
    known, text = dict(verbs(root())), page.read_text()
    for line in re.findall(r"git comet ([a-z][^`\n#&|;>)]*)", text):
        words = line.split()
        name = next((n for n in (" ".join(words[:2]), words[0]) if n in known), None)
        assert name or any(each.startswith(f"{words[0]} ") for each in known), line
        if name:
            flags = {
                flag for each in known[name].params for flag in each.opts + each.secondary_opts
            }
            assert set(re.findall(r"(?<!\S)--[a-z-]+", line)) <= flags, line
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_help_and_usage_errors(repo):
    assert repo.comet().stdout == repo.comet("-h").stdout == repo.comet("help").stdout
    assert "--fail-fast" in repo.comet("help", "eval").stdout
    mistyped = repo.comet("eval", "--trails", "3", code=2)
    assert "--trials" in mistyped.stderr
    assert "--fail-fast" in repo.follow(mistyped).stdout


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("ev", "eval evidence"),
        ("eval gr", "greet"),
        ("hooks un", "uninstall"),
        ("eval --pl", "--plan"),
        ("help ch", "change"),
        ("help change ca", "cancel"),
        ("help eval e", ""),
        ("change archive l", "login"),
        ("verify l", "login"),
    ],
)
def test_bash_completion(repo, typed, wanted):
    repo.write(".comet-git/changes/login/brief.md", "# login\n")
    repo.commit()
    words = ["git-comet", *typed.split()]
    script = f"""
        eval "$(git comet completion bash)"
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        $(complete -p git-comet | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        echo "${{COMPREPLY[@]}}"
    """
    assert repo.run("bash", "-c", script).stdout.split() == wanted.split()
