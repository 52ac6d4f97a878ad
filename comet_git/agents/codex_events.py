"""The output of `codex exec --json`, and the session files that hold what it leaves out."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from comet_git.agents.installed import InstalledSkill
from comet_git.agents.lenient_json import LenientJson
from comet_git.agents.turn_reader import LONGEST_CALL, Reader, fault_for_status
from comet_git.model.events import Event, EventKind, Fault, FaultKind, Usage

_NO_CALLS = ("", "agent_message", "reasoning", "error")
_CALLS = ("command_execution", "mcp_tool_call", "collab_tool_call", "web_search", "todo_list")
_RETRY = re.compile(r"Reconnecting\.\.\. \S+ \((?:unexpected status (\d+))?")
_REFUSALS = ("bad_request", "invalid_prompt", "cyber_policy")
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
}


def _unwrapped(command: LenientJson) -> str:
    """Return the command inside a shell wrapper, such as `ls` from `/bin/bash -c ls`.

    The stream gives the command as text, and a session file as a list.
    """
    words, text = [word.text for word in command.items], command.text
    with suppress(ValueError):
        words = words or (shlex.split(text) if len(text) < LONGEST_CALL else [])
    if len(words) == 3 and words[1] in ("-lc", "-c"):
        return words[2]
    return text or shlex.join(words)


def _command(text: str, tool: str = "command_execution") -> Event:
    return Event(EventKind.COMMAND, text, tool, LenientJson({"command": text}).json)


def _succeeded(item: LenientJson) -> bool:
    return item["status"].text in ("", "completed") and not item["exit_code"]


def _fault(error: LenientJson) -> Fault | None:
    info, words = error["codex_error_info"], error["message"].text
    for details in map(LenientJson, info.fields.values()):
        if "http_status_code" in details.fields:
            return fault_for_status(details["http_status_code"].count, words)
    # It passes on the body of a 400 that it has no name for.
    if info.text in _REFUSALS or (info.text == "other" and LenientJson.line(words)["error"]):
        return fault_for_status(400, words)
    return Fault(_FAULTS[info.text], words) if info.text in _FAULTS else None


class CodexReader(Reader):
    def __init__(self, skills: Iterable[InstalledSkill], sent: str, seen: set[str]) -> None:
        """Start reading a turn.

        `seen` lasts for the conversation, since a forked subagent's file repeats its parent's.
        """
        super().__init__()
        self.subagents: set[str] = set()
        self._skills = tuple(skills)
        self._sent = sent
        self._seen = seen

    def take(self, data: LenientJson) -> None:
        match data["type"].text:
            case "thread.started":
                self.began, self.session = True, data["thread_id"].text or None
            case "item.started":
                self._start(data["item"])
            case "item.completed":
                self._complete(data["item"])
            case "error" if retry := _RETRY.match(data["message"].text):
                self.request_failed(fault_for_status(int(retry[1] or 0), data["message"].text))
            case "turn.completed":
                self.completed = True
                self.request_succeeded()
                self._count(data["usage"])
            case "turn.failed":
                self.failure = data["error"]["message"].text or "the turn failed"
            case other if other != "item.updated":
                self.pass_over(other, data)

    def _count(self, used: LenientJson) -> None:
        self.total = Usage(used["input_tokens"].count, used["output_tokens"].count)
        self.cached_tokens = used["cached_input_tokens"].count

    def _start(self, item: LenientJson) -> None:
        kind = item["type"].text
        if kind in _NO_CALLS:
            return
        self.request_succeeded()
        self.steps += 1
        if kind == "command_execution":
            self.call(_command(_unwrapped(item["command"])), item["id"].text)
        elif kind != "file_change":
            tool = item["tool"].text or kind
            self.call(Event(EventKind.TOOL, tool, tool, item.json), item["id"].text)
        if kind not in _CALLS:
            self.pass_over(kind, item)

    def _complete(self, item: LenientJson) -> None:
        kind = item["type"].text
        if kind == "agent_message":
            self.request_succeeded()
            self.say(item["text"].text)
        elif kind == "file_change":
            for change in item["changes"].items:
                self._wrote(change["path"].text, change, ok=_succeeded(item))
        elif kind not in _NO_CALLS:
            if not self.knows(item["id"].text):
                self._start(item)
            self._finished(item)
            if item["tool"].text == "spawn_agent":
                self.subagents |= {thread.text for thread in item["receiver_thread_ids"].items}

    def _wrote(self, path: str, change: LenientJson, *, ok: bool) -> None:
        self.call(Event(EventKind.WRITE, path, "apply_patch", change.json, ok=ok))

    def _finished(self, item: LenientJson) -> None:
        output = item["aggregated_output"].text
        self.settle(item["id"].text, output, ok=_succeeded(item))
        # It has no Skill tool. Listing or searching for the file is not reading it.
        if "SKILL.md" in item["command"].json:
            for skill in self._skills:
                if skill.is_shown_in(output):
                    self.call(Event(EventKind.SKILL, skill.folder, "command_execution"))

    def _is_new(self, data: LenientJson) -> bool:
        payload = data["payload"]
        ids = [payload["item"]["id"], *(payload[k] for k in ("call_id", "response_id", "turn_id"))]
        key = "/".join(part.text[:100] for part in (data["type"], payload["type"], *ids))
        new = key not in self._seen
        self._seen.add(key)
        self.now = payload["started_at_ms"].time or data["timestamp"].time or self.now
        return new

    def take_own(self, data: LenientJson) -> None:
        """Take a line that this turn added to the main agent's session file."""
        payload, new = data["payload"], self._is_new(data)
        match data["type"].text, payload["type"].text:
            case "session_meta", _:
                self.version, self.offered_skills = payload["cli_version"].text or None, ()
            case "turn_context", _:
                self.model = payload["model"].text or None
            case "response_item", "message":
                for part in payload["content"].items:
                    self._context(payload["role"].text, part["text"].text)
            case "response_item", "function_call" if new:
                self._typed(payload)
            case "event_msg", "token_count" if payload["info"]:
                self._count(payload["info"]["total_token_usage"])
            case "event_msg", "task_complete" if payload["error"]:
                self.fault = _fault(payload["error"])

    def take_subagents(self, data: LenientJson) -> None:
        """Take a line of a subagent's session file. The stream has none of its work."""
        payload = data["payload"]
        if not self._is_new(data):
            return
        match data["type"].text, payload["type"].text:
            case "response_item", "function_call":
                self._typed(payload)
                # Noted at its start, since it may not end before the turn does.
                if command := LenientJson.line(payload["arguments"].text)["cmd"].text:
                    self.call(_command(command), payload["call_id"].text)
            case "event_msg", "item_completed":
                self._subagent_item(payload["item"])
            case "token_usage_record", _:
                used = payload["usage"]
                self.delegated += Usage(used["input_tokens"].count, used["output_tokens"].count)
                self.delegated_cached_tokens += used["cached_input_tokens"].count
            case "event_msg", "task_complete" if payload["error"]:
                self.subagent_failed(_fault(payload["error"]))

    def _subagent_item(self, item: LenientJson) -> None:
        kind = item["type"].text
        if kind == "CommandExecution":
            if not self.knows(item["id"].text):
                self.call(_command(_unwrapped(item["command"])), item["id"].text)
            self._finished(item)
        elif kind == "FileChange":
            for path in item["changes"].fields:
                self._wrote(LenientJson(path).text, item["changes"][path], ok=_succeeded(item))
        elif tool := item["tool"].text:
            self.call(Event(EventKind.TOOL, tool, tool, item.json, ok=_succeeded(item)))
        else:
            self.pass_over(kind, item)

    def _typed(self, call: LenientJson) -> None:
        """Record what is typed into a running shell, which no other event tells, nor its exit."""
        typed = LenientJson.line(call["arguments"].text)["chars"].text.strip()
        if call["name"].text == "write_stdin" and typed:
            self.call(replace(_command(typed, "write_stdin"), ok=False, unfinished=True))

    def _context(self, role: str, text: str) -> None:
        if role == "developer" and text.startswith("<skills_instructions>"):
            self.offered_skills = tuple(_OFFERED.findall(text))
        elif role == "user" and text != self._sent and (called := _INJECTED.match(text)):
            self.call_first(Event(EventKind.SKILL, called[1], "skill"))
