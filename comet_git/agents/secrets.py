"""Taking secrets out of text before it is stored or shown."""

import base64
import json
import operator
import re
from collections.abc import Iterable
from itertools import takewhile
from urllib.parse import quote

from comet_git.agents.environment import forwarded
from comet_git.model.agent import AgentConfig
from comet_git.model.agent_kinds import KINDS

REDACTED = "[redacted]"

# Shorter values are switches such as "1" or "true"; blanking those would ruin the text.
_SHORTEST_SECRET = 6
_SHORTEST_PART = 10

_TOKEN_SHAPES = re.compile(
    r"""
      -----BEGIN[ A-Z]{0,30}PRIVATE\ KEY-----.*?(?:-----END[ A-Z]{0,30}PRIVATE\ KEY-----|\Z)
    | (?<![\w-])(?:
          sk-[\w-]{20,}                             # Anthropic, OpenAI
        | [sr]k_(?:live|test)_\w{16,}               # Stripe
        | AIza[\w-]{35} | ya29\.[\w.-]{20,}         # Google
        | gh[pousr]_\w{30,} | github_pat_\w{30,}
        | glpat-[\w-]{20,}
        | xox[abeprs]-[\w-]{10,}                    # Slack
        | (?:AKIA|ASIA)[A-Z0-9]{16}\b               # AWS
        | (?:npm|hf)_[A-Za-z0-9]{30,} | pypi-[\w-]{50,} | lsv2_\w{30,}
        | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*        # JSON Web Token
      )
    | (?<=Bearer\ )[\w.~+/-]{20,}=*
    | (?<=://)[^\s/:@]{0,200}:[^\s/@]{1,200}(?=@)   # a password in a URL
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def _spellings(secret: str) -> set[str]:
    encoded = base64.b64encode(secret.encode(errors="replace")).decode().rstrip("=")
    return {secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"), encoded}


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(operator.eq, one, other)))


def _without_beginnings(text: str, secret: str, mark: str) -> str:
    """Blanks the secret, also where the text was cut before its end."""
    first, *rests = text.split(secret[:_SHORTEST_PART])
    tail = secret[_SHORTEST_PART:]
    return mark.join([first, *(rest[_shared_length(rest, tail) :] for rest in rests)])


def redact(text: str, configs: Iterable[AgentConfig]) -> str:
    """Blanks these agents' variables, whole or cut at either end, and well-known token shapes."""
    spellings = {
        spelling
        for config in configs
        for name, value in forwarded(config).items()
        if name not in KINDS[config.kind].addresses and len(value.strip()) >= _SHORTEST_SECRET
        for spelling in _spellings(value.strip())
    }
    longest_first = sorted(spellings, key=lambda spelling: (-len(spelling), spelling))
    for spelling in longest_first:
        text = text.replace(spelling, REDACTED)
    text = _TOKEN_SHAPES.sub(REDACTED, text)
    for spelling in longest_first:
        text = _without_beginnings(text, spelling, REDACTED)
        text = _without_beginnings(text[::-1], spelling[::-1], REDACTED[::-1])[::-1]
    return text
