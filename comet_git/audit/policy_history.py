"""Which policies a push may have met, as a walk goes on. Each is named by a commit that has it."""

from comet_git.audit.queries import AuditQueries


class PolicyHistory:
    def __init__(self, queries: AuditQueries) -> None:
        self._queries = queries
        self.config: str | None = None
        """The present config's stamp."""
        self.configured_at = ""
        """The commit that brought it."""
        self.gate_exists = queries.gate.authority is None
        self._since_tip: dict[str, str] = {}
        self._all: dict[str, str] = {}
        self._own_applied = False
        """The default branch may have had no config yet, so that a tip's own applied."""

    def take(self, commit: str, config: str) -> None:
        if config != self.config:
            self.config, self.configured_at = config, commit
            self.gate_exists |= bool(config)
            self._note()

    def begin_with_none(self) -> None:
        self._own_applied = True

    def pass_tip(self) -> None:
        """The default branch is known to have stood here, so earlier policies are over."""
        self._since_tip, self._own_applied = {}, False
        self._note()

    def _note(self) -> None:
        if self.config and self._queries.policy_of(self.configured_at):
            key = self._queries.policy_key(self.configured_at)
            self._since_tip[key] = self._all[key] = self.configured_at
        else:
            self._own_applied = True

    def of_default(self) -> tuple[str, ...]:
        """What the default branch may have had since its last known tip. Empty for any."""
        return () if self._own_applied else tuple(reversed(self._since_tip.values()))

    def recent(self) -> tuple[str, ...]:
        """Those, the present one and today's."""
        return self._with_present(self._since_tip)

    def any(self) -> tuple[str, ...]:
        """A tag or a side branch may have been pushed under any policy up to today's."""
        return self._with_present(self._all)

    def _with_present(self, earlier: dict[str, str]) -> tuple[str, ...]:
        today = filter(None, [self._queries.policy_commit])
        return (self.configured_at, *today, *reversed(earlier.values()))
