"""Codex, driven through `codex exec --json`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from comet_git.agents.base import Access
from comet_git.agents.codex_events import CodexReader
from comet_git.agents.installed import installed_skills
from comet_git.agents.session import RETRIES, OutOfSteps, Session, Unsupported
from comet_git.agents.workspace import furnish_workspace, guard_hooks
from comet_git.sandbox.base import Finished, Process, Stdin

_LONGEST_LINE = 8 << 20
_FEATURES_OFF = (
    "plugins",
    "apps",
    "memories",
    # With these, the model sees no descriptions, and a dead server is tried for ever.
    "omit_skill_descriptions",
    "unbounded_connection_retries",
)
_TOOL_FEATURES = ("shell_tool", "view_image", "multi_agent", "image_generation", "sleep_tool")
_REFUSE = [{"hooks": [{"type": "command", "command": "echo No tools here. >&2; exit 2"}]}]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


class Codex(Session[CodexReader]):
    def install(self) -> None:
        self.refuse_claude_features()
        self._skills = installed_skills(self.options.treatment, self.blobs)
        self._home = self.sandbox.home / ".codex"
        self._read_up_to: dict[Path, int] = {}
        settings = self._settings()
        if self.options.access is Access.FULL:
            self._grant_full_access(settings)
        else:
            self._restrict(settings)
        self._home.mkdir(exist_ok=True)
        text = "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items())
        (self._home / "config.toml").write_text(text, encoding="utf-8")
        if self.options.access is Access.READ_ONLY:
            self._confirm_own_sandbox()
        self.argv += ("exec", "--json", "--skip-git-repo-check")
        if "hooks" in settings:
            self.argv += ("--dangerously-bypass-hook-trust",)
        if self.config.model:
            self.argv += (f"--model={self.config.model}",)

    def _settings(self) -> dict[str, Any]:
        provider = {
            "name": "comet",
            "base_url": self.env.get("OPENAI_BASE_URL", "https://api.openai.com/v1"),
            "wire_api": "responses",
            "request_max_retries": 0,
            "stream_max_retries": RETRIES,
        }
        for key in ("OPENAI_API_KEY", "CODEX_API_KEY"):
            if key in self.env:
                provider["env_key"] = key
        return {
            "model_provider": "comet",
            "model_providers": {"comet": provider},
            "approval_policy": "never",
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "skills": {"bundled": {"enabled": False}},
            "features": dict.fromkeys(_FEATURES_OFF, False),
        }

    def _grant_full_access(self, settings: dict[str, Any]) -> None:
        sandbox, treatment = self.sandbox, self.options.treatment
        furnish_workspace(sandbox, self.kind, treatment, self.blobs)
        # Its own sandbox forbids commits, and cannot start in a container.
        settings["sandbox_mode"] = "danger-full-access"
        settings["projects"] = {sandbox.inside(sandbox.workspace): {"trust_level": "trusted"}}
        if guard := guard_hooks(sandbox, treatment, self.blobs, self.folder, "apply_patch"):
            settings["hooks"] = {"PreToolUse": guard}

    def _restrict(self, settings: dict[str, Any]) -> None:
        sandbox = self.sandbox
        planted = sandbox.workspace.glob(".*/skills/**/SKILL.md")
        settings["skills"] |= {
            "include_instructions": False,
            "config": [{"path": sandbox.inside(path), "enabled": False} for path in planted],
        }
        settings |= {
            "sandbox_mode": "read-only",
            "web_search": "disabled",
            "project_doc_max_bytes": 0,
            "projects": {sandbox.inside(sandbox.workspace): {"trust_level": "untrusted"}},
        }
        if self.options.access is Access.NO_TOOLS:
            settings["features"] |= dict.fromkeys(_TOOL_FEATURES, False)
            # Some tools have no switch.
            settings["hooks"] = {"PreToolUse": _REFUSE}

    def _confirm_own_sandbox(self) -> None:
        """It reads files with shell commands, so without its sandbox it would judge unseen."""
        tried = self.sandbox.run(Process((*self.argv, "sandbox", "true"), 60, self.env))
        if tried.exit_code:
            raise Unsupported(
                "cannot be read-only here, because its own sandbox does not start "
                f"({tried.stderr.strip()[-300:]}); give this role another kind of agent"
            )

    def prepare(
        self, message: str, timeout: float, call_skill: str | None
    ) -> tuple[Process, CodexReader]:
        # Not `--output-schema`: the service refuses any schema that has an optional field.
        text = self.with_reply_schema(message)
        if call_skill:
            skill = self._skills.get(call_skill)
            text = f"${skill.declared if skill else call_skill} {text}"
        reader = CodexReader(self._skills.values(), text)

        def on_line(line: str, _: Stdin) -> None:
            reader.feed(line)
            if self.options.max_steps and reader.steps > self.options.max_steps:
                raise OutOfSteps

        argv = (*self.argv, *(("resume", self.session) if self.session else ()), "-")
        return Process(argv, timeout, self.env, text, on_line=on_line), reader

    def conclude(self, reader: CodexReader, finished: Finished) -> None:
        for path in self._home.glob("sessions/*/*/*/rollout-*.jsonl"):
            if reader.session and path.stem.endswith(reader.session):
                for line in self._new_lines(path):
                    reader.feed_session(line)

    def _new_lines(self, path: Path) -> Iterator[str]:
        # The agent can write here, and could have left a pipe or a link to a file of ours.
        if not (path.is_file() and path.resolve().is_relative_to(self.sandbox.home.resolve())):
            return
        with suppress(OSError), path.open("rb") as file:
            file.seek(self._read_up_to.get(path, 0))
            while line := file.readline(_LONGEST_LINE):
                yield line.decode(errors="replace")
            self._read_up_to[path] = file.tell()
