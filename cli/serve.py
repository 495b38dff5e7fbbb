"""`ottla serve`: run a broker, or a local cluster of them, until it is told to stop."""

import json
import os
import re
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..broker.config import configure, with_port
from ..broker.names import with_misspellings
from ..protocol.settings.definition import InvalidSetting
from ..runtime import process
from ..runtime.faults import Fatal, InvariantViolation
from ..runtime.network import SystemNetwork
from ..storage.checkpoints import StorageError
from .arguments import check_range, check_string, check_topic_names
from .errors import CommandFailed
from .jaas_file import jaas_settings
from .local_data import refuse_cluster_data
from .logs import log_to_stderr
from .output import printable
from .server_settings import from_environment, read_properties, with_variables
from .serving import run_node

app = typer.Typer()

_BROKERS_MAX = 64
_INITIAL_USERS = "ottla.scram.initial.users"
_WEB_ADDRESS = "127.0.0.1:8081"

_web_option = partial(typer.Option, rich_help_panel="Console and registry (each implies --web)")


@app.command()
def serve(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="FILE", help="Settings, as in Kafka's server.properties."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="The port for clients: 9092 unless set. 0 takes a free one.")
    ] = None,
    data_dir: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where data is kept: ottla-data unless set.")
    ] = None,
    brokers: Annotated[
        int, typer.Option(metavar="N", help="Run a local cluster, with a process for each broker.")
    ] = 1,
    cluster_id: Annotated[
        str | None,
        typer.Option(
            envvar="CLUSTER_ID", metavar="ID", help="The id of a new cluster, or a check."
        ),
    ] = None,
    topics: Annotated[
        list[str] | None,
        typer.Option("--topic", metavar="NAME[:PARTITIONS]", help="Create it, unless it exists."),
    ] = None,
    pairs: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A broker setting.")
    ] = None,
    scram_users: Annotated[
        list[str] | None,
        typer.Option(
            "--add-scram",
            metavar="USER",
            help=r"A first SASL user, as 'SCRAM-SHA-256=\[name=admin,password=secret]'.",
        ),
    ] = None,
    web: Annotated[
        bool, _web_option("--web", help="Run the web console and the schema registry too.")
    ] = False,
    web_listen: Annotated[
        str | None, _web_option(metavar="HOST:PORT", help=f"Where: {_WEB_ADDRESS} unless set.")
    ] = None,
    web_hosts: Annotated[
        list[str] | None,
        _web_option("--web-allow-host", metavar="NAME", help="A name that it is reached by."),
    ] = None,
    web_tls_cert: Annotated[
        str | None, _web_option(metavar="FILE", help="Serve HTTPS, with this chain in PEM.")
    ] = None,
    web_tls_key: Annotated[
        str | None, _web_option(metavar="FILE", help="Its key, if that is in another file.")
    ] = None,
    # A node of --brokers. Its orders are a line of JSON on stdin, and it stops when that closes.
    supervised: Annotated[bool, typer.Option("--supervised", hidden=True)] = False,
    # A listening socket, on which the image's health check asks a node that it cannot log in to.
    health_fd: Annotated[int | None, typer.Option("--health-fd", hidden=True)] = None,
) -> None:
    """Run a broker, or a local cluster. Flags beat KAFKA_* variables, which beat the file."""
    wanted = dict(map(_parse_topic, topics or ()))
    if cluster_id is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,255}", cluster_id):
        raise CommandFailed(f"cluster id {cluster_id!r} may hold only letters, digits, '_' and '-'")
    if file and re.fullmatch(r"(.*:)?[0-9]+", str(file)) and not file.exists():
        raise CommandFailed(f"there is no file {file}; a port goes after --port or --web-listen")
    given = read_properties(file) if file else {}
    given |= from_environment(os.environ) | dict(map(_parse_setting, pairs or ()))
    if scram_users:
        given[_INITIAL_USERS] = ";".join(filter(None, [given.get(_INITIAL_USERS), *scram_users]))
    if data_dir is not None:
        if "," in data_dir:
            raise CommandFailed("--data-dir is one directory; for several, use --set log.dirs=A,B")
        given["log.dirs"] = data_dir
    check_range(port, "--port", 0, 65535)
    check_range(brokers, "--brokers", 1, _BROKERS_MAX)
    awaited: list[int] = []
    if supervised:
        if not (line := sys.stdin.readline()).endswith("\n"):
            return
        given, wanted, awaited = json.loads(line)
    log_to_stderr(given, supervised=supervised, is_node=brokers == 1)
    console = None
    if (
        web
        or web_hosts
        or any(each is not None for each in (web_listen, web_tls_cert, web_tls_key))
    ):
        from .local_web import LocalWeb

        listen = _WEB_ADDRESS if web_listen is None else web_listen
        console = LocalWeb(listen, web_hosts or (), web_tls_cert, web_tls_key)
    try:
        if not supervised:
            given |= jaas_settings(given, os.environ)
        for name, value in given.items():
            check_string(name + value, f"the setting {name!r}")
        with_flags = given if port is None else with_port(given, port)
        if brokers > 1:
            from .local_cluster import run_local_cluster  # A single broker starts without it.

            run_local_cluster(with_flags, brokers, cluster_id, wanted, console)
            return
        config = configure(with_flags, host_name=SystemNetwork().host_name(), cluster_id=cluster_id)
        if supervised:  # Its supervisor speaks of the settings, once for all nodes.
            main = partial(run_node, config, {}, wanted, awaited, None, None)
            process.run(main, store=config.object_store, lifeline=sys.stdin.fileno())
        else:
            refuse_cluster_data([*config.log_dirs, config.metadata_dir])
            main = partial(run_node, config, given, wanted, (), health_fd, console)
            with console.prepare(config) if console else nullcontext():
                process.run(main, store=config.object_store)
    except InvariantViolation:
        raise  # A bug of ours, and its traceback is the report.
    except (InvalidSetting, Fatal, StorageError, OSError) as error:
        message = with_misspellings(str(error), given)
        raise CommandFailed(printable(with_variables(message, os.environ))) from None


def _parse_topic(text: str) -> tuple[str, int]:
    name, colon, partitions = text.partition(":")
    check_topic_names([name])
    if colon and not re.fullmatch(r"0*[1-9][0-9]{0,8}", partitions):
        raise CommandFailed(f"--topic {text!r}: the partitions must be a number, 1 or more")
    return name, int(partitions) if colon else -1


def _parse_setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise CommandFailed("a --set is not KEY=VALUE")  # It may be a password.
    return name.strip(), value.strip()
