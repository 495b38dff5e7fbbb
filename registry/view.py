"""Questions about the state. Those that parse a schema belong in a thread."""

from typing import Any

from .errors import Code, RegistryError
from .formats.schema import InvalidSchema, Schema
from .model import DEFAULT_LEVEL, LEVEL, READONLY_OVERRIDE, READWRITE, Content, Json, Version
from .parsing import Parser, resolve
from .source import Registered
from .state import State


class View:
    """It is a `SchemaSource` too. `deleted` takes in what is soft-deleted."""

    def __init__(self, state: State, parser: Parser) -> None:
        self.state = state
        self._parser = parser

    def subjects(self, prefix: str = "", deleted: bool = False) -> list[str]:
        names = (name for name in self.state.subjects() if name.startswith(prefix))
        return [name for name in names if deleted or self.state.versions(name)]

    def versions(self, subject: str, deleted: bool = False) -> list[Version]:
        if not (found := self.state.versions(subject, deleted=deleted)):
            raise RegistryError(Code.NO_SUBJECT, f"Subject '{subject}' not found.")
        return found

    def version(self, subject: str, number: int | None = None, deleted: bool = False) -> Version:
        """With no number, the latest."""
        for each in reversed(self.versions(subject, deleted)):
            if number in (None, each.version):
                return each
        raise RegistryError(Code.NO_VERSION, f"Version {number} not found.")

    def with_id(self, schema_id: int | str) -> Version:
        """Any version that has this id, or this guid."""
        if not (found := self.state.find(schema_id)):
            raise RegistryError(Code.NO_SCHEMA, f"Schema {schema_id} not found")
        return found[0]

    def uses(self, schema_id: int, deleted: bool = False) -> list[Version]:
        self.with_id(schema_id)
        return [each for each in self.state.find(schema_id) if deleted or not each.deleted]

    def referrers(self, version: Version, deleted: bool = False) -> list[Version]:
        found = self.state.find((version.subject, version.version))
        return [each for each in found if deleted or not each.deleted]

    def config(self, subject: str | None) -> Json:
        """What is in effect: each setting is the subject's own, or else the registry's."""
        configs = self.state.configs
        default: dict[str, Any] = {LEVEL: DEFAULT_LEVEL}
        return {**default, **configs.get(None, {}), **configs.get(subject, {})}

    def level(self, subject: str | None) -> str:
        return self.config(subject)[LEVEL]

    def mode(self, subject: str | None) -> str:
        overall = self.state.modes.get(None, READWRITE)
        return overall if overall == READONLY_OVERRIDE else self.state.modes.get(subject, overall)

    def parse(self, content: Content) -> Schema:
        """Raises `InvalidSchema`."""
        return self._parser.parse(content, self._content_of)

    def resolve(self, content: Content) -> dict[str, Content]:
        """Raises `InvalidSchema`."""
        return resolve(content, self._content_of)

    def render(self, version: Version, format: str) -> str:
        try:
            schema = self.parse(version.content)
            rendered = schema.render(format)
        except InvalidSchema as error:
            message = f"Schema {version.id} cannot be given as {format!r}: {error}"
            raise RegistryError(Code.INVALID_SCHEMA, message) from None
        return version.content.text if rendered == schema.text else rendered

    def by_id(self, schema_id: int) -> Registered | None:
        return self._registered(self.state.find(schema_id))

    def by_guid(self, guid: str) -> Registered | None:
        return self._registered(self.state.find(guid.lower()))

    def by_subject(self, subject: str, version: int | None = None) -> Registered | None:
        newest_first = reversed(self.state.versions(subject))
        return self._registered([each for each in newest_first if version in (None, each.version)])

    def _content_of(self, subject: str, number: int) -> Content | None:
        found = self.state.version(subject, number)
        return found and found.content

    def _registered(self, found: list[Version]) -> Registered | None:
        return Registered(found[0].id, self.parse(found[0].content)) if found else None
