import shlex
import socket
import sys
import time

import pytest

from ottla.cli.arguments import parse_servers
from ottla.cli.main import main
from ottla.cli.positions import Anchor, Position, parse_position

NOON = Position(Anchor.TIME, 1_717_243_200_000)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("beginning", Position(Anchor.START)),
        ("END", Position(Anchor.END)),
        ("7", Position(Anchor.OFFSET, 7)),
        ("+7", Position(Anchor.START, 7)),
        ("-7", Position(Anchor.END, 7)),
        ("@1717243200000", NOON),
        ("@1717243200", NOON),
        ("@2024-06-01 12:00", NOON),
        ("@2024-06-01T07:00:00-05:00", NOON),
        ("@1969-12-31T23:59:59.999Z", Position(Anchor.TIME, 0)),
    ],
)
def test_positions(text, expected):
    assert parse_position(text, "-o") == expected


def test_a_time_ago():
    expected_ms = (time.time() - 5400) * 1000
    assert parse_position("@-1h30m", "-o").number == pytest.approx(expected_ms, abs=5000)


def test_servers_as_people_paste_them():
    assert parse_servers("a:1, PLAINTEXT://b:2,[::1]:3") == [("a", 1), ("b", 2), ("::1", 3)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("topic list -b localhost", "not HOST:PORT"),
        ("topic list -b 127.0.0.1:99999", "not HOST:PORT"),
        ("topic create 'my topic'", "may hold only"),
        ("topic create t -p 0", "--partitions must be from 1"),
        ("topic create t -p 2147483648", "--partitions must be from 1"),
        ("topic create t -r 32768", "--replicas must be from 1"),
        ("topic create t -c retention.ms", "not KEY=VALUE"),
        ("topic create t -c a=1 -c a=2", "given twice"),
        ("topic alter t", "nothing to alter"),
        ("topic alter t -c a=1 --unset a", "both set and unset"),
        ("topic trim t --before yesterday", "is not start, end"),
        ("serve --web 8082", "a port goes after --port or --web-listen"),
        ("produce t missing.txt", "No such file"),
        ("produce t .", "it is a directory"),
        ("produce t -H name", "not KEY=VALUE"),
        ("produce t -z brotli", "one of none, gzip"),
        ("produce t --acks 2", "all, 1 or 0"),
        ("produce t --encoding base64", "not a text encoding"),
        ("produce t -K: --format json", "is for text"),
        ("consume t -o @01/02/2024", "is not a time"),
        ("consume t -o @-5", "not a duration"),
        ("consume t -o 9223372036854775808", "too large"),
        ("consume t -n 0", "--count must be from 1"),
        ("consume t -p one", "not a partition number"),
        ("consume t -p 0 -g g", "one of --group and --partitions"),
        ("consume t -f %z", "'%z' is not one of"),
        ("consume t -f json", "--format json"),
        ("consume t --session-timeout 99w", "too long"),
        ("group describe ''", "cannot be empty"),
        ("group describe \udcff", "valid UTF-8"),
        pytest.param("group delete " + "g" * 32768, "at most 32,767 bytes", id="long group"),
        ("group seek g", "one of --to and --to-group"),
        ("topic list -X sasl.password:s3cret", "-X takes KEY=VALUE"),
        ("topic list -X security.protocol=TLS", "the choices are"),
        ("topic list -X security.protocol=PLAINTEXT -b SSL://127.0.0.1:1", "a server is SSL://"),
        ("topic list --command-config missing", "cannot read missing"),
        ("user create '' --password s3cret", "cannot be empty"),
        ("user create ann --password ''", "password is empty"),
        ("user create ann --password s3cret\udcff", "valid UTF-8"),
        ("user create ann --password-file missing", "cannot read missing"),
        ("user create ann -m PLAIN", "--mechanism must be"),
        ("acl create -t t -o read", "say whom"),
        ("acl create -u ann -o read", "give --topic"),
        ("acl create -u ann -t t", "give --operation"),
        ("acl create -u User:ann -t t -o read", "a name alone"),
        ("acl create --principal user:ann -t t -o read", "write User:ann"),
        ("acl create -u ann -t t -o raed", "did you mean read?"),
        ("acl create -u ann -g g -o write", "not an operation on a group"),
        ("acl create -u ann -t t -g g --producer", "is one on a group"),
        ("acl create -u ann -g 'shop-*' -o read", "with --prefix"),
        ("acl create -u ann -t t -o read --host localhost", "not an IP address"),
        ("acl delete -t ''", "cannot be empty"),
        ("quota set --producer-byte-rate 1MB", "say whose"),
        ("quota set -u ann", "nothing to set"),
        ("quota set -u ann --default-user", "give one of"),
        ("quota set -u ann --producer-byte-rate 1,5MB", "not a size"),
        ("quota set -u ann --producer-byte-rate 8Mb", "not a size"),
        ("quota set -u ann --request-percentage 0", "above 0"),
        ("quota set -u ann --connection-creation-rate 5", "of an address"),
    ],
    ids=ascii,
)
def test_a_mistake_is_caught_before_connecting(line, cause, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["ottla", *shlex.split(line)])
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OTTLA_BOOTSTRAP_SERVERS", "{}:{}".format(*refusing.getsockname()))
        with pytest.raises(SystemExit) as exit_:
            main()
    (message,) = exit_.value.code.splitlines()
    assert cause in message
    assert "s3cret" not in message
