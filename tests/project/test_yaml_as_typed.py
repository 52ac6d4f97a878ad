"""YAML's punctuation never makes a check say less than it reads."""

import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from comet_git.model.errors import BadInput
from comet_git.project.documents import read_yaml
from tests.support.repos import CONFIG


def task(check, encoding="utf-8", newline="\n"):
    text = f"prompt: Grüße 🙂\nchecks:\n  - {check}\n".replace("\n", newline)
    return read_yaml(text.encode(encoding), "task.yaml", "task")["checks"][0]


FILE = "file: a\n    "
SWALLOWED = [
    ("run: ! grep -q TODO out.txt", 3, "run: '! grep -q TODO out.txt'"),
    ("run: ! grep -q 'a b' x", 3, "run: '! grep -q ''a b'' x'"),
    ("run: ! [ -f x ]", 3, "run: '! [ -f x ]'"),
    ("{run: ! test -f x, id: gone}", 3, "run: '! test -f x'"),
    ("run: [ -f x ]", 3, "run: '[ -f x ]'"),
    ('run: grep -q "a # b" x', 3, """run: 'grep -q "a # b" x'"""),
    (FILE + "contains: !important rule", 4, "contains: '!important rule'"),
    (FILE + "contains: !!loud words", 4, "contains: '!!loud words'"),
    (FILE + "contains: é issue #12", 4, "contains: 'é issue #12'"),
    (FILE + "contains: Step # 3 done", 4, "contains: 'Step # 3 done'"),
    (FILE + "contains: ## Fixed", 4, "contains: '## Fixed'"),
    (FILE + "contains: # Title", 4, "contains: '# Title'"),
    (FILE + "contains:\n      - a\n      - # Title", 6, "'# Title'"),
    (FILE + "contains: &copy 2026", 4, "contains: '&copy 2026'"),
    (FILE + "contains: {name}", 4, "contains: '{name}'"),
    (FILE + "contains: *bold*", 4, "contains: '*bold*'"),
    (FILE + "contains: Note: this", 4, "contains: 'Note: this'"),
    (FILE + "contains: [x] done", 4, "contains: '[x] done'"),
    (FILE + "contains: [1,000]", 4, "'1,000'"),
    (FILE + "not_contains: null", 4, "not_contains: 'null'"),
    (FILE + "matches: (a # b)", 4, "matches: '(a # b)'"),
    (FILE + "not_matches: [0-9]", 4, "not_matches: '[0-9]'"),
    (FILE + r'not_matches: "\bTODO\b"', 4, r"not_matches: '\bTODO\b'"),
    (FILE + r'not_matches: "\d+"', 4, r"not_matches: '\d+'"),
    ("{file: out.txt, contains: TODO, world}", 3, "contains: 'TODO, world'"),
    ("{file: a, contains: red, green, blue, min: 1}", 3, "contains: 'red, green, blue'"),
    ("{file: a, contains: To do, see: }", 3, "contains: 'To do, see:'"),
    ("output: {equals: 1,000}", 3, "equals: '1,000'"),
]


@pytest.mark.parametrize(("typed", "line", "mended"), SWALLOWED)
@pytest.mark.parametrize("saved", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_swallowed_value_is_refused_with_its_line_and_quoted_form(typed, line, mended, saved):
    with pytest.raises(BadInput, match=rf"^task.yaml:{line}: .*Write {re.escape(mended)}$"):
        task(typed, *saved)


@pytest.mark.parametrize(("typed", "line", "mended"), SWALLOWED)
def test_the_quoted_form_is_read_whole(typed, line, mended):
    text = mended[mended.index("'") + 1 : -1].replace("''", "'")
    as_typed = f'"{text}"' if f'"{text}"' in typed else text
    check = task(typed.replace(as_typed, mended[mended.index("'") :]))
    values = check.get("output", check).values()
    assert any(text == value or text in value for value in values if not isinstance(value, int))


@pytest.mark.parametrize(
    "typed", [FILE + "contains:", "{file: a, contains:x}", "{file: a, equals: }"]
)
def test_a_rule_with_no_value_is_refused(typed):
    with pytest.raises(BadInput, match="has no value"):
        task(typed)


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("contains: hello # it's polite", ["hello"]),
        ("contains: don't # it's rude", ["don't"]),
        ("contains: hello    #aligned", ["hello"]),
        ("contains: 'a #1' #why", ["a #1"]),
        ("contains: C#", ["C#"]),
        ("contains: Hello, world!", ["Hello, world!"]),
        ("contains: [a, b,]", ["a", "b"]),
        ("contains: [null, 10, 200]", ["null", "10", "200"]),
        ("contains: !!str 5", ["5"]),
        ("contains: [&word a, *word]", ["a", "a"]),
        ("contains: # both\n      - a\n      - b", ["a", "b"]),
        ("contains: | #block\n      ! a #1", ["! a #1\n"]),
    ],
)
def test_yaml_that_means_what_it_says_is_read(typed, read):
    assert task(FILE + typed)["contains"] == read


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ("task", "prompt: Fix issue #12 please"),
        ("config", "loop:\n  checks:\n    - run: ! grep -r TODO ."),
        ("config", "skills:\n  overrides:\n    a: {contract: Plan first, then build}"),
        ("config", "skills:\n  overrides:\n    a:\n      contract: Obey rule #1"),
        ("plugin-grader", "type: regex\npattern: fixes #\\d+"),
        ("plugin-case", "graders:\n  - {type: regex, pattern: a, b}"),
        ("task", "prompt: Go\nchecks:\n- used:\n    tool: Write\n    input: # Title"),
        ("vally-eval", "scenarios:\n- name: a\n  assertions:\n  - type: b\n    value: # Title"),
        ("handoff", "summary: Closes #12"),
    ],
)
def test_it_holds_for_every_file(schema, text):
    with pytest.raises(BadInput, match=r"^file:\d+: .*Write"):
        read_yaml(text.encode(), "file", schema)


def test_a_tight_comment_after_a_name_or_number_in_a_config_is_a_comment():
    text = b"agent:\n  kind: codex #new\n  model: mini #cheap\n  env: A #ours\n"
    text += b"eval:\n  trials: 5 #more\n"
    config = read_yaml(text, "config.yaml", "config")
    assert config == {
        "agent": {"kind": "codex", "model": "mini", "env": ["A"]},
        "eval": {"trials": 5},
    }


def test_a_negated_check_cannot_pass_a_push(repo):
    repo.add_remote()
    repo.skill(
        step="echo TODO > out.txt", task="prompt: Go\nchecks:\n- run: ! grep -q TODO out.txt"
    )
    repo.comet("hooks", "install")
    repo.commit()
    assert "task.yaml:3" in repo.comet("eval", "greet", code=2).text
    assert "run: '! grep -q TODO out.txt'" in repo.push(code=1).text


def test_a_skills_description_that_is_cut_short_is_a_warning(repo, read):
    repo.write("skills/greet/SKILL.md", "---\nname: greet\ndescription: For issue #12 only\n---\n")
    [warning] = read.inputs().skill.warnings
    assert "YAML drops the rest; put it in quotes" in warning


WORDS = ["make", "./a.sh", "grep", "test", "-f", "cd", "b;", "'c d'", "e\\ f", "#", "word" * 5]


def folded(lines, style):
    return f"run: {style}" + lines.replace("\n", "\n      ")


@pytest.mark.parametrize("style", [">\n      ", ""])
@pytest.mark.parametrize(
    "lines",
    [
        "make &&\ntest -f a",
        "a\n\ntest -f b",
        "a; until\ntest -e b; do sleep 1; done",
        "a; while\ngrep -q b c; do sleep 1; done",
        "timeout 5\ngrep -q a b",
        "ls | xargs -r\ngrep -q a",
        "npm\ntest -- a",
        "pnpm\ntest -w a",
        "./gradlew\ntest --info",
        "npx playwright\ntest e2e",
        "sh -c '\ntest -f a'",
        'echo "run the\ndiff again"',
        "git --no-pager\ndiff --exit-code",
        "python -m\npytest -q",
        "uv run --with\npytest test.py",
        "ruff check\nsrc\ntests",
        "go vet\n./...",
        "xvfb-run -a\nnpm test",
        "conda run -n ci\npytest -q",
        "pip install\npytest\nruff\nmypy",
        "shellcheck\n./a.sh\n./b.sh",
        "chmod +x\n./a.sh\n./b.sh",
        "pytest\n./tests/test_a.py",
        "ruff check\n. && mypy",
        "find src\n! -name a",
        "CI=1 A=2\npytest",
        "uv run --frozen\npytest",
        "pip install -q\npytest",
        "docker run --rm image\nmake test",
        "eslint\n./src/",
        "cd sub\n&& make test",
        "export A=1\nB=2; make",
        "export A=1\nB='c d' E=$(git rev-parse HEAD)\n&& make",
        "make\nCC=gcc\nall",
        "pytest\n-q\n> log",
        "test $#\n-eq 0",
    ],
)
def test_a_command_may_be_folded_over_lines(lines, style):
    assert task(folded(lines, style))["run"].split() == lines.split()


@pytest.mark.parametrize("style", [">\n      ", ""])
@pytest.mark.parametrize(
    "lines",
    [
        "echo a\ntest -f b",
        "echo a\ngrep -q a b",
        'echo "a"\ntest -f b',
        "echo 'a'\n[ -f b ]",
        'echo a\ntest "$(cat b)" = c',
        "echo a\ntest 3 -eq $(cat b)",
        "echo a\ntest ! -e b",
        "./do-run\ndiff a b",
        "export CI=1\nmake test",
        "export CI=1\nown-tool",
        "cd sub\nown-tool",
        "cd sub\nCI=1 own-tool",
        "export A=1\nB=2 make test",
        "echo a\nA='b c' D=$(nproc --all) make test",
        "set -euo pipefail\nown-tool",
        "python3 -m compileall -q sub\nmake test",
        "pip install -e .\npytest",
        "./ok.sh\n./fail.sh",
        "sh ok.sh\nsh fail.sh",
        "make\n./fail.sh",
        "make lint\nmake test",
        "npm install\nnpm test",
        "cargo run\ncargo test",
        "echo a\n.venv/bin/pytest -q",
        "pip install\npytest\npytest -q",
        "npm run lint\nnpm test",
        "echo a\n! grep -q b c",
        "echo a\n. ./check",
        "echo a\n./scripts/check",
        "ruff check\nsrc\nmypy",
        "test -f a && ! grep -q TODO \\\ntodo.txt",
    ],
)
def test_two_commands_that_are_folded_into_one_are_refused(lines, style):
    with pytest.raises(BadInput, match=r"Write run: \|"):
        task(folded(lines, style))


@pytest.mark.parametrize(
    "typed",
    [
        ">\n      echo a # it's made\n      test -f b",
        ">\n      # Run the tests\n      own-tool",
        ">-\n      sh ok.sh # lint\n      && sh fail.sh",
        f">\n      echo {'a' * 80}\n      make test",
        '"sh ok.sh\n      sh fail.sh"',
        '"./ok.sh\n      ./fail.sh"',
        "'sh ok.sh\n      sh fail.sh'",
    ],
)
def test_comments_long_lines_and_quotes_hide_no_second_command(typed):
    with pytest.raises(BadInput, match=r"Write run: \|"):
        task(f"run: {typed}")


@given(st.lists(st.sampled_from(WORDS), min_size=10, max_size=60).map(" ".join))
def test_a_command_that_a_yaml_library_wrapped_is_read(command):
    text = yaml.safe_dump({"prompt": "Go", "checks": [{"run": command}]})
    assert read_yaml(text.encode(), "task.yaml", "task")["checks"][0]["run"] == command


def test_a_folded_command_on_the_default_branch_can_be_mended(empty_repo):
    repo, config = (
        empty_repo,
        "version: 1\nloop:\n  checks:\n  - run: {}\n      cd .\n      make -v\n",
    )
    repo.add_remote()
    repo.write(CONFIG, config.format(">"))
    repo.commit()
    repo.push()
    repo.comet("hooks", "install")
    said = repo.comet("verify", code=3).text
    assert "config.yaml:4: YAML joins" in said and "names no checks" not in said
    repo.write(CONFIG, config.format("|"))
    repo.commit()
    repo.comet("verify")
    repo.push()
