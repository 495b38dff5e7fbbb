"""The registry's client against a server that answers as it is told to."""

import json
import ssl
import threading
from base64 import b64encode
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from ottla.cli.errors import CommandFailed
from ottla.cli.registry_option import registry_of, without_registry
from ottla.cli.target import Target
from ottla.registry import serde
from ottla.registry.client import RegistryClient, RegistryFailed, RegistrySettings
from ottla.registry.formats.schema import InvalidSchema, Mismatch
from ottla.registry.model import REFERENCES_MAX
from support.servers import free_port

STRING = 200, {"schema": '"string"'}
TOKEN = b64encode(b"ann:s3cret").decode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        answer = self.server.answers.get(self.path, (404, {"error_code": 40403, "message": "no"}))
        status, body = answer.pop(0) if isinstance(answer, list) else answer
        if status is None:
            self.rfile.read(1)  # Until the client gives up.
            return
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def serve(answers, tls=None):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.answers, server.asked, server.handle_error = answers, [], lambda *_: None
            server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield serve


def client(url, **settings):
    return RegistryClient(RegistrySettings(url, **settings))


def test_schemas_and_misses_are_asked_for_once(serve):
    server = serve({"/base/schemas/ids/1": STRING})
    registry = client(f"{server.url}/base/", user_info="ann:s3cret")

    found = [serde.decode(registry, b"\0\0\0\0%c\2a" % number) for number in (1, 2, 1, 2)]

    missing = serde.Undecodable("the registry has no schema 2", 2)
    assert found == [serde.Decoded("a", 1, "AVRO"), missing] * 2
    assert server.asked == [(f"/base/schemas/ids/{n}", f"Basic {TOKEN}") for n in (1, 2)]


def test_the_instance_that_answers_is_kept_and_a_restart_is_waited_out(serve):
    busy = 503, {"error_code": 50301, "message": "starting"}
    bad = serve({"/schemas/ids/1": busy, "/schemas/ids/3": busy})
    good = serve({"/schemas/ids/1": STRING, "/schemas/ids/3": [busy, STRING]})
    settings = RegistrySettings(f"http://127.0.0.1:{free_port()}, {bad.url},{good.url}")
    registry = RegistryClient(settings, retry_s=60)

    assert (registry.by_id(1).id, registry.by_id(2), len(bad.asked)) == (1, None, 1)
    assert registry.by_id(3).id == 3


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        ((401, b""), "refused the login"),
        ((403, {"error_code": 40301, "message": f"not\nfor {TOKEN}"}), "HTTP 403: not for …"),
        ((307, b""), "redirects"),
        ((404, b"<html>"), "HTTP 404, and not as a schema registry"),
        ((404, {"error_code": 404}), "not as a schema registry"),
        ((200, b"<html>"), "not as a schema registry"),
        ((200, b"[" * 100_000), "not as a schema registry"),
        ((200, {"schema": 5}), "has no valid schema"),
        ((200, b" " * (17 << 20)), "over 16 MiB"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_answer_is_one_line_without_the_login(serve, answer, says):
    server = serve({"/schemas/ids/1": answer})

    with pytest.raises(RegistryFailed, match=says) as failure:
        client(server.url.replace("//", "//ann:s3cret@")).by_id(1)

    assert "s3cret" not in str(failure.value)
    assert server.asked == [("/schemas/ids/1", f"Basic {TOKEN}")]


def test_silence_is_not_waited_for(serve):
    with pytest.raises(RegistryFailed, match=r"no answer in 0\.05 s"):
        client(serve({"/schemas/ids/1": (None, None)}).url, timeout_s=0.05).by_id(1)


@pytest.mark.soak
def test_it_follows_as_many_references_as_the_server_takes(serve):
    def link(number):
        references = [{"name": str(number), "subject": str(number - 1), "version": 1}]
        return 200, {"schema": '"int"', "references": references if number else []}

    count = REFERENCES_MAX
    answers = {f"/subjects/{n}/versions/1?deleted=true": link(n) for n in range(count + 1)}
    answers |= {"/schemas/ids/1": link(count), "/schemas/ids/2": link(count + 1)}
    registry = client(serve(answers).url)

    assert registry.by_id(1).schema.text == '"int"'
    with pytest.raises(InvalidSchema, match=f"more than {count} schemas"):
        registry.by_id(2)


def test_references_are_followed_but_not_round_a_circle(serve):
    def naming(subject):
        references = [{"name": "A", "subject": subject, "version": 1}]
        return 200, {"schema": '["null", "A"]', "references": references}

    enum = json.dumps({"type": "enum", "name": "A", "symbols": ["X"]})
    answers = {
        "/schemas/ids/1": naming("a/b"),
        "/subjects/a%2Fb/versions/1?deleted=true": (200, {"schema": enum}),
        "/schemas/ids/2": naming("c"),
        "/subjects/c/versions/1?deleted=true": naming("c"),
    }
    registry = client(serve(answers).url)

    assert registry.by_id(1).schema.decode(b"\2\0") == "X"
    with pytest.raises(InvalidSchema, match="circle"):
        registry.by_id(2)


@pytest.mark.parametrize(
    "url",
    ["host:8081", "file:///x", "http://ann:s3/cret@host", "http://ann:1/s3@host", "http://[", ","],
)
def test_a_bad_url_is_not_repeated(url):
    with pytest.raises(RegistryFailed, match=r"^a registry's URL is [^3]*$"):
        RegistrySettings(url)


def test_https_trusts_the_authority_in_the_clients_properties(serve, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = serve({"/schemas/ids/1": STRING}, tls)
    login = {"schema.registry.url": server.url, "basic.auth.user.info": "ann:s3cret"}
    one_line = authority.cert_pem.bytes().decode().replace("\n", " ")

    def reach(settings):
        return RegistryClient(registry_of(Target([], login | settings, login), None))

    assert reach({"schema.registry.ssl.ca.location": str(tmp_path / "ca.pem")}).by_id(1).id == 1
    assert reach({"schema.registry.ssl.truststore.certificates": one_line}).by_id(1).id == 1
    with pytest.raises(RegistryFailed, match="is not trusted"):
        reach({}).by_id(1)
    with pytest.raises(CommandFailed, match="holds no certificate"):
        reach({"schema.registry.ssl.ca.pem": "nothing"})
    assert server.asked == [("/schemas/ids/1", f"Basic {TOKEN}")] * 2
    assert without_registry(login | {"client.id": "a"}) == {"client.id": "a"}


def test_a_decimal_keeps_the_digits_that_were_typed(serve):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    registry = client(serve({"/schemas/ids/1": (200, {"schema": json.dumps(decimal)})}).url)

    def written(text):
        data = serde.encode_text(registry.by_id(1), text, serde.Part.VALUE)
        return serde.decode(registry, data).value

    assert written("12345678901234567890.12") == "12345678901234567890.12"
    with pytest.raises(Mismatch):
        written("1.00000000000000000001")


@pytest.mark.parametrize("text", ["1e999", '{"a": [-1e999]}'])
def test_a_number_does_not_overflow_in_silence(text):
    with pytest.raises(Mismatch, match="1e999 is too large"):
        serde.read_json(text)
