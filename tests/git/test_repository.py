from contextlib import closing

import pytest

from comet_git.git.repository import Repository


@pytest.mark.parametrize("name", ["a\n\nb", "a\n", "a\r", "a\nother", "--all", "*", ":(glob)o*"])
def test_the_commits_that_edit_a_path_are_found_whatever_its_name(empty_repo, name):
    commits = []
    for path in (name, "plain", "other", "a"):
        (empty_repo.path / path).write_text("text")
        empty_repo.commit()
        commits.append(empty_repo.head)
    with closing(Repository(empty_repo.path)) as repo:
        assert repo.commits_editing("HEAD", [name]) == commits[:1]
        assert repo.commits_editing("HEAD", ["plain", name]) == commits[1::-1]
