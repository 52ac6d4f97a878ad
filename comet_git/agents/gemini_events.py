"""Gemini CLI's `stream-json` output."""

import re
from collections.abc import Iterable

from comet_git.agents.installed import InstalledSkill, folders_by_name
from comet_git.agents.lenient_json import LenientJson
from comet_git.agents.turn_reader import ChunkReader, fault_for_status
from comet_git.model.events import Event, EventKind, Fault, FaultKind, Usage

WRITE_TOOLS = ("write_file", "replace")

_FAULTS = {
    "FatalAuthenticationError": FaultKind.CREDENTIALS,
    "TerminalQuotaError": FaultKind.QUOTA,
    "RetryableQuotaError": FaultKind.RATE_LIMIT,
    "ModelNotFoundError": FaultKind.PROGRAM,
}
# The program exits with the HTTP status, of which one byte survives.
_STATUSES = {
    status % 256: status for status in (400, 401, 402, 403, 404, 408, 429, 500, 502, 503, 504)
}
_LOGGED_ERROR = re.compile(r"^Error when talking to Gemini API .*?\.json (\w+)", re.MULTILINE)
_FAILED_COMMAND = re.compile(r"Command exited with code: [1-9]")


class GeminiReader(ChunkReader):
    def __init__(self, skills: Iterable[InstalledSkill]) -> None:
        super().__init__()
        self._folders = folders_by_name(skills)
        self._error_type = ""

    def feed(self, line: str) -> None:
        data = LenientJson.line(line)
        match data["type"].text:
            case "init":
                self.began, self.session = True, data["session_id"].text or None
                self.model = data["model"].text or None
            case "message" if data["role"].text == "assistant":
                self.add_chunk(data["content"].text)
            case "tool_use":
                self.end_message()
                event = self._event(data["tool_name"].text, data["parameters"])
                self.call(event, data["tool_id"].text)
            case "tool_result":
                output = data["output"].text or data["error"]["message"].text
                ok = data["status"].text == "success" and not _FAILED_COMMAND.match(output)
                self.settle(data["tool_id"].text, output, ok=ok)
            case "result":
                self._result(data)

    def _event(self, tool: str, given: LenientJson) -> Event:
        kind, text = EventKind.TOOL, tool
        if tool == "activate_skill":
            kind, text = EventKind.SKILL, self._folders.get(given["name"].text, given["name"].text)
        elif tool == "run_shell_command":
            kind, text = EventKind.COMMAND, given["command"].text
        elif tool in WRITE_TOOLS:
            kind, text = EventKind.WRITE, given["file_path"].text
        return Event(kind, text, tool, given.json)

    def _result(self, data: LenientJson) -> None:
        self.completed, stats = True, data["stats"]
        read = stats["input_tokens"].count
        # Thinking is billed as output, but shows only in the total.
        written = max(stats["output_tokens"].count, stats["total_tokens"].count - read)
        self.usage, self.cached_tokens = Usage(read, written), stats["cached"].count
        # With `auto`, the model that wrote most is the one that did the work.
        if models := stats["models"].fields:
            busiest = max(models, key=lambda name: stats["models"][name]["output_tokens"].count)
            self.model = LenientJson(busiest).text
        if data["status"].text != "success":
            self._error_type = data["error"]["type"].text
            self.out_of_turns = self._error_type == "FatalTurnLimitedError"
            self.failure = data["error"]["message"].text or "the turn failed"

    def feed_exit(self, code: int | None, stderr: str) -> None:
        """The stream gives most errors no type; the exit code and the logged error's class do."""
        if self.failure is None or self.out_of_turns:
            return
        logged = _LOGGED_ERROR.findall(stderr)
        if kind := _FAULTS.get(self._error_type) or _FAULTS.get(logged[-1] if logged else ""):
            self.fault = Fault(kind, self.failure)
        elif logged and "API_KEY_INVALID" in stderr:
            # Google refuses a bad key with status 400 and this reason.
            self.fault = Fault(FaultKind.CREDENTIALS, self.failure)
        elif logged or code in _STATUSES:
            self.fault = fault_for_status(_STATUSES.get(code or 0, 0), self.failure)
