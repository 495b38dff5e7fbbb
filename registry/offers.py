"""A schema that is offered to a subject: whether it is valid, already there, and compatible."""

from dataclasses import replace

from .errors import Code, RegistryError
from .formats.schema import InvalidSchema
from .model import (
    GROUP,
    LATEST,
    NORMALIZE,
    REFERENCES_MAX,
    Content,
    Reference,
    Version,
    checked_subject,
)
from .view import View

_PROBLEMS_MAX = 50


class Offer:
    def __init__(
        self, view: View, subject: str, given: Content, *, normalize: bool, is_new: bool = True
    ) -> None:
        """One that `is_new` may not refer to what is soft-deleted."""
        self._view, self._subject, self._given = view, subject, given
        self._normalize = normalize or bool(view.config(subject).get(NORMALIZE))
        try:
            given.text.encode()
            references = _pinned(view, given.references, is_new)
            references = tuple(sorted(references)) if self._normalize else references
            self._schema = view.parse(replace(given, references=references))
            text = self._schema.normalized if self._normalize else self._schema.text
        except (InvalidSchema, UnicodeError) as error:
            raise RegistryError(Code.INVALID_SCHEMA, f"Invalid schema: {error}") from None
        self.content = replace(given, text=text, references=references)  # As it would be stored.

    def find(self, *, deleted: bool = False) -> Version | None:
        """The subject's latest version of this schema, a live one if there is any."""
        versions = self._view.state.versions(self._subject, deleted=deleted)
        versions.sort(key=lambda each: (each.deleted, -each.version))
        exact = (each for each in versions if each.content.digest == self.content.digest)
        return next(exact, None) or next(filter(self.matches, versions), None)

    def matches(self, version: Version) -> bool:
        """A serializer knows only the text, and must still find a version that has rules."""
        ours, theirs = self.content, version.content
        if (
            ours.type != theirs.type
            or sorted(ours.references) != sorted(theirs.references)
            or ours.metadata not in (None, theirs.metadata)
            or ours.rule_set not in (None, theirs.rule_set)
        ):
            return False
        try:
            resolve, is_reordered = self._view.resolve, ours.references != theirs.references
            if is_reordered and resolve(ours) != resolve(theirs):
                return False  # The order decides between two versions of one name.
            if theirs.text in (ours.text, self._given.text):
                return True
            if self._normalize:
                return self._view.parse(theirs).normalized == ours.text
            return version.foreign and self._view.parse(theirs).text == ours.text
        except InvalidSchema:
            return False

    def problems(self, only: Version | None = None) -> list[str]:
        """Why the subject's level forbids it after the versions that are there, or after one."""
        level = self._view.level(self._subject)
        if level == "NONE":
            return []
        earlier = [only] if only else self._view.state.versions(self._subject)
        if group := self._view.config(self._subject).get(GROUP):
            ours = self.content.properties.get(group)
            earlier = [each for each in earlier if each.content.properties.get(group) == ours]
        for version in reversed(earlier if level.endswith("_TRANSITIVE") else earlier[-1:]):
            if found := self._problems_after(version, level):
                more = len(found) - _PROBLEMS_MAX
                return found[:_PROBLEMS_MAX] + [f"and {more} more"] * (more > 0)
        return []

    def _problems_after(self, version: Version, level: str) -> list[str]:
        name, new = f"version {version.version}", self._schema
        if version.content.type != new.type:
            return [f"{name} is {version.content.type}, and the new schema is {new.type}"]
        found: list[str] = []
        try:
            old = self._view.parse(version.content)
            if not level.startswith("FORWARD"):
                why = new.problems_reading(old)
                found += (f"the new schema cannot read {name}'s data: {each}" for each in why)
            if not level.startswith("BACKWARD"):
                why = old.problems_reading(new)
                found += (f"{name} cannot read the new schema's data: {each}" for each in why)
        except InvalidSchema as error:
            return [f"it cannot be compared with {name}: {error}"]
        return found


def look_up_in(view: View, subject: str, given: Content, normalize: bool, deleted: bool) -> Version:
    view.versions(subject, deleted)  # A subject that is not there has a code of its own.
    found = Offer(view, subject, given, normalize=normalize, is_new=False).find(deleted=deleted)
    if found is None:
        raise RegistryError(Code.NO_SCHEMA, "Schema not found")
    return found


def _pinned(view: View, references: tuple[Reference, ...], is_new: bool) -> tuple[Reference, ...]:
    """Give each the number of its version, so that an id's meaning never moves."""
    if len(references) > REFERENCES_MAX:
        raise InvalidSchema(f"it refers to more than {REFERENCES_MAX} schemas")
    pinned: dict[str, Reference] = {}
    for name, subject, number in references:
        try:
            wanted = None if number == LATEST else number
            deleted = not is_new and wanted is not None
            found = view.version(checked_subject(subject), wanted, deleted)
        except RegistryError as error:
            where = f"version {number} of {subject!r}"
            raise InvalidSchema(f"the reference {name!r} is to {where}: {error}") from None
        reference = Reference(name, found.subject, found.version)
        if pinned.setdefault(name, reference) != reference:
            raise InvalidSchema(f"two references have the name {name!r}")
    return tuple(pinned.values())
