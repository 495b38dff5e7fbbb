"""`ottla acl`: create, list and delete."""

import os
import sys
from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated, Any

import typer

from ..client import acls
from ..client.cluster import Cluster
from ..protocol.acls import CLUSTER_NAME, Acl, Operation, Pattern, Permission, Resource
from .acl_selection import (
    Selection,
    parse_host,
    parse_operations,
    parse_principals,
    word,
)
from .arguments import check_string
from .errors import CommandFailed
from .options import DryRun, Format, FormatOption, expanding
from .output import counted, note, print_rows
from .running import in_thread, run_client
from .target import Target, with_target

app = typer.Typer(name="acl", help="Say who may do what.", no_args_is_help=True)

_COLUMNS = ("principal", "permission", "operation", "resource", "name", "pattern", "host")

Names = list[str] | None


def _option(*flags: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel="Rules")


def _selection(
    users: Annotated[
        Names, _option("-u", "--user", metavar="NAME", help="A user, or * for all.")
    ] = None,
    principals: Annotated[
        Names, _option("--principal", metavar="TYPE:NAME", help="Such as User:ann.")
    ] = None,
    topics: Annotated[
        Names, _option("-t", "--topic", metavar="TOPIC", help="A topic, or * for all.")
    ] = None,
    groups: Annotated[
        Names, _option("-g", "--group", metavar="GROUP", help="A group, or * for all.")
    ] = None,
    transactional_ids: Annotated[
        Names, _option("--transactional-id", metavar="ID", help="An id, or * for all.")
    ] = None,
    cluster: Annotated[bool, _option("--cluster", help="The cluster itself.")] = False,
    prefix: Annotated[bool, _option("--prefix", help="Every name that begins so.")] = False,
    operations: Annotated[
        Names, _option("-o", "--operation", metavar="NAME,...", help="Such as read,write or all.")
    ] = None,
    producer: Annotated[bool, _option("--producer", help="What a producer does.")] = False,
    consumer: Annotated[bool, _option("--consumer", help="What a consumer does.")] = False,
    deny: Annotated[bool, _option("--deny", help="Rules that forbid.")] = False,
    hosts: Annotated[Names, _option("--host", metavar="IP", help="The client's address.")] = None,
) -> Selection:
    resources = [
        *((Resource.TOPIC, name) for name in topics or ()),
        *((Resource.GROUP, name) for name in groups or ()),
        *((Resource.TRANSACTIONAL_ID, name) for name in transactional_ids or ()),
        *[(Resource.CLUSTER, CLUSTER_NAME)] * cluster,
    ]
    for kind, name in resources:
        check_string(name, f"--{word(kind)}")
        if not name:
            raise CommandFailed(f"--{word(kind)} cannot be empty")
    return Selection(
        principals=parse_principals(users or (), principals or ()),
        resources=resources,
        operations=parse_operations(operations or ()),
        hosts=list(map(parse_host, hosts or ())),
        producer=producer,
        consumer=consumer,
        prefix=prefix,
        deny=deny,
    )


_with_selection = expanding("selection", _selection)


@app.command()
@with_target
@_with_selection
def create(
    target: Target,
    selection: Selection,
    dry_run: DryRun = False,
    format: FormatOption = Format.TEXT,
) -> None:
    """Allow operations on resources, or deny them. Options that take a value may be repeated."""
    selection.check_creatable()
    rules = selection.rules()

    async def command(cluster: Cluster) -> None:
        if not dry_run:
            await acls.create_acls(cluster, rules)
        _print(rules, format)
        if selection.consumer and not selection.deny and not _has_group(rules):
            note("To read in a group, a consumer also needs a rule with --group.")
        if dry_run:
            note("Dry run: nothing was created.")

    run_client(target, command)


@app.command("list")
@with_target
@_with_selection
def list_(
    target: Target,
    selection: Selection,
    match: Annotated[
        bool, typer.Option("--match", help="Include the wildcards and prefixes that cover these.")
    ] = False,
    format: FormatOption = Format.TEXT,
) -> None:
    """List the rules that fit the options, or all."""
    fits = selection.is_covered_by if match else selection.matches

    async def command(cluster: Cluster) -> None:
        _print(list(filter(fits, await acls.list_acls(cluster))), format)

    run_client(target, command)


@app.command()
@with_target
@_with_selection
def delete(
    target: Target,
    selection: Selection,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Do not ask.")] = False,
    if_exists: Annotated[
        bool, typer.Option("--if-exists", help="It is no failure if no rule fits.")
    ] = False,
    dry_run: DryRun = False,
    format: FormatOption = Format.TEXT,
) -> None:
    """Delete the rules that fit the options. It asks, unless create would make just those."""

    async def command(cluster: Cluster) -> None:
        rules = list(filter(selection.matches, await acls.list_acls(cluster)))
        if not rules and not if_exists:
            raise CommandFailed("no ACL fits these options")
        _print(rules, format)
        if dry_run:
            note("Dry run: nothing was deleted.")
            return
        if not yes and not set(rules) <= set(selection.rules()):
            await _confirm(counted(len(rules), "ACL"))
        if rules:
            await acls.delete_acls(cluster, rules)
        note(f"Deleted {counted(len(rules), 'ACL')}.")

    run_client(target, command)


async def _confirm(what: str) -> None:
    if sys.stdin is None or not sys.stdin.isatty():
        raise CommandFailed(f"nothing was deleted; to delete the {what} shown, give --yes")
    print(f"Delete {what}? [y/N] ", end="", file=sys.stderr, flush=True)
    # Not through sys.stdin, whose lock a thread would still hold at an exit by Ctrl-C.
    answer = await in_thread(lambda: os.read(sys.stdin.fileno(), 1024))
    if answer.strip().lower() not in (b"y", b"yes"):
        raise CommandFailed("nothing was deleted")


def _has_group(rules: Sequence[Acl]) -> bool:
    return any(each.resource == Resource.GROUP for each in rules)


def _print(rules: Sequence[Acl], format: Format) -> None:
    rows = [
        {
            "principal": each.principal,
            "permission": _word_for(Permission, each.permission),
            "operation": _word_for(Operation, each.operation),
            "resource": _word_for(Resource, each.resource),
            "name": each.name,
            "pattern": _word_for(Pattern, each.pattern),
            "host": each.host,
        }
        for each in sorted(rules, key=lambda rule: (rule.principal, rule))
    ]
    print_rows(rows, format, _COLUMNS)
    sys.stdout.flush()


def _word_for(kind: type[IntEnum], number: int) -> str:
    return next((word(each) for each in kind if each == number), str(number))
