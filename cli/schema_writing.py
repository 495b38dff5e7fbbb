"""How `produce` turns JSON into keys and values that have a schema."""

from typing import Any

from ..protocol.records import Header
from ..registry import serde
from ..registry.client import Reference, RegistryClient, RegistryFailed
from ..registry.formats.schema import PROTOBUF, InvalidSchema, Mismatch
from ..registry.serde import NotRegistered, Part
from ..registry.source import Registered
from .errors import CommandFailed
from .output import note
from .record_json import Typed
from .schema_options import SchemaChoice, prefix_of

_FAILURES = (RegistryFailed, NotRegistered, InvalidSchema)


class Encoder:
    """Of keys, or of values. Its methods may wait for the registry, and raise `CommandFailed`."""

    def __init__(self, client: RegistryClient, topic: str, choice: SchemaChoice) -> None:
        self._client = client
        self._choice = choice
        self._part = choice.part
        self._subject = choice.subject or choice.part.subject(topic)
        self._is_given = choice.is_given
        self._chosen: Registered | None = None
        self._noted: set[str] = set()

    def prepare(self) -> None:
        choice = self._choice
        try:
            self._chosen = self._choose()
        except _FAILURES as error:
            cause = choice.file.path if choice.file else f"the schema of the {self._part}s"
            is_import = choice.file and "is neither a reference" in str(error)
            advice = f"; name it with {prefix_of(self._part)}schema-reference" if is_import else ""
            raise CommandFailed(f"{cause}: {error}{advice}") from None
        if choice.message is not None and self._chosen:
            self._check_message(self._chosen, choice.message)

    def from_text(self, text: bytes, headers: list[Header]) -> bytes:
        """A line, or its key."""
        if (chosen := self._chosen) is None:
            if self._part is Part.VALUE:
                self._note(f"There is no subject {self._subject}, so lines are sent as they are.")
            return text
        self._begin(chosen, headers)
        try:
            return serde.encode_text(chosen, text.decode(), self._part, self._choice.message)
        except UnicodeDecodeError:
            raise CommandFailed("not UTF-8; name the input's encoding with --encoding") from None
        except Mismatch as error:
            if text.strip() in (b"{", b"["):
                advice = "a line must hold one whole JSON value, as `jq -c` prints them"
                raise CommandFailed(f"{advice}; for an array, use `jq -c '.[]'`") from None
            raise self._unfit(chosen, error) from None

    def from_record(self, given: Typed | bytes, headers: list[Header]) -> bytes:
        """A record in JSON keeps the schema that it names, or its lack of one, unless told."""
        if isinstance(given, bytes):
            if self._is_given:
                return self.from_text(given, headers)
            if self._chosen:
                self._note(
                    f"A {self._part} that is a string and names no schema is sent as it is, "
                    f"and not by subject {self._subject}."
                )
            return given
        name = None if self._is_given else given.schema
        if (chosen := self._chosen if name is None else self._named(name)) is None:
            raise CommandFailed(f"the {self._part} is no string, and there is no {self._subject!r}")
        self._begin(chosen, headers, name)
        message = self._choice.message or given.message if chosen.schema.type == PROTOBUF else None
        try:
            if not isinstance(name, str):
                return serde.encode_with(chosen, given.value, message)
            header, data = serde.encode_for_header(chosen.schema, name, given.value, message)
        except Mismatch as error:
            raise self._unfit(chosen, error, name) from None
        headers.append((self._part.header, header))
        return data

    def _choose(self) -> Registered | None:
        choice, client = self._choice, self._client
        if (file := choice.file) is not None:
            references = [Reference(*each) for each in file.references]
            return client.register(self._subject, file.type, file.text, references)
        if choice.schema_id is not None:
            return self._named(choice.schema_id)
        if self._is_given:
            return serde.look_up(client, self._subject, choice.version)
        return client.by_subject(self._subject)

    def _check_message(self, chosen: Registered, message: str) -> None:
        schema: Any = chosen.schema
        if schema.type != PROTOBUF:
            raise CommandFailed(f"schema {chosen.id} is not Protobuf, and has no messages")
        try:
            schema.descriptor(message)
        except Mismatch as error:
            raise CommandFailed(f"{prefix_of(self._part)}message: {error}") from None

    def _named(self, name: int | str) -> Registered:
        try:
            found = serde.find(self._client, name)
        except _FAILURES as error:
            raise CommandFailed(f"schema {name}: {error}") from None
        if found is None:
            raise CommandFailed(f"the registry has no schema {name}")
        return found

    def _begin(self, chosen: Registered, headers: list[Header], name: object = None) -> None:
        # Readers would believe a header that is left over, and not the data.
        headers[:] = [each for each in headers if each[0] != self._part.header]
        if name is None:
            self._note(f"Writing {self._part}s by schema {chosen.id} ({chosen.schema.type}).")

    def _unfit(self, chosen: Registered, error: Mismatch, name: object = None) -> CommandFailed:
        problem = f"the {self._part} does not fit schema {name or chosen.id}: {error}"
        schema: Any = chosen.schema
        if schema.type == PROTOBUF and not self._choice.message and (1,) in schema.record_types:
            problem += f". For another of its messages, give {prefix_of(self._part)}message"
        return CommandFailed(problem)

    def _note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            note(text)
