"""How the nodes of a secured `ottla serve --brokers N` get into each other.

They have listeners of their own on loopback, with a login that is made up at each start. So the
user sets up only what clients meet, and no other user of the machine finds an open door.
"""

import secrets
from collections.abc import Mapping

from ..broker.config import NodeConfig
from ..client.jaas import login_module
from ..protocol.sasl.plain import PLAIN
from ..protocol.settings.definition import split_list
from ..protocol.settings.layers import Settings
from ..protocol.settings.resources import Source

PEERS = "OTTLA-PEERS"

_MAP = "listener.security.protocol.map"
_OWN_CHOICE = ("inter.broker.listener.name", "security.inter.broker.protocol")


def settings_between_nodes(given: Mapping[str, str], alone: NodeConfig) -> dict[str, str]:
    """Empty if nothing is secured. With `inter.broker.listener.name`, nodes need `PEERS`."""
    protocols = (alone.security.listeners[each.name].protocol for each in alone.listeners)
    if not any(protocols) and not given.get("authorizer.class.name"):
        return {}
    # No client can be given this name, and with it the rights.
    user, password = f"node-{secrets.token_hex(8)}", secrets.token_hex(24)
    login = {"username": user, "password": password, f"user_{user}": password}
    added = {"sasl.mechanism.controller.protocol": PLAIN}
    names = [alone.controller_listener_name]
    if not any(given.get(each) for each in _OWN_CHOICE):
        names.append(PEERS)
        added["inter.broker.listener.name"] = PEERS
        added["sasl.mechanism.inter.broker.protocol"] = PLAIN
    for name in map(str.lower, names):
        added[f"listener.name.{name}.sasl.enabled.mechanisms"] = PLAIN
        added[f"listener.name.{name}.plain.sasl.jaas.config"] = login_module(PLAIN, login)
    entries = split_list(Settings((Source.STATIC_BROKER_CONFIG, given))[_MAP])
    kept = [each for each in entries if each.partition(":")[0].strip().upper() not in names]
    added[_MAP] = ",".join([*kept, *(f"{name}:SASL_PLAINTEXT" for name in names)])
    added["super.users"] = ";".join(filter(None, [given.get("super.users"), f"User:{user}"]))
    return added
