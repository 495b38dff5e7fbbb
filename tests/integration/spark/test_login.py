"""The client's settings reach Spark's source, its sink and the admin client, and nowhere else."""

import re

import pytest

from ottla.testing import Cluster
from support.pipeline import ottla
from support.spark import connector_jars, require_spark, run_spark

pytestmark = [
    pytest.mark.jvm,
    pytest.mark.soak,
    pytest.mark.timeout(600),
    pytest.mark.ottla_only("uses the test kit"),
]


def properties(cluster, folder):
    (folder / "a.csv").write_text("n\n7\n")
    (file := folder / "client.properties").write_text(
        "".join(f"{name}={value}\n" for name, value in cluster.confluent_config().items())
    )
    return "--command-config", str(file)


def test_jobs_log_in_and_need_only_rights_on_their_topics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Cluster(users={"ann": 'a "b"\\c'}, tls=True, acls=True) as cluster:
        login = *properties(cluster, tmp_path), "--format", "json"
        cluster.create_topic("hidden")
        cluster.allow("ann", "write", "describe_configs", "create", topic="t")
        sent = ottla("spark", "ingest", "a.csv", "--topic", "t", *login)
        cluster.allow("ann", "read", topic="t")
        cluster.allow("ann", "read", "write", "describe_configs", "create", topic="t_", prefix=True)
        ottla("sql", "--once", "CREATE STREAM t_copy AS SELECT n FROM t", *login)
        found = ottla("sql", "SELECT * FROM t_copy", *login)
        denied = ottla("spark", "archive", "hidden", "lake", "--once", *login[:2])
        refused = ottla("sql", "SHOW TOPICS", *login, "-X", "sasl.password=secret")

    assert (sent.rows, found.rows) == ([{"topic": "t", "records": 1}], [{"n": 7}])
    assert "lacks the right to see topic 'hidden'" in denied.complaint
    assert refused.stderr.splitlines() == [refused.complaint]  # Before Spark starts.
    assert "did not log 'ann' in" in refused.complaint
    assert "secret" not in refused.stderr


@pytest.mark.parametrize("tls", [True, "mutual"])
def test_no_secret_is_logged_or_stored(tmp_path, tls):
    require_spark()
    (events := tmp_path / "events").mkdir()
    with Cluster(users={"ann": "hunter2hunter2"}, tls=tls) as cluster:
        cluster.produce("t", '{"n": 7}')
        settings = {
            "spark.log.level": "DEBUG",
            "spark.eventLog.enabled": "true",  # It has every plan and setting.
            "spark.eventLog.compress": "false",
            "spark.eventLog.dir": events.as_uri(),
        }
        done = run_spark(
            *("aggregate", "t", "--to", "sums", "--window", "1h", "--watermark", "1h", "--once"),
            *(*properties(cluster, tmp_path), "--verbose"),
            *(f"--conf={name}={value}" for name, value in settings.items()),
            cwd=tmp_path,
            OTTLA_SPARK_JARS=connector_jars(),
        )
        assert done.returncode == 0, done.stderr[-3000:]
        assert len(cluster.records("sums")) == 1

    (tmp_path / "client.properties").unlink()
    stored = "".join(each.read_text("latin-1") for each in tmp_path.rglob("*") if each.is_file())
    assert "physicalPlanDescription" in stored
    assert " DEBUG " in done.stderr
    for text in stored, done.stderr:
        assert [
            line[:300] for line in text.splitlines() if re.search("hunter2|PRIVATE KEY", line)
        ] == []
