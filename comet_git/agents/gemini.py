"""Gemini CLI, driven through its `stream-json` output."""

import json
import re
from typing import Any

from comet_git.agents.base import Access
from comet_git.agents.gemini_events import WRITE_TOOLS, GeminiReader
from comet_git.agents.installed import installed_skills
from comet_git.agents.session import Session
from comet_git.agents.workspace import furnish_workspace, guard_hooks
from comet_git.sandbox.base import Finished, Process

_ENV = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true", "NO_COLOR": "1"}
_BUILT_IN_SKILLS = ("skill-creator", "antigravity-support")
_READ_TOOLS = ["read_file", "list_directory", "glob", "grep_search"]


class Gemini(Session[GeminiReader]):
    def install(self) -> None:
        self.refuse_claude_features()
        self._skills = installed_skills(self.options.treatment, self.blobs)
        self.env = {**_ENV, **self.env}
        self.argv += ("--output-format", "stream-json")
        if self.config.model:
            self.argv += (f"--model={self.config.model}",)
        settings = {
            # With the check on, it would refuse to start in a folder that we tell it to distrust.
            "security": {
                "auth": {"selectedType": "gemini-api-key"},
                "folderTrust": {"enabled": False},
            },
            "privacy": {"usageStatisticsEnabled": False},
            # It waits five seconds before the second attempt, and longer before each further one.
            "general": {"enableAutoUpdate": False, "maxAttempts": 2},
            "advanced": {"ignoreLocalEnv": True},
            "model": {"maxSessionTurns": self.options.max_steps or -1},
            **(self._full_access() if self.options.access is Access.FULL else self._restricted()),
        }
        home = self.sandbox.home / ".gemini"
        home.mkdir(exist_ok=True)
        (home / "settings.json").write_text(json.dumps(settings))

    def _full_access(self) -> dict[str, Any]:
        sandbox, treatment = self.sandbox, self.options.treatment
        furnish_workspace(sandbox, self.kind, treatment, self.blobs)
        self.argv += ("--approval-mode", "yolo")
        guard = guard_hooks(sandbox, treatment, self.blobs, self.folder, "|".join(WRITE_TOOLS))
        ours = {skill.declared for skill in self._skills.values()}
        return {
            "skills": {"disabled": [name for name in _BUILT_IN_SKILLS if name not in ours]},
            "hooks": {"BeforeTool": guard},
        }

    def _restricted(self) -> dict[str, Any]:
        # In a folder that it distrusts, it loads no settings, hooks or instructions.
        self.env["GEMINI_CLI_TRUST_WORKSPACE"] = "false"
        return {
            "tools": {"core": _READ_TOOLS if self.options.access is Access.READ_ONLY else []},
            "skills": {"enabled": False},
            "experimental": {"enableAgents": False},
        }

    def prepare(
        self, message: str, timeout: float, call_skill: str | None
    ) -> tuple[Process, GeminiReader]:
        text = self.with_reply_schema(message)
        if self.options.access is Access.NO_TOOLS:
            # It would replace `@path` with that file's content.
            text = re.sub(r"(?<!\\)@", r"\\@", text)
        if call_skill:
            # Without a terminal it has no syntax for this: `/name` reaches the model as text.
            skill = self._skills.get(call_skill)
            name = skill.declared if skill else call_skill
            text = f'First call activate_skill for "{name}". Then:\n\n{text}'
        reader = GeminiReader(self._skills.values())
        argv = (*self.argv, *((f"--resume={self.session}",) if self.session else ()))
        process = Process(argv, timeout, self.env, text, on_line=lambda line, _: reader.feed(line))
        return process, reader

    def conclude(self, reader: GeminiReader, finished: Finished) -> None:
        reader.feed_exit(finished.exit_code, finished.stderr)
