"""JSON Schemas, from draft 4 to 2020-12."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from .json_compatibility import problems
from .json_documents import Document
from .json_keywords import build
from .json_patterns import Unchecked
from .json_validation import Validator
from .json_values import Budget, Fault, TooMuch, check_plain, compact, dump, load, size_of
from .schema import JSON, InvalidSchema, Mismatch, Schema


class JsonSchema:
    type = JSON

    def __init__(self, document: Document) -> None:
        self.document = document
        self.root, self.compiled_size = build(document)
        self.text = dump(document.raw)

    @cached_property
    def normalized(self) -> str:
        return dump(self.document.raw, sort=True)

    def render(self, format: str) -> str:
        return self.text

    def problems_reading(self, writer: Self) -> list[str]:
        return problems(self.root, writer.root)

    def decode(self, payload: bytes) -> Any:
        try:
            value = load(bytes(payload).decode())
        except ValueError as error:
            raise Mismatch(f"the value cannot be read as JSON: {error}") from None
        # What is already written is better shown than held back for a pattern we cannot run.
        with suppress(Unchecked):
            self._validate(value, len(payload))
        return value

    def encode(self, value: Any, message: str | None = None) -> bytes:
        try:
            size_of(value)
            check_plain(value)
            payload = compact(value).encode()
            self._validate(value, len(payload))
        except Fault as fault:
            raise Mismatch(str(fault)) from None
        except TooMuch as bound:
            raise Mismatch(f"the value cannot be written, as {bound}") from None
        except Unchecked as error:
            raise Mismatch(f"the value cannot be checked, as {error}") from None
        return payload

    def _validate(self, value: Any, size: int) -> None:
        try:
            fault = Validator(Budget.for_size(size)).fault(self.root, value)
        except TooMuch as bound:
            raise Mismatch(f"the value cannot be checked, as {bound}") from None
        except RecursionError:
            raise Mismatch("the value cannot be checked, as its schemas nest too deeply") from None
        if fault:
            raise Mismatch(str(fault))


def parse(text: str, references: Mapping[str, Schema]) -> JsonSchema:
    try:
        raw = load(text, spelled=True)
    except ValueError as error:
        raise InvalidSchema(f"the schema cannot be read as JSON: {error}") from None
    documents: dict[str, Document] = {}
    for name, reference in references.items():
        assert isinstance(reference, JsonSchema)
        documents[name] = reference.document
    return JsonSchema(Document(raw, documents))
