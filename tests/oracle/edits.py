"""What an author commits: edits of a config and Skills held in memory, and their files."""

import json
from dataclasses import replace

from tests.oracle.model import EXTRA_FILE, Policy, Skill, covers, merge_bases
from tests.support.repos import CONFIG, SHELL_AGENT

# The words that a Skill of each quality writes. A task asks for one of them.
STEPS = {
    "working": "echo easy hard",
    "partial": "echo easy",
    "flaky": 'echo easy; [ "$LUCK" = 0 ] || echo hard',
    "broken": "echo nothing",
}
MOST_SKILLS = 4


def trial_passes(installed, task, lucky):
    quality, word = installed[2][0], task[1]
    return {"working": True, "partial": word == "easy", "flaky": word == "easy" or lucky}.get(
        quality, False
    )


class Draft:
    """The next commit's content. Each public method is a step; `mark` is new each time, and a
    Skill is named by its position, which a move keeps."""

    def __init__(self, parent, mark):
        self.parent, self.mark = parent, mark
        self.config = parent.config if parent else None
        self.skills = dict(parent.skills) if parent else {}

    def _path(self, index):
        return list(self.skills)[index % len(self.skills)]

    def _change(self, index, **fields):
        path = self._path(index)
        self.skills[path] = replace(self.skills[path], **fields)

    def _relocate(self, index, target):
        if target not in self.skills:
            path = self._path(index)
            self.skills = {target if p == path else p: skill for p, skill in self.skills.items()}
            self._change(index, name=target.rpartition("/")[2])

    def _elsewhere(self, index):
        folder, name = self._path(index).split("/")
        return f"{'lab' if folder == 'skills' else 'skills'}/{name}"

    def _tasks(self, index):
        return self.skills[self._path(index)].tasks

    def readme(self):
        pass

    def add(self, quality):
        name = f"s{self.mark}"
        tasks = tuple((word, (name, word, 0)) for word in ("easy", "hard"))
        if len(self.skills) < MOST_SKILLS:
            self.skills[f"skills/{name}"] = Skill(name, name, (quality, self.mark), tasks)

    def edit(self, index, quality):
        self._change(index, body=(quality, self.mark))

    def revert(self, index):
        path = self._path(index)
        earlier = (commit.skills.get(path) for commit in self.parent.first_parents())
        now = self.skills[path]
        self.skills[path] = next((skill for skill in earlier if skill and skill != now), now)

    def remove(self, index):
        if len(self.skills) > 1:
            del self.skills[self._path(index)]

    def move(self, index):
        self._relocate(index, self._elsewhere(index))

    def rename(self, index):
        self._relocate(index, f"skills/r{self.mark}")

    def copy(self, index):
        if len(self.skills) < MOST_SKILLS:
            self.skills.setdefault(self._elsewhere(index), self.skills[self._path(index)])

    def extra_file(self, index):
        self._change(index, extra=f"Note {self.mark}\n")

    def copy_task(self, index):
        tasks = self._tasks(index)
        self._change(index, tasks=(*tasks, (f"same{self.mark}", tasks[0][1])))

    def add_task(self, index):
        content = (self.skills[self._path(index)].family, "hard", self.mark)
        self._change(index, tasks=(*self._tasks(index), (f"hard{self.mark}", content)))

    def remove_task(self, index):
        self._change(index, tasks=tuple(t for t in self._tasks(index) if t[1][1] == "easy"))

    def weaken_task(self, index):
        tasks = tuple(
            (folder, (family, "easy", self.mark if word == "hard" else mark))
            for folder, (family, word, mark) in self._tasks(index)
        )
        self._change(index, tasks=tasks)

    def init(self):
        self.config = self.config or Policy(min_trials=1)

    def set(self, key, value):
        if self.config:
            self.config = replace(self.config, **{key: value})

    def toggle(self, key, entry):
        if self.config:
            self.set(key, getattr(self.config, key) ^ {entry})

    def exclude(self, index):
        self.toggle("exclude", self._path(index))

    def include(self, index):
        if self.config:
            kept = (each for each in self.config.exclude if not covers([each], self._path(index)))
            self.set("exclude", frozenset(kept))


def merged(ours, theirs):
    """Return a draft of the merge. Our side wins a conflict."""
    base, draft = merge_bases(ours, theirs)[0], Draft(ours, None)
    if ours.config == base.config:
        draft.config = theirs.config
    for path in {**ours.skills, **theirs.skills}:
        if ours.skills.get(path) == base.skills.get(path):
            draft.skills[path] = theirs.skills.get(path)
    draft.skills = {path: skill for path, skill in draft.skills.items() if skill} or ours.skills
    return draft


def config_text(policy):
    gate = {key: sorted(v) if isinstance(v, frozenset) else v for key, v in vars(policy).items()}
    skills = {key: gate.pop(key) for key in ("exclude", "ignore")}
    # The script is in the command, so that a commit with no config lacks no file of the agent's.
    agent = {"kind": "command", "command": ["sh", "-c", SHELL_AGENT], "env": ["LUCK"]}
    setup = {"agent": agent, "sandbox": {"kind": "local"}, "eval": {"trials": 1}}
    return json.dumps({"version": 1, **setup, "skills": skills, "gate": gate}, indent=1)


def file_texts(draft):
    texts = {CONFIG: config_text(draft.config)} if draft.config else {}
    for path, skill in draft.skills.items():
        quality, mark = skill.body
        texts[f"{path}/SKILL.md"] = (
            f"---\nname: {skill.name}\ndescription: Does {skill.family}.\n---\n"
            f"$ ({STEPS[quality]}) > out.txt # {mark}\n"
        )
        if skill.extra:
            texts[f"{path}/{EXTRA_FILE}"] = skill.extra
        for folder, (family, word, mark) in skill.tasks:
            checks = [{"file": "out.txt", "contains": word}]
            task = {"prompt": f"Do {family}, take {mark}.", "checks": checks}
            texts[f"{path}/evals/{folder}/task.yaml"] = json.dumps(task)
    return texts
