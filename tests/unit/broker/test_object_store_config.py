import pytest

from ottla.broker import object_store_config
from ottla.broker.config import configure
from ottla.broker.names import notices
from ottla.protocol.settings.definition import InvalidSetting
from support.stores import store_settings

S3, SECRET = "s3://bucket/prefix", "hunter2"


def store_of(settings):
    return configure(settings, host_name="box").object_store


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("s3://my.bucket", ("s3", "my.bucket", "")),
        ("s3://bucket/a//b/", ("s3", "bucket", "a/b")),
        ("gs://my_bucket/env=prod", ("gs", "my_bucket", "env=prod")),
        ("file:///mnt/a%20tier@home/", ("file", "", "/mnt/a tier@home")),
    ],
)
def test_a_url_is_taken_apart(url, parts):
    assert store_of(store_settings(url))[:3] == parts


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (store_settings(""), "is true, so set ottla.remote.storage.url to s3://"),
        (store_settings("/mnt/tier"), "it must be s3://"),
        (store_settings("file://mnt/tier"), "or file:///FOLDER"),
        (store_settings("file:///a%00"), "null character"),
        (store_settings("file:///a/tier") | {"log.dirs": "/a"}, "outside the data directories"),
        (store_settings("https://bucket.example/a"), "it must be s3://"),
        (store_settings("s3:///prefix"), "it must be s3://"),
        (store_settings("s3://bucket/a/../b"), "a prefix is"),
        (store_settings(f"s3://key:{SECRET}@bucket"), "Keys go in settings of their own"),
        (store_settings(f"az://container?sig={SECRET}"), "Keys go in settings of their own"),
        ({"ottla.remote.storage.endpoint": f"http://a:{SECRET}@b"}, "Keys go in settings"),
        (store_settings(S3, endpoint="minio:9000"), "it must be https://HOST"),
        (store_settings(S3, endpoint="http://minio:99999"), "it must be https://HOST"),
        (store_settings("file:///a", endpoint="http://minio"), "is a folder"),
        (store_settings(S3, region="eu west"), "a region's name"),
        (store_settings(S3, timeout_ms=0), "at least 100"),
        (store_settings(S3, access_key_id=SECRET), "set both of"),
        (store_settings(S3, secret_access_key=SECRET), "set both of"),
        (store_settings(S3, access_key_id=f"{SECRET}\n2", secret_access_key="b"), "no spaces"),
        (store_settings(S3, account_key=SECRET), "is for az://, and"),
        (store_settings("gs://b", service_account_key=f"/{SECRET}.json"), "not the file's path"),
        (store_settings("az://c"), "needs ottla.remote.storage.account.name"),
        (store_settings("az://c", account_name="a", account_key=f"{SECRET}!"), "base 64"),
        (store_settings(S3) | {"remote.log.storage.manager.class.name": "a.B"}, "plug-ins"),
        (store_settings(S3) | {"remote.log.metadata.manager.class.name": "a.B"}, "plug-ins"),
    ],
)
def test_a_mistake_is_named_without_its_secret(settings, complaint):
    with pytest.raises(InvalidSetting, match=complaint) as raised:
        store_of(settings)
    assert SECRET not in str(raised.value)


def test_the_checked_settings_print_no_key():
    settings = store_settings(S3, access_key_id=SECRET, secret_access_key=SECRET)
    assert str(store_of(settings)) == repr(store_of(settings)) == S3


def test_only_a_bucket_needs_the_extra(monkeypatch):
    monkeypatch.setattr(object_store_config, "find_spec", lambda _: None)
    assert store_of(store_settings("file:///mnt/tier"))
    with pytest.raises(InvalidSetting, match=r"pip install -e '\.\[tiered\]'"):
        store_of(store_settings(S3))


def test_a_controller_needs_no_store():
    role = {"process.roles": "controller", "controller.listener.names": "CONTROLLER"}
    role |= {"listeners": "CONTROLLER://127.0.0.1:1", "controller.quorum.voters": "1@127.0.0.1:1"}
    assert store_of(store_settings("") | role | {"node.id": "1"}) is None


def test_a_url_without_the_switch_gets_a_warning():
    settings = {"ottla.remote.storage.url": S3}
    assert store_of(settings) is None
    assert "remote.log.storage.system.enable is not true" in notices(settings)[1][0]
    assert notices(store_settings(S3))[1] == []
