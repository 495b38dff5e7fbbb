"""`ottla user`: create, set-password, list and delete, for SCRAM logins."""

import getpass
import os
import secrets
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated

import typer

from ..client import users
from ..client.cluster import Cluster
from ..protocol.sasl.scram import ITERATIONS_MAX, ITERATIONS_MIN, MECHANISMS, SALT_BYTES
from .arguments import check_range, check_string
from .errors import CommandFailed
from .lines import Lines
from .options import Format, FormatOption
from .output import print_outcome, print_rows
from .running import run_client
from .target import Target, with_target

app = typer.Typer(name="user", help="Manage who can log in, by SCRAM.", no_args_is_help=True)

_PASSWORD_BYTES_MAX = 64 * 1024

User = Annotated[str, typer.Argument(metavar="USER")]
Password = Annotated[
    str | None,
    typer.Option("--password", metavar="TEXT", help="Others can see this in the process list."),
]
PasswordFile = Annotated[
    Path | None,
    typer.Option("--password-file", metavar="FILE", help="By default, stdin or a prompt."),
]
Mechanisms = Annotated[
    list[str] | None,
    typer.Option("-m", "--mechanism", metavar="NAME", help=f"Only {' or '.join(MECHANISMS)}."),
]
Iterations = Annotated[
    int | None,
    typer.Option("--iterations", metavar="N", help=f"From {ITERATIONS_MIN} to {ITERATIONS_MAX}."),
]


@app.command()
@with_target
def create(
    target: Target,
    name: User,
    password: Password = None,
    password_file: PasswordFile = None,
    mechanisms: Mechanisms = None,
    iterations: Iterations = None,
    if_not_exists: Annotated[
        bool, typer.Option("--if-not-exists", help="Leave a user that exists as it is.")
    ] = False,
    format: FormatOption = Format.TEXT,
) -> None:
    """Create a user."""
    _check_names([name])
    check_range(iterations, "--iterations", ITERATIONS_MIN, ITERATIONS_MAX)
    wanted = dict.fromkeys(_parse(mechanisms) or MECHANISMS, iterations or ITERATIONS_MIN)
    secret = _password(password, password_file)

    async def command(cluster: Cluster) -> None:
        existing = (await users.list_users(cluster)).get(name)
        if existing and not if_not_exists:
            raise CommandFailed(f"user {name!r} already exists; use `ottla user set-password`")
        if not existing:
            await _store(cluster, name, secret, wanted)
        row = {"user": name, "mechanisms": sorted(existing or wanted), "created": not existing}
        did = f"User {name} already exists" if existing else f"Created user {name}"
        print_outcome(row, f"{did}, with {_both(existing or wanted)}.", format)

    run_client(target, command)


@app.command()
@with_target
def set_password(
    target: Target,
    name: User,
    password: Password = None,
    password_file: PasswordFile = None,
    mechanisms: Mechanisms = None,
    iterations: Iterations = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Change a user's password, for every mechanism that it has unless one is named."""
    _check_names([name])
    check_range(iterations, "--iterations", ITERATIONS_MIN, ITERATIONS_MAX)
    named = _parse(mechanisms)
    secret = _password(password, password_file)

    async def command(cluster: Cluster) -> None:
        if not (had := (await users.list_users(cluster)).get(name)):
            raise CommandFailed(f"user {name!r} does not exist; use `ottla user create`")
        wanted = {each: iterations or had.get(each, ITERATIONS_MIN) for each in named or had}
        await _store(cluster, name, secret, wanted)
        kept = "".join(f" {each} keeps its own." for each in had if each not in wanted)
        sentence = f"Set the password of user {name} for {_both(wanted)}.{kept}"
        print_outcome({"user": name, "mechanisms": sorted(wanted)}, sentence, format)

    run_client(target, command)


@app.command("list")
@with_target
def list_(target: Target, format: FormatOption = Format.TEXT) -> None:
    """List users, a row for each mechanism."""

    async def command(cluster: Cluster) -> None:
        rows = [
            {"user": name, "mechanism": mechanism, "iterations": iterations}
            for name, credentials in sorted((await users.list_users(cluster)).items())
            for mechanism, iterations in sorted(credentials.items())
        ]
        print_rows(rows, format, ["user", "mechanism", "iterations"])

    run_client(target, command)


@app.command()
@with_target
def delete(
    target: Target,
    names: Annotated[list[str], typer.Argument(metavar="USER...")],
    mechanisms: Mechanisms = None,
    if_exists: Annotated[
        bool, typer.Option("--if-exists", help="Pass over a user that does not exist.")
    ] = False,
    format: FormatOption = Format.TEXT,
) -> None:
    """Delete users. Their ACLs, quotas and open connections stay."""
    _check_names(names)
    named = _parse(mechanisms)

    async def command(cluster: Cluster) -> None:
        known = await users.list_users(cluster)
        for name in dict.fromkeys(names):
            had = known.get(name, {})
            doomed = sorted(each for each in had if not named or each in named)
            missing = f"has no {_both(named)} password" if had else "does not exist"
            if not doomed and not if_exists:
                raise CommandFailed(f"user {name!r} {missing}")
            for mechanism in doomed:
                await users.delete_password(cluster, name, mechanism)
            part = "" if len(doomed) == len(had) else f"the {_both(doomed)} password of "
            sentence = f"Deleted {part}user {name}." if doomed else f"User {name} {missing}."
            row = {"user": name, "mechanisms": doomed, "deleted": bool(doomed)}
            print_outcome(row, sentence, format)

    run_client(target, command)


async def _store(cluster: Cluster, name: str, password: str, wanted: Mapping[str, int]) -> None:
    for mechanism, iterations in wanted.items():
        salt = secrets.token_bytes(SALT_BYTES)
        await users.set_password(cluster, name, mechanism, password, salt, iterations)


def _check_names(names: list[str]) -> None:
    for name in names:
        check_string(name, "a user's name")
        if not name:
            raise CommandFailed("a user's name cannot be empty")


def _parse(mechanisms: list[str] | None) -> list[str]:
    for each in mechanisms or ():
        if each.upper() not in MECHANISMS:
            raise CommandFailed(f"--mechanism must be {' or '.join(MECHANISMS)}, not {each!r}")
    return sorted({each.upper() for each in mechanisms or ()})


def _both(mechanisms: Collection[str]) -> str:
    return " and ".join(sorted(mechanisms))


def _password(given: str | None, file: Path | None) -> str:
    if given is not None and file is not None:
        raise CommandFailed("give one of --password and --password-file")
    if file is not None and str(file) == "-":
        file = None
    if given is None:
        given = _prompt() if file is None and os.isatty(0) else _read(file)
    if not given:
        raise CommandFailed("the password is empty")
    check_string(given, "a password")
    return given


def _prompt() -> str:
    try:
        password = getpass.getpass("Password: ")
        if password and getpass.getpass("Again: ") != password:
            raise CommandFailed("the two passwords differ")
    except EOFError:
        return ""
    except UnicodeError:
        raise CommandFailed("a password must be valid UTF-8") from None
    return password


def _read(file: Path | None) -> str:
    """A line ending and a byte-order mark are not part of the password. Spaces are."""
    source = file or "stdin"
    try:
        with open(file or 0, "rb", closefd=file is not None) as stream:
            data = stream.read(_PASSWORD_BYTES_MAX)
    except OSError as error:
        raise CommandFailed(f"cannot read {source}: {error.strerror}") from None
    splitter = Lines()
    lines = list(filter(None, [*splitter.feed(data), *splitter.feed(b"")]))
    if len(lines) > 1:
        raise CommandFailed(f"{source} has {len(lines)} lines, and a password is one")
    return b"".join(lines).decode(errors="surrogateescape")
