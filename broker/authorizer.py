"""Decides who may do what, from the committed ACLs, by the rules of Kafka's StandardAuthorizer."""

import logging
import re
from collections.abc import Iterable
from ipaddress import ip_address

from ..kraft.metadata.acls import Acls
from ..protocol.acls import EVERYONE, WILDCARD, Acl, Operation, Pattern, Permission, network_of
from ..protocol.errors import ApiError, Error
from ..protocol.settings.broker import BROKER_SETTINGS
from ..protocol.settings.layers import Settings
from ..runtime.clock import Clock
from .rights import Access
from .security import itself

logger = logging.getLogger(__name__)

NO_AUTHORIZER = ApiError(Error.SECURITY_DISABLED, "This node has no authorizer.")

# Allowing any of these allows the key too. Denying one denies only itself.
_IMPLIED_BY = {
    Operation.DESCRIBE: (Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER),
    Operation.DESCRIBE_CONFIGS: (Operation.ALTER_CONFIGS,),
}
_DECISIONS_REMEMBERED = 50_000
_NAME_LENGTH_REMEMBERED = 256
_DENIALS_LOGGED, _LOG_PERIOD_MS = 20, 10_000
_UNNAMED = "\0"  # Ends a name that only a prefix or the wildcard would cover.


def super_users(settings: Settings) -> frozenset[str]:
    """Semicolons part them, since a certificate's name has commas. Raises `InvalidSetting`."""
    users = [each.strip() for each in (settings["super.users"] or "").split(";")]
    for user in users:
        if user and (":" not in user or re.search(r"^(user|USER):|[, ]User:", user)):
            raise BROKER_SETTINGS["super.users"].invalid(user, "it must be like User:ann;User:bob")
    return frozenset(filter(None, users))


class Authorizer:
    def __init__(self, acls: Acls, settings: Settings, clock: Clock) -> None:
        self.acls = acls
        self.has_caught_up = False  # Until then the ACLs may lack a denial, so they allow nothing.
        self.denials = DenialLog(clock)
        self._super_users = super_users(settings) | {itself(settings["node.id"])}
        self._allows_if_no_acl: bool = settings["allow.everyone.if.no.acl.found"]
        self._decisions: dict[tuple[str, str, Access, str | None], bool] = {}
        self._decided_at = acls.changes

    def can_judge(self, principal: str) -> bool:
        return self.has_caught_up or principal in self._super_users

    def allows(self, principal: str, host: str, access: Access, name: str | None) -> bool:
        """With no name: whether there is any name that it would allow."""
        if principal in self._super_users:
            return True
        if not self.has_caught_up:
            return False
        decisions, question = self._decisions, (principal, host, access, name)
        if self._decided_at != self.acls.changes or len(decisions) >= _DECISIONS_REMEMBERED:
            self._decided_at = self.acls.changes
            decisions.clear()
        if (allowed := decisions.get(question)) is None:
            names = self._likely_names(principal, access) if name is None else (name,)
            allowed = any(self._decide(principal, host, access, each) for each in names)
            if len(name or "") <= _NAME_LENGTH_REMEMBERED:
                decisions[question] = allowed
        return allowed

    def _decide(self, principal: str, host: str, access: Access, name: str) -> bool:
        if not (patterns := self.acls.about(access.resource, name)):
            return self._allows_if_no_acl
        permissions = {
            acl.permission
            for by_principal in patterns
            for who in (principal, EVERYONE)
            for acl in by_principal.get(who, ())
            if _covers_operation(acl, access.operation) and _covers_host(acl, host)
        }
        return permissions == {Permission.ALLOW}

    def _likely_names(self, principal: str, access: Access) -> Iterable[str]:
        """If any name is allowed, one of these is."""
        yield _UNNAMED
        for acl in *self.acls.of(principal), *self.acls.of(EVERYONE):
            if acl.resource == access.resource and _covers_operation(acl, access.operation):
                yield acl.name + _UNNAMED if acl.pattern == Pattern.PREFIXED else acl.name


def _covers_operation(acl: Acl, operation: Operation) -> bool:
    if acl.operation in (operation, Operation.ALL):
        return True
    return acl.permission == Permission.ALLOW and acl.operation in _IMPLIED_BY.get(operation, ())


def _covers_host(acl: Acl, host: str) -> bool:
    if acl.host in (WILDCARD, host):
        return True
    network = network_of(acl.host)  # An IPv6 address has many spellings.
    return network is not None and bool(host) and ip_address(host) in network


class DenialLog:
    """Clients retry and choose the names, so a period has few lines, each short and quoted."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._period_ends_ms = clock.monotonic_ms()
        self._logged: set[tuple[str, str, Access, str]] = set()
        self._left_out = 0

    def note(self, principal: str, host: str, access: Access, name: str) -> None:
        if (now_ms := self._clock.monotonic_ms()) >= self._period_ends_ms:
            if self._left_out:
                logger.warning("%d more denials were not logged", self._left_out)
            self._period_ends_ms, self._left_out = now_ms + _LOG_PERIOD_MS, 0
            self._logged.clear()
        denial = principal[:250], host, access, name[:250]
        if denial in self._logged or len(self._logged) >= _DENIALS_LOGGED:
            self._left_out += 1
        else:
            self._logged.add(denial)
            logger.warning("%r at %s is denied %s %r", *denial)
