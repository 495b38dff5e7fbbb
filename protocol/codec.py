"""Turns messages into bytes and back.

For each (message, version) in use, this compiles one reader and one writer: straight-line
Python with the version checks already decided and neighbouring fixed-width fields fused into
one `struct` call. `reader_source` and `writer_source` show the result.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import count, groupby
from typing import Any, Protocol, TypeVar

from .errors import Malformed
from .schema import Field, Message, fields_of
from .varint import read_unsigned, write_unsigned

M = TypeVar("M", bound=Message)
M_co = TypeVar("M_co", bound=Message, covariant=True)


class Reader(Protocol[M_co]):
    def __call__(
        self, data: bytes, position: int, entries: int, left: list[int] | None = None, /
    ) -> M_co:
        """Read a message of at most so many entries, and put how many are unused in `left[0]`.

        Entries measure what a message costs in time and memory, which its size does not. Each
        array item and tagged field is one, and so is each `TEXT_BYTES_PER_ENTRY` of a string.
        """
        ...


class TooManyEntries(Malformed):
    pass


# message -> pieces to send in order. All are bytes, but for regions given as records.
Writer = Callable[[M], list[Any]]

STRING_BYTES_MAX = 0x7FFF
TEXT_BYTES_PER_ENTRY = 64  # Once decoded, text may take four times its size.
UNLIMITED = 1 << 62

_FIXED = {
    "bool": "?",
    "int8": "b",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "int64": "q",
    "float64": "d",
    "uuid": "16s",
}


def encode(message: Message, version: int) -> bytes:
    return b"".join(writer(type(message), version)(message))


def decode(cls: type[M], version: int, data: bytes, position: int = 0) -> M:
    """Read a message that starts at `position`. As in Kafka, bytes after it are ignored."""
    return reader(cls, version)(data, position, UNLIMITED)


@cache
def reader(cls: type[M], version: int) -> Reader[M]:
    return _ReaderSource(cls, version).compile()


@cache
def writer(cls: type[M], version: int) -> Writer[M]:
    return _WriterSource(cls, version).compile()


def reader_source(cls: type[Message], version: int) -> str:
    return _ReaderSource(cls, version).text()


def writer_source(cls: type[Message], version: int) -> str:
    return _WriterSource(cls, version).text()


class _Source:
    """The text of one function, and the globals that it needs."""

    def __init__(self, cls: type[Message], version: int) -> None:
        if version not in cls.VERSIONS:
            raise Malformed(f"{cls.__name__} has no version {version}")
        self.title = f"{cls.__name__} v{version}"
        self.version = version
        self.flexible = version in cls.FLEXIBLE
        self._lines: list[str] = []
        self._depth = 0
        self._numbers = count()
        self._globals: dict[str, Any] = {
            "Malformed": Malformed,
            "TooManyEntries": TooManyEntries,
            "new": object.__new__,
            "read_unsigned": read_unsigned,
            "write_unsigned": write_unsigned,
            "struct": struct,
        }

    def text(self) -> str:
        return "\n".join(self._lines)

    def compile(self) -> Any:
        exec(compile(self.text(), f"<codec for {self.title}>", "exec"), self._globals)
        return self._globals["run"]

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(f"{opening}:")
        self._depth += 1
        yield
        self._depth -= 1

    def local(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def constant(self, name: str, value: Any) -> str:
        self._globals[name] = value
        return name

    def packer(self, method: str, codes: str) -> str:
        return self.constant(f"{method}_{codes.replace('?', 'Z')}", _struct_method(method, codes))

    def runs(self, cls: type) -> Iterator[tuple[str, Sequence[Field]]]:
        """Yield untagged fields: fixed-width neighbours with their format, others singly."""
        present = [f for f in fields_of(cls) if self.version in f.versions and f.tag is None]
        for fixed, group in groupby(present, lambda f: f.type in _FIXED and not f.is_array):
            run = list(group)
            if fixed:
                yield "".join(_FIXED[f.type] for f in run), run
            else:
                yield from (("", [f]) for f in run)

    def tagged(self, cls: type) -> list[Field]:
        present = [f for f in fields_of(cls) if self.version in f.versions and f.tag is not None]
        return sorted(present, key=lambda f: f.tag or 0)


def _struct_method(method: str, codes: str) -> Any:
    return getattr(struct.Struct(">" + codes), method)


class _ReaderSource(_Source):
    def __init__(self, cls: type[Message], version: int) -> None:
        super().__init__(cls, version)
        with self.block("def run(data, at, entries, left=None)"):
            self.line("end = len(data)")
            with self.block("try"):
                result = self.struct(cls)
            with self.block("except (IndexError, struct.error)"):
                self.line(f"raise Malformed('{self.title} ends early') from None")
            self.line("if left: left[0] = entries")
            self.line(f"return {result}")

    def refuse(self, condition: str, problem: str, error: str = "Malformed") -> None:
        self.line(f"if {condition}: raise {error}(f'{self.title}: {problem}')")

    def fixed(self, targets: str, codes: str) -> None:
        self.line(f"{targets}, = {self.packer('unpack_from', codes)}(data, at)")
        self.line(f"at += {struct.calcsize('>' + codes)}")

    def unsigned(self, target: str) -> None:
        self.line(f"{target} = data[at]; at += 1")
        self.line(f"if {target} > 127: {target}, at = read_unsigned(data, at - 1)")

    def spend(self, amount: str) -> None:
        self.line(f"entries -= {amount}")
        self.refuse("entries < 0", "more entries than the limit allows", "TooManyEntries")

    def struct(self, cls: type) -> str:
        name = self.local("struct")
        self.line(f"{name} = new({self.constant(self.local(cls.__name__), cls)})")
        for codes, run in self.runs(cls):
            if codes:
                self.fixed(", ".join(f"{name}.{f.name}" for f in run), codes)
            else:
                self.field(f"{name}.{run[0].name}", run[0])
        for each in fields_of(cls):
            if self.version not in each.versions or each.tag is not None:
                self.line(f"{name}.{each.name} = {each.default!r}")
        if self.flexible:
            self.tags(name, self.tagged(cls))
        return name

    def tags(self, owner: str, known: list[Field]) -> None:
        self.unsigned("n")
        with self.block("if n"):
            self.spend("n")
            with self.block("for _ in range(n)"):
                after = self.local("after")
                self.unsigned("tag")
                self.unsigned("n")
                self.line(f"{after} = at + n")
                self.refuse(f"{after} > end", "tag {tag} runs past the end")
                for index, each in enumerate(known):
                    with self.block(f"{'elif' if index else 'if'} tag == {each.tag}"):
                        self.field(f"{owner}.{each.name}", each)
                        self.refuse(f"at != {after}", f"{each.name} has the wrong size")
                self.line(f"at = {after}")

    def field(self, target: str, field: Field) -> None:
        nullable = self.version in field.nullable
        if not field.is_array:
            self.value(target, field, nullable)
            return
        with self.sized(target, field, "i", nullable):
            self.spend("n")
            if field.type in _FIXED and field.type != "uuid":
                code = _FIXED[field.type]
                self.line(f"{target} = list(struct.unpack_from(f'>{{n}}{code}', data, at))")
                self.line(f"at += n * {struct.calcsize('>' + code)}")
                return
            items = self.local("items")
            self.line(f"{target} = {items} = []")
            with self.block("for _ in range(n)"):
                self.value("item", field, nullable=False)
                self.line(f"{items}.append(item)")

    def value(self, target: str, field: Field, nullable: bool) -> None:
        if field.type in _FIXED:
            self.fixed(target, _FIXED[field.type])
        elif field.type == "string":
            with self.sized(target, field, "h", nullable):
                with self.block(f"if n >= {TEXT_BYTES_PER_ENTRY}"):
                    self.refuse(f"n > {STRING_BYTES_MAX}", f"{field.name} is too long")
                    self.spend(f"n // {TEXT_BYTES_PER_ENTRY}")
                self.line(f"{target} = data[at:at + n].decode('utf-8', 'replace'); at += n")
        elif field.type in ("bytes", "records"):
            with self.sized(target, field, "i", nullable):
                self.line(f"{target} = data[at:at + n]; at += n")
        elif nullable:
            self.fixed("n", "b")
            self.line(f"if n < 0: {target} = None")
            with self.block("else"):
                self.line(f"{target} = {self.struct(field.type)}")
        else:
            self.line(f"{target} = {self.struct(field.type)}")

    @contextmanager
    def sized(self, target: str, field: Field, code: str, nullable: bool) -> Iterator[None]:
        """Read a length into `n`. The body runs only if that many bytes or items can follow."""
        if self.flexible:
            self.unsigned("n")
            self.line("n -= 1")
        else:
            self.fixed("n", code)
        with self.block("if 0 <= n <= end - at"):
            yield
        if nullable:
            self.line(f"elif n < 0: {target} = None")
        self.line(f"else: raise Malformed(f'{self.title}: {field.name} has length {{n}}')")


class _WriterSource(_Source):
    def __init__(self, cls: type[Message], version: int) -> None:
        super().__init__(cls, version)
        with self.block("def run(message)"):
            self.line("out = []")
            self.struct("message", cls, "out")
            self.line("return out")

    def struct(self, name: str, cls: type, out: str) -> None:
        for codes, run in self.runs(cls):
            if codes:
                values = ", ".join(f"{name}.{f.name}" for f in run)
                self.line(f"{out}.append({self.packer('pack', codes)}({values}))")
            else:
                self.field(f"{name}.{run[0].name}", run[0], out)
        if self.flexible:
            self.tags(name, self.tagged(cls), out)

    def tags(self, owner: str, known: list[Field], out: str) -> None:
        if not known:
            self.line(rf"{out}.append(b'\0')")
            return
        tags = self.local("tags")
        self.line(f"{tags} = []")
        for each in known:
            test = "is not None" if each.default is None else f"!= {each.default!r}"
            with self.block(f"if {owner}.{each.name} {test}"):
                body = self.local("body")
                self.line(f"{body} = []")
                self.field(f"{owner}.{each.name}", each, body)
                self.line(f"{body} = b''.join({body})")
                tag = write_unsigned(each.tag or 0)
                self.line(f"{tags}.append({tag!r} + write_unsigned(len({body})) + {body})")
        self.line(rf"if {tags}: {out} += write_unsigned(len({tags})), *{tags}")
        self.line(rf"else: {out}.append(b'\0')")

    def field(self, source: str, field: Field, out: str) -> None:
        name = self.local("value")
        self.line(f"{name} = {source}")
        if not field.nullable:
            self.present(name, field, out)
            return
        is_struct = not field.is_array and not isinstance(field.type, str)
        # A version that has no null gets the empty value in its place.
        length = -1 if self.version in field.nullable else 0
        if is_struct:
            null = b"\xff"
        elif self.flexible:
            null = write_unsigned(length + 1)
        else:
            null = struct.pack(">i" if field.is_array or field.type != "string" else ">h", length)
        self.line(f"if {name} is None: {out}.append({null!r})")
        with self.block("else"):
            if is_struct:
                self.line(rf"{out}.append(b'\1')")
            self.present(name, field, out)

    def present(self, name: str, field: Field, out: str) -> None:
        if not field.is_array:
            self.value(name, field, out)
            return
        self.length(name, "i", out)
        item = self.local("item")
        with self.block(f"for {item} in {name}"):
            self.value(item, field, out)
            self.line("pass")  # In some versions a struct has no fields.

    def value(self, name: str, field: Field, out: str) -> None:
        if field.type in _FIXED:
            self.line(f"{out}.append({self.packer('pack', _FIXED[field.type])}({name}))")
        elif field.type == "string":
            self.line(f"text = {name}.encode()")
            problem = f"{self.title}: {field.name} is longer than {STRING_BYTES_MAX} bytes"
            self.line(f"if len(text) > {STRING_BYTES_MAX}: raise Malformed({problem!r})")
            self.length("text", "h", out)
            self.line(f"{out}.append(text)")
        elif field.type in ("bytes", "records"):
            self.length(name, "i", out)
            self.line(f"{out}.append({name})")
        else:
            self.struct(name, field.type, out)

    def length(self, name: str, code: str, out: str) -> None:
        if self.flexible:
            self.line(f"{out}.append(write_unsigned(len({name}) + 1))")
        else:
            self.line(f"{out}.append({self.packer('pack', code)}(len({name})))")
