"""Broker settings about TLS and logins. None changes while a broker runs: certificates aside,
a change is a restart, so no client can make a broker open a file."""

from .definition import Setting, Type

# fmt: off
TLS_SETTINGS = (
    Setting("ssl.keystore.location", Type.STRING, None,
            "A PEM file of this node's key and certificates. It is read again when it changes."),
    Setting("ssl.keystore.key", Type.PASSWORD, None, "In its place, the key itself."),
    Setting("ssl.keystore.certificate.chain", Type.PASSWORD, None, "And the chain itself."),
    Setting("ssl.key.password", Type.PASSWORD, None, "The password of an encrypted key."),
    Setting("ssl.truststore.location", Type.STRING, None,
            "A PEM file of the authorities to trust. It is read again when it changes."),
    Setting("ssl.truststore.certificates", Type.PASSWORD, None,
            "In its place, the certificates themselves."),
    Setting("ssl.client.auth", Type.STRING, "none",
            "Whether a client's certificate is `required`, `requested` or, with `none`, not asked "
            "for. A SASL_SSL listener heeds only its own."),
    Setting("ssl.principal.mapping.rules", Type.STRING, "DEFAULT",
            "How a certificate's subject becomes a user's name."),
    Setting("ssl.endpoint.identification.algorithm", Type.STRING, "https",
            "If empty, other nodes' certificates need not name their hosts."),
    Setting("ssl.enabled.protocols", Type.LIST, ("TLSv1.2", "TLSv1.3"),
            "The versions of TLS to use. Older ones never are."),
)

SASL_SETTINGS = (
    Setting("sasl.enabled.mechanisms", Type.LIST, ("SCRAM-SHA-256", "SCRAM-SHA-512"),
            "How clients may log in. The third choice is `PLAIN`."),
    Setting("sasl.jaas.config", Type.PASSWORD, None,
            "The users of PLAIN, and this node's own. Give it as "
            "`listener.name.LISTENER.MECHANISM.sasl.jaas.config`."),
    Setting("sasl.mechanism.inter.broker.protocol", Type.STRING, None,
            "How this node logs in to brokers. By default, by the first that has a username."),
    Setting("sasl.mechanism.controller.protocol", Type.STRING, None, "And to controllers."),
    Setting("ottla.scram.initial.users", Type.PASSWORD, None,
            "The users that a controller creates if the cluster has never had any."),
    Setting("connections.max.reauth.ms", Type.LONG, 0,
            "How long a login lasts before the client must repeat it. 0 is for ever."),
    Setting("connection.failed.authentication.delay.ms", Type.INT, 100,
            "How long a client waits to hear that its login failed.", 0),
    Setting("sasl.server.max.receive.size", Type.INT, 16_384,
            "A larger request before a login is over closes its connection.", 1),
)
# fmt: on
