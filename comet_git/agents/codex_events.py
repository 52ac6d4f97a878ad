"""The output of `codex exec --json`, and the session file that holds what it leaves out."""

import re
import shlex
from collections.abc import Iterable

from comet_git.agents.installed import InstalledSkill
from comet_git.agents.lenient_json import LenientJson
from comet_git.agents.turn_reader import LONGEST_CALL, Reader, fault_for_status
from comet_git.model.events import Event, EventKind, Fault, FaultKind, Usage

_NO_CALLS = ("", "agent_message", "reasoning", "error")
_OFFERED = re.compile(r"([^/\n]+)/SKILL\.md\)$", re.MULTILINE)
_INJECTED = re.compile(r"<skill>\n<name>.*</name>\n<path>.*/([^/\n]+)/SKILL\.md</path>")
_FAULTS = {
    "unauthorized": FaultKind.CREDENTIALS,
    "usage_limit_exceeded": FaultKind.QUOTA,
    "rate_limit_exceeded": FaultKind.RATE_LIMIT,
    "server_overloaded": FaultKind.RATE_LIMIT,
    "internal_server_error": FaultKind.UNREACHABLE,
    "other": FaultKind.UNREACHABLE,
    "model_not_found": FaultKind.PROGRAM,
    "bad_request": FaultKind.PROGRAM,
}


def _unwrapped(command: str) -> str:
    """`ls` from `/bin/bash -lc ls`."""
    try:
        words = shlex.split(command) if len(command) < LONGEST_CALL else []
    except ValueError:
        return command
    return words[2] if len(words) == 3 and words[1] in ("-lc", "-c") else command


class CodexReader(Reader):
    def __init__(self, skills: Iterable[InstalledSkill], sent: str) -> None:
        super().__init__()
        self.steps = 0
        self._skills = tuple(skills)
        self._sent = sent

    def feed(self, line: str) -> None:
        data = LenientJson.line(line)
        match data["type"].text:
            case "thread.started":
                self.began, self.session = True, data["thread_id"].text or None
            case "item.started":
                self._start(data["item"])
            case "item.completed":
                self._complete(data["item"])
            case "turn.completed":
                self.completed = True
                self._count(data["usage"])
            case "turn.failed":
                self.failure = data["error"]["message"].text or "the turn failed"

    def _count(self, used: LenientJson) -> None:
        self.total = Usage(used["input_tokens"].count, used["output_tokens"].count)
        self.cached_tokens = used["cached_input_tokens"].count

    def _start(self, item: LenientJson) -> None:
        kind = item["type"].text
        if kind in _NO_CALLS:
            return
        self.steps += 1
        if kind == "command_execution":
            command = _unwrapped(item["command"].text)
            given = LenientJson({"command": command}).json
            self.call(Event(EventKind.COMMAND, command, kind, given), item["id"].text)
        elif kind != "file_change":
            tool = item["tool"].text or kind
            self.call(Event(EventKind.TOOL, tool, tool, item.json), item["id"].text)

    def _complete(self, item: LenientJson) -> None:
        kind, output = item["type"].text, item["aggregated_output"].text
        ok = item["status"].text in ("", "completed") and not item["exit_code"]
        if kind == "agent_message":
            self.say(item["text"].text)
        elif kind == "file_change":
            for change in item["changes"].items:
                path = change["path"].text
                self.call(Event(EventKind.WRITE, path, "apply_patch", change.json, ok=ok))
        else:
            if not self.pending(item["id"].text):
                self._start(item)
            self.settle(item["id"].text, output, ok=ok)
        # It has no Skill tool. Listing or searching for the file is not reading it.
        if ok and "SKILL.md" in item["command"].text:
            for skill in self._skills:
                if skill.is_shown_in(output):
                    self.call(Event(EventKind.SKILL, skill.folder, kind))

    def feed_session(self, line: str) -> None:
        """Takes a line that this turn added to the session file."""
        data = LenientJson.line(line)
        payload = data["payload"]
        match data["type"].text, payload["type"].text:
            case "session_meta", _:
                self.version, self.offered_skills = payload["cli_version"].text or None, ()
            case "turn_context", _:
                self.model = payload["model"].text or None
            case "response_item", "message":
                for part in payload["content"].items:
                    self._context(payload["role"].text, part["text"].text)
            case "event_msg", "token_count" if payload["info"]:
                self._count(payload["info"]["total_token_usage"])
            case "event_msg", "task_complete" if payload["error"]:
                self._fail(payload["error"]["codex_error_info"], payload["error"]["message"].text)

    def _context(self, role: str, text: str) -> None:
        if role == "developer" and text.startswith("<skills_instructions>"):
            self.offered_skills = tuple(_OFFERED.findall(text))
        elif role == "user" and text != self._sent and (called := _INJECTED.match(text)):
            self.call_first(Event(EventKind.SKILL, called[1], "skill"))

    def _fail(self, info: LenientJson, words: str) -> None:
        if kind := _FAULTS.get(info.text):
            self.fault = Fault(kind, words)
        for details in map(LenientJson, info.fields.values()):
            if "http_status_code" in details.fields:
                self.fault = fault_for_status(details["http_status_code"].count, words)
