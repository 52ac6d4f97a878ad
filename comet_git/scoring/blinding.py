"""The removal from a conversation of whatever would tell a judge which treatment it had."""

import re
from collections.abc import Iterator
from typing import Any

from comet_git.model.agent_kinds import INSTALL_FOLDERS
from comet_git.model.events import Event, EventKind, Transcript
from comet_git.model.skill import Treatment
from comet_git.model.wording import cut_middle

_SENTENCE_END = re.compile(r"(?<=[.!?])(?= )|(?<=\n)")
_TOP_FOLDERS = sorted(re.escape(folder.partition("/")[0]) for folder in INSTALL_FOLDERS)
_AGENT_FOLDER = re.compile(rf"(?:{'|'.join(_TOP_FOLDERS)})\b|COMET_SKILLS_DIR")
_PATH_CHARACTER = r"[^\s\"'=]"
_MAX_TEXT = 8000
_MAX_RESULT = 400
_CUT = "\n[cut]\n"


class Blinder:
    def __init__(self, treatment: Treatment) -> None:
        self._contract = (treatment.contract or "").strip()
        names = "|".join(map(re.escape, (*treatment.installed, *treatment.plugins))) or "(?!)"
        self._name = re.compile(f"(?i){names.replace(re.escape('-'), '[- ]')}")
        self._call = re.compile(rf"(?<!\S)[/$](?:{names})\b")
        self._folder = re.compile(
            rf"(?<!{_PATH_CHARACTER})"
            rf"(?:{_PATH_CHARACTER}*(?:skills|plugins)|\$\{{?COMET_SKILLS_DIR\}}?\"?)/(?:{names})\b/?"
        )

    def without_contract(self, text: str) -> str:
        return text.replace(self._contract, "") if self._contract else text

    def _names_skill(self, sentence: str) -> bool:
        names_skill = "skill" in sentence.lower() and self._name.search(sentence)
        return bool(names_skill or self._call.search(sentence))

    def prose(self, text: str) -> str:
        sentences = _SENTENCE_END.split(cut_middle(self.without_contract(text), _MAX_TEXT, _CUT))
        return "".join(
            sentence for sentence in sentences if not self._names_skill(sentence)
        ).strip()

    def _action(self, event: Event) -> dict[str, Any] | None:
        """Return a tool call as the judge sees it; None for one that reads the Skill's text.

        A Skill's script is shown without the Skill's folder.
        """
        text = cut_middle(event.text or event.input, _MAX_TEXT, _CUT)
        in_skill = self._folder.search(text) or self._folder.search(event.input[:_MAX_TEXT])
        if in_skill and (event.kind is not EventKind.COMMAND or ".md" in text):
            return None
        shown: dict[str, Any] = {event.kind.value: self._folder.sub("", text)}
        shown |= {"exit status": "not seen"} if event.unfinished else {"ok": event.ok}
        if event.kind is EventKind.TOOL:
            shown |= {"tool": event.tool, "input": self._folder.sub("", text)}
        # Other tools' results are left out: what they read is among the files, or is not for the
        # judge.
        if event.result and event.kind in (EventKind.COMMAND, EventKind.QUESTION):
            lines = self.prose(event.result).splitlines()
            kept = "\n".join(line for line in lines if not _AGENT_FOLDER.search(line))
            shown["result"] = cut_middle(kept, _MAX_RESULT, _CUT)
        return shown

    def conversation(self, transcript: Transcript) -> Iterator[dict[str, Any]]:
        """Yield all that followed the first message, which holds the prompt and the contract."""
        for index, turn in enumerate(transcript.turns):
            if index:
                yield {"user": self.prose(turn.message)}
            for event in turn.events:
                if event.kind is EventKind.MESSAGE:
                    if said := self.prose(event.text):
                        yield {"agent": said}
                elif event.kind is not EventKind.SKILL and (action := self._action(event)):
                    yield action
