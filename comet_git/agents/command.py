"""Any program as an agent: a message on stdin, JSON lines on stdout."""

import json
import uuid

from comet_git.agents.command_events import CommandReader
from comet_git.agents.session import Session
from comet_git.agents.workspace import add_instructions, write_plugins, write_skills_apart
from comet_git.git.materialize import write_files
from comet_git.model.events import Fault, FaultKind
from comet_git.sandbox.base import Finished, Process

MODEL_UNREACHABLE = 75


class CommandAgent(Session[CommandReader]):
    _turn = 0

    def install(self) -> None:
        options, treatment = self.options, self.options.treatment
        skills = write_skills_apart(treatment, self.blobs, self.folder)
        write_files(treatment.guide_files, self.blobs, self.sandbox.workspace)
        add_instructions(self.sandbox.workspace, self.kind, treatment)
        self.env |= {
            "COMET_SKILLS_DIR": self.sandbox.inside(skills),
            "COMET_ROLE": options.role.value,
            "COMET_ACCESS": options.access.name.lower(),
        }
        if write_plugins(treatment.plugins, self.blobs, self.folder / "plugins"):
            self.env["COMET_PLUGINS_DIR"] = self.sandbox.inside(self.folder / "plugins")
        optional = {
            "COMET_MODEL": self.config.model,
            "COMET_MAX_STEPS": options.max_steps,
            "COMET_ALLOWED_TOOLS": "\n".join(options.allowed_tools),
            "COMET_REPLY_SCHEMA": options.reply_schema and json.dumps(options.reply_schema),
        }
        self.env |= {name: str(value) for name, value in optional.items() if value}

    def prepare(
        self, message: str, timeout: float, call_skill: str | None
    ) -> tuple[Process, CommandReader]:
        if self.session is None:
            self.session, self._turn = str(uuid.uuid4()), 0
        self._turn += 1
        env = {**self.env, "COMET_SESSION": self.session, "COMET_TURN": str(self._turn)}
        if call_skill:
            env["COMET_CALL_SKILL"] = call_skill
        reader = CommandReader()
        process = Process(
            self.argv, timeout, env, stdin=message, on_line=lambda line, _: reader.feed(line)
        )
        return process, reader

    def conclude(self, reader: CommandReader, finished: Finished) -> None:
        if finished.exit_code == MODEL_UNREACHABLE and not reader.fault:
            words = f"the agent could not reach its model: {finished.stderr.strip()}"
            reader.fault = Fault(FaultKind.UNREACHABLE, words.removesuffix(": "))
