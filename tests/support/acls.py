"""Nodes that have an authorizer, and making, finding and deleting ACLs on a `Wire`."""

from functools import partial

from ottla.protocol.acls import CLUSTER_NAME, Acl, AclFilter, Pattern, Permission, Resource
from ottla.protocol.errors import Error
from ottla.protocol.messages.create_acls import AclCreation, CreateAclsRequest
from ottla.protocol.messages.delete_acls import DeleteAclsFilter, DeleteAclsRequest
from ottla.protocol.messages.describe_acls import DescribeAclsRequest

from .security import AUTHORIZER, jaas, log_in, password_of, sasl_settings
from .waiting import wait_until
from .wire import Wire


def guard(server, users=("ann",)):
    """Have both listeners of a server that has not started take a login, and go by ACLs.

    The node logs in as admin, who is the super user, and so does `server.connect`.
    """
    server.settings |= {
        "authorizer.class.name": AUTHORIZER,
        "super.users": "User:admin",
        "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        "inter.broker.listener.name": "PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "connection.failed.authentication.delay.ms": 0,
        **sasl_settings("PLAINTEXT", ["admin", *users], ["PLAIN"]),
        **sasl_settings("CONTROLLER", ["admin", *users], ["PLAIN"]),
    }
    server.connect = partial(connect, server)
    return server


def connect(server, user="admin", *, controller=False, **options):
    wire = Wire(server.controller_port if controller else server.port, **options)
    try:
        assert log_in(wire, user).error_code == Error.NONE
    except BaseException:
        wire.close()
        raise
    return wire


def client_settings(server, user):
    """For confluent-kafka."""
    return {
        "bootstrap.servers": server.bootstrap_servers,
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "PLAIN",
        "sasl.username": user,
        "sasl.password": password_of(user),
    }


def command_options(server, user="admin"):
    """For Kafka's own commands."""
    path = server.directory / f"{user}.properties"
    path.write_text(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"
        f"sasl.jaas.config={jaas('PLAIN', user)}\n"
    )
    return ["--bootstrap-server", server.bootstrap_servers, "--command-config", path]


def allow(user, access, name=CLUSTER_NAME, *, prefixed=False, host="*"):
    if access.resource == Resource.CLUSTER:
        name, prefixed = CLUSTER_NAME, False
    pattern = Pattern.PREFIXED if prefixed else Pattern.LITERAL
    principal = f"User:{user}"
    return Acl(access.resource, name, pattern, principal, host, access.operation, Permission.ALLOW)


def deny(*given, **options):
    return allow(*given, **options)._replace(permission=Permission.DENY)


def try_to_create(wire, *acls):
    """Return the error code of each."""
    creations = [AclCreation(**dict(zip(AclCreation.__slots__, it, strict=True))) for it in acls]
    return [each.error_code for each in wire.call(CreateAclsRequest(creations=creations)).results]


def create_acls(wire, *acls):
    """Return once this broker goes by them."""
    assert try_to_create(wire, *acls) == [Error.NONE] * len(acls)
    wait_until(lambda: describe_acls(wire) >= set(acls), "the ACLs")


def describe_acls(wire, **wanted):
    response = wire.call(DescribeAclsRequest(**_filter(AclFilter(**wanted))))
    assert response.error_code == Error.NONE, response
    return {_acl(resource, each) for resource in response.resources for each in resource.acls}


def try_to_delete(wire, *filters):
    """Return the error code of each, and what it deleted. An `Acl` is the filter for itself."""
    request = DeleteAclsRequest(filters=[DeleteAclsFilter(**_filter(each)) for each in filters])
    return [
        (result.error_code, {_acl(each, each) for each in result.matching_acls})
        for result in wire.call(request).filter_results
    ]


def delete_acls(wire, *acls):
    assert try_to_delete(wire, *acls) == [(Error.NONE, {each}) for each in acls]
    wait_until(lambda: describe_acls(wire).isdisjoint(acls), "the ACLs to go")


def _filter(wanted):
    return dict(zip(DeleteAclsFilter.__slots__, wanted, strict=True))


def _acl(resource, entry):
    return Acl(
        *(resource.resource_type, resource.resource_name, resource.pattern_type),
        *(entry.principal, entry.host, entry.operation, entry.permission_type),
    )
