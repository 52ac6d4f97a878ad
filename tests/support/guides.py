"""Repositories with a guide, and an agent that obeys one."""

from tests.support.repos import GREETING_TASK, WORKING

# Runs each line of AGENTS.md that starts with "$ ".
GUIDED_AGENT = r"""
cat >/dev/null
[ ! -f AGENTS.md ] || sed -n 's/^\$ //p' AGENTS.md | sh
echo Done.
"""
MEND = "sed -i 's/a - b/a + b/' calc.py"
TEST = """
    import unittest

    from calc import add


    class AddTest(unittest.TestCase):
        def test_add(self):
            self.assertEqual(add({}), {})
    """


def calculator(repo):
    repo.write("calc.py", "def add(a, b):\n    return a - b\n")
    repo.write("tests/test_calc.py", TEST.format("1, 0", 1))
    repo.write("AGENTS.md", "An old guide.\n")
    repo.commit("Start a calculator")
    repo.run("sh", "-c", MEND)
    repo.write("tests/test_calc.py", TEST.format("1, 2", 3))
    repo.write("AGENTS.md", f"$ {MEND}\n")
    repo.commit("Fix sums: issue #7\n\nThey came out too small.\n\nSigned-off-by: Test Author")


def guided(repo, **gate):
    """Commits the guide `house`, which works and has one task, in place of any config."""
    repo.configure(
        guides={"house": {"files": ["AGENTS.md"], "tasks": ["evals/*"]}},
        eval={"trials": 1},
        gate={"min_trials": 1, **gate},
    )
    repo.write("agent.sh", GUIDED_AGENT)
    repo.write("evals/hello/task.yaml", GREETING_TASK)
    return edit_guide(repo, "first")


def edit_guide(repo, mark, step=WORKING):
    repo.write("AGENTS.md", f"# House rules\nBe kind.\nBe brief.\n$ {step} # {mark}\n")
    return repo.commit("Edit the guide")
