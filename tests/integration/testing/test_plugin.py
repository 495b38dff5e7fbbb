"""The plugin in other people's projects."""

import os
import re
import signal
import subprocess
import sys

import pytest

from ottla.protocol.settings.broker import BROKER_SETTINGS
from ottla.testing.settings import QUICK, as_text
from support.projects import write_examples
from support.tools import ROOT
from support.waiting import wait_until

pytestmark = pytest.mark.ottla_only("is the test kit")

PAGE = (ROOT / "docs/testing.md").read_text()
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


def run_pytest(project, *options, **variables):
    environment = os.environ | variables
    command = [*PYTEST, *options]
    return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)


def test_the_examples_run_under_xdist_whatever_the_variables_say(tmp_path):
    write_examples(tmp_path)
    done = run_pytest(tmp_path, "-n", "2", KAFKA_NUM_PARTITIONS="none", KAFKA_BOOTSTRAP_SERVERS="")
    assert re.search(r"^9 passed", done.stdout, re.MULTILINE), done.stdout + done.stderr


def test_the_page_gives_every_quick_setting_and_kafkas_value():
    rows = re.findall(r"^\| (`[a-z]+\..*?) \| (\w+) \| (\w+) \|$", PAGE, re.MULTILINE)
    listed = {name: values for names, *values in rows for name in re.findall("`(.*?)`", names)}
    listed["group.consumer.min.heartbeat.interval.ms"] = listed[
        "group.consumer.heartbeat.interval.ms"
    ]
    assert listed == {
        name: [value, BROKER_SETTINGS[name].default_text] for name, value in as_text(QUICK).items()
    }


def test_a_run_that_uses_no_broker_loads_none_of_it(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    loaded = {name for name in sys.modules if name.startswith('ottla')}\n"
        "    assert loaded == {'ottla', 'ottla.testing', 'ottla.testing.plugin'}\n"
    )
    assert run_pytest(tmp_path).returncode == 0


def test_a_failure_shows_that_tests_log_and_the_next_test_starts_clean(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest\n"
        "def test_fails(ottla_broker):\n"
        "    ottla_broker.create_topic('t', config={'cleanup.policy': 'compact'})\n"
        "    ottla_broker.produce('t', 'keyless')\n"
        "def test_leaves_a_mess(ottla_broker):\n"
        "    ottla_broker.pause()\n"
        "def test_is_clean(ottla_broker):\n"
        "    assert ottla_broker.topics() == []\n"
        "@pytest.mark.ottla(kafka_defaults=True)\n"
        "def test_has_kafkas_defaults(ottla_broker):\n"
        "    ottla_broker.coordinator('g')\n"
        "    assert ottla_broker.leader('__consumer_offsets', 49) == 1\n"
    )
    printed = run_pytest(tmp_path, "--strict-markers").stdout
    assert "1 failed, 3 passed" in printed
    assert re.search(r"Ottla's log -+\n\[broker 1\] .*needs a key", printed), printed


def test_nothing_is_left_when_pytest_is_killed_even_of_a_paused_broker(tmp_path):
    (scratch := tmp_path / "scratch, with a comma").mkdir()
    (tmp_path / "test_it.py").write_text(
        "import time\n"
        "def test_it(ottla_cluster):\n"
        "    ottla_cluster.pause(2)\n"
        "    print(*[each._process.pid for each in ottla_cluster._all()], flush=True)\n"
        "    time.sleep(600)\n"
    )
    environment = os.environ | {"TMPDIR": str(scratch)}
    options = {"cwd": tmp_path, "env": environment, "start_new_session": True}
    with subprocess.Popen([*PYTEST, "-s"], stdout=subprocess.PIPE, **options) as run:
        pids = [int(each) for each in run.stdout.readline().split()]
        assert len(pids) == 3
        assert list(scratch.glob("ottla-*/broker-2/meta.properties"))
        os.killpg(run.pid, signal.SIGKILL)
    wait_until(lambda: not list(scratch.glob("ottla-*")), "the folder to go")
    wait_until(lambda: not any(map(is_alive, pids)), "the brokers to end")


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def test_brokers_are_used_again_unless_a_client_is_left_or_they_were_closed(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nottla_settings =\n  num.partitions = 2\n")
    (tmp_path / "test_it.py").write_text(
        "import pytest, confluent_kafka\n"
        "seen = []\n"
        "def test_makes_a_topic(ottla_broker):\n"
        "    ottla_broker.produce('t', 'v', partition=1)\n"
        "    seen.append(ottla_broker.bootstrap_servers)\n"
        "@pytest.mark.ottla(reset=False)\n"
        "def test_finds_it_and_leaves_a_client(ottla_broker):\n"
        "    assert (ottla_broker.topics(), [ottla_broker.bootstrap_servers]) == (['t'], seen)\n"
        "    seen.append(confluent_kafka.Producer({'bootstrap.servers': seen[0]}))\n"
        # After metadata alone, librdkafka may hang up until it has something to send.
        "    seen[1].produce('t', b'v')\n"
        "    assert seen[1].flush(30) == 0\n"
        "def test_gets_another(ottla_broker):\n"
        "    assert ottla_broker.bootstrap_servers != seen[0]\n"
        "    ottla_broker.close()\n"
        "def test_and_another(ottla_broker):\n"
        "    assert ottla_broker.topics() == []\n"
    )
    assert "4 passed" in (printed := run_pytest(tmp_path).stdout), printed
