import pytest

from comet_git.git.repository import Repository
from comet_git.model.errors import BadInput
from comet_git.project.project import Projects


class Reader:
    """Commits the work tree, and reads that commit as every command does."""

    def __init__(self, repo):
        self.repo = repo
        self.opened = []

    def project(self):
        head = self.repo.commit()
        self.opened.append(Repository(self.repo.path))
        return Projects(self.opened[-1]).at(head)

    def inputs(self, skill="skills/greet"):
        return self.project().inputs(skill)

    def tasks(self, skill="skills/greet"):
        return {name: cell.task for name, cell in self.inputs(skill).as_written.items()}

    def cells(self, skill="skills/greet", treatment="skill"):
        return {cell.task.id: cell.fingerprint for cell in self.inputs(skill).cells[treatment]}

    def refusal(self, skill="skills/greet"):
        with pytest.raises(BadInput) as caught:
            self.inputs(skill)
        return caught.value

    def override(self, skill="skills/greet", **keys):
        self.repo.configure(skills={"overrides": {skill: keys}})

    def link(self, path, target):
        (self.repo.path / path).parent.mkdir(parents=True, exist_ok=True)
        (self.repo.path / path).unlink(missing_ok=True)
        (self.repo.path / path).symlink_to(target)

    def submodule(self, path):
        (self.repo.path / path).mkdir(parents=True)
        self.repo.git("update-index", "--add", "--cacheinfo", f"160000,{self.repo.head},{path}")


@pytest.fixture
def read(repo):
    reader = Reader(repo)
    yield reader
    for repository in reader.opened:
        repository.close()
