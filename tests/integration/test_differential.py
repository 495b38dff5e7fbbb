"""The same seeded requests, valid and invalid, go to Ottla and to Kafka. `--seed N` starts at N."""

import re
from contextlib import closing
from itertools import count

import pytest

from ottla.protocol.errors import Error
from support.differential import deliberate  # noqa: F401  It fills the two lists.
from support.differential.explaining import DIFFERENCES, LEVELLINGS
from support.differential.peer import SETTINGS, Peer
from support.differential.sequence import Disagreement, Sequence, Tally
from support.differential.story import DRAWERS, REQUESTS
from support.servers import KafkaServer, OttlaServer
from support.tools import ROOT

pytestmark = pytest.mark.ottla_only("it starts both brokers itself")

# One broker gives these nothing to do, or has no authorizer or login. An empty one may be granted.
NEVER_GRANTED = {
    "SaslAuthenticate",
    "SaslHandshake",
    "CreateAcls",
    "DeleteAcls",
    "DescribeAcls",
    "UnregisterBroker",
    "AddRaftVoter",
    "RemoveRaftVoter",
}


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with (
        KafkaServer(tmp_path_factory.mktemp("kafka"), base_settings=SETTINGS) as server,
        closing(Peer(server)) as peer,
    ):
        yield peer


def compare(kafka, folder, seeds, requests, settings=None):
    tally = Tally()
    with OttlaServer(folder, settings, SETTINGS) as server, closing(Peer(server)) as ottla:
        while tally.sent.total() < requests:
            Sequence(next(seeds), ottla, kafka, tally).run()
        assert "Traceback" not in server.log(), server.log()
    assert tally.sent.total() >= 40 * tally.sequences, f"too much is excused: {tally.deliberate}"
    return tally


@pytest.mark.jvm
@pytest.mark.timeout(300)
def test_replies_agree(kafka, tmp_path, pytestconfig):
    tally = compare(kafka, tmp_path, count(pytestconfig.option.seed), 2000)
    assert len(tally.errors) >= 20


@pytest.mark.jvm
@pytest.mark.soak
def test_a_broker_that_differs_is_caught(kafka, tmp_path):
    with pytest.raises(Disagreement, match=f"Ottla {Error.OFFSET_METADATA_TOO_LARGE:d}, Kafka 0"):
        compare(kafka, tmp_path, count(10**6 + 1, 5), 2000, {"offset.metadata.max.bytes": 3})


@pytest.mark.jvm
@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_replies_agree_at_every_version(kafka, tmp_path, pytestconfig, capsys):
    tally = compare(kafka, tmp_path, count(pytestconfig.option.seed), 20_000)
    with capsys.disabled():
        print(
            f"\n{tally.sent.total()} requests at {len(tally.sent)} versions, "
            f"{tally.granted.total()} of them granted; {len(tally.errors)} kinds of error; "
            f"{tally.parted} of {tally.sequences} sequences cut short; "
            f"deliberate differences: {dict(tally.deliberate.most_common())}"
        )
    served = {(name, version) for name, cls in REQUESTS.items() for version in cls.VERSIONS}
    assert served <= tally.sent.keys()
    assert REQUESTS.keys() - {name for name, _ in +tally.granted} <= NEVER_GRANTED


def test_every_request_is_drawn():
    assert {each.name for each in DRAWERS} == REQUESTS.keys()


def test_every_deliberate_difference_is_in_the_docs():
    text = (ROOT / "docs" / "differential.md").read_text()
    named = {name for line in re.findall(r"<!-- (.*?) -->", text) for name in line.split()}
    assert named == {each.name for each in (*LEVELLINGS, *DIFFERENCES)}
