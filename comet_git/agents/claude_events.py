"""Claude Code's `stream-json` output."""

import re

from comet_git.agents.lenient_json import LenientJson
from comet_git.agents.turn_reader import Reader, fault_for_status
from comet_git.model.events import Event, EventKind, Fault, FaultKind, Usage

QUESTION_TOOL = "AskUserQuestion"
WRITE_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")

_CALLED = re.compile(r"<command-name>/([^<\s]+)</command-name>")
_FORKED = "forked-command-"
_INPUT_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_FAULTS = {
    "authentication_failed": FaultKind.CREDENTIALS,
    "billing_error": FaultKind.QUOTA,
    "rate_limit": FaultKind.RATE_LIMIT,
}


def question_text(question: LenientJson) -> str:
    options = (
        f"- {option['label'].text}: {option['description'].text}".removesuffix(": ")
        for option in question["options"].items
    )
    return "\n".join((question["question"].text, *options))


def _event(tool: str, given: LenientJson) -> Event:
    kind, text = EventKind.TOOL, tool
    if tool == "Skill":
        kind, text = EventKind.SKILL, given["skill"].text.strip().removeprefix("/")
    elif tool in ("Bash", "Monitor") and given["command"].text:
        kind, text = EventKind.COMMAND, given["command"].text
    elif tool in WRITE_TOOLS:
        kind, text = EventKind.WRITE, given["file_path"].text or given["notebook_path"].text
    elif tool == QUESTION_TOOL:
        kind, text = EventKind.QUESTION, "\n".join(map(question_text, given["questions"].items))
    return Event(kind, text, tool, given.json)


def _text_of(content: LenientJson) -> str:
    return content.text or "\n".join(block["text"].text for block in content.items)


class ClaudeReader(Reader):
    def __init__(self, sent: str) -> None:
        super().__init__()
        self._sent = sent
        self._built_in: set[str] = set()
        self._fork = ""
        self._error = ""
        self._quota_spent = False
        self._reply_id = ""

    def feed(self, line: str) -> None:
        self.take(LenientJson.line(line))

    def take(self, data: LenientJson) -> None:
        match data["type"].text, data["subtype"].text:
            case "control_response", _:
                commands = data["response"]["response"]["commands"].items
                installed = {each["name"].text for each in commands if not each["builtin"]}
                self._built_in = {each["name"].text for each in commands} - installed
            case "system", "init":
                self._begin(data)
            case "system", "api_retry":
                # It stands only if time runs out before the model answers.
                self._error = data["error"].text
                self._fail(data["error_status"].count, f"the model's service failed: {self._error}")
            case "rate_limit_event", _:
                self._quota_spent = data["rate_limit_info"]["status"].text == "rejected"
            case "assistant", _:
                self._assistant(data)
            case "user", _:
                self._user(data)
            case "result", _:
                self._result(data)

    def _begin(self, data: LenientJson) -> None:
        self.began = True
        self.session = data["session_id"].text or None
        self.model = data["model"].text or None
        self.version = data["claude_code_version"].text or None
        if self.offered_skills is None and isinstance(data["skills"].value, list):
            names = (skill.text for skill in data["skills"].items)
            self.offered_skills = tuple(name for name in names if name not in self._built_in)

    def _assistant(self, data: LenientJson) -> None:
        message, nested = data["message"], data["parent_tool_use_id"]
        if data["error"]:
            self._error = data["error"].text
            return
        self.fault, self._error = None, ""
        if not nested and message["model"].text not in ("", "<synthetic>"):
            self.model = message["model"].text
        if message["id"].text != self._reply_id:
            self._reply_id, used = message["id"].text, message["usage"]
            read = sum(used[name].count for name in used.fields if name.endswith("input_tokens"))
            self.usage += Usage(read, used["output_tokens"].count)
            self.cached_tokens += used["cache_read_input_tokens"].count
        for block in message["content"].items:
            if block["type"].text == "text" and not nested:
                self.say(block["text"].text)
            elif block["type"].text == "tool_use" and block["name"].text != "StructuredOutput":
                self.call(_event(block["name"].text, block["input"]), block["id"].text)

    def _user(self, data: LenientJson) -> None:
        content = data["message"]["content"]
        # A called Skill replays as tags that we did not send.
        called = data["isReplay"] and content.text != self._sent and _CALLED.search(content.text)
        if called and called[1] not in self._built_in:
            self.call(Event(EventKind.SKILL, called[1], "Skill"))
        # One with `context: fork` does not replay; its subagent's messages carry its name.
        parent = data["parent_tool_use_id"].text
        if parent.startswith(_FORKED) and parent != self._fork:
            self._fork = parent
            self.call(Event(EventKind.SKILL, parent.removeprefix(_FORKED), "Skill"))
        for block in content.items:
            call_id = block["tool_use_id"].text
            if event := self.pending(call_id):
                ok = not block["is_error"]
                if event.kind is EventKind.SKILL:
                    ok = ok and data["tool_use_result"]["success"].value is not False
                self.settle(call_id, _text_of(block["content"]), ok=ok)

    def _result(self, data: LenientJson) -> None:
        self.completed, self.fault = True, None
        models = [LenientJson(each) for each in data["modelUsage"].fields.values()]
        self.total = Usage(
            sum(each[name].count for each in models for name in _INPUT_TOKENS),
            sum(each["outputTokens"].count for each in models),
            data["total_cost_usd"].amount,
        )
        self.say(data["structured_output"].json)
        words = data["result"].text or " ".join(error.text for error in data["errors"].items)
        if data["subtype"].text == "error_max_turns":
            self.out_of_turns = True
        elif data["is_error"] and (
            data["terminal_reason"].text == "api_error" or self._error in _FAULTS
        ):
            # The subtype of such a result is "success".
            self._fail(data["api_error_status"].count, words)
        elif data["is_error"]:
            self.failure = words or data["subtype"].text or "the turn ended in an error"

    def _fail(self, status: int, words: str) -> None:
        kind = _FAULTS.get(self._error)
        if kind is FaultKind.RATE_LIMIT and self._quota_spent:
            kind = FaultKind.QUOTA
        self.fault = Fault(kind, words) if kind else fault_for_status(status, words)
