"""Requests about logins, users and quotas. None leaves anything behind for a later one to find."""

from .story import draws

_ENTITY_TYPES = ["user", "client-id"]


@draws("SaslHandshake", admin=0.3)
def sasl_handshake(_story, _version):
    return {"mechanism": "PLAIN"}


@draws("SaslAuthenticate", admin=0.3)
def sasl_authenticate(_story, _version):
    return {"auth_bytes": b"token"}


@draws("DescribeUserScramCredentials", admin=0.7)
def describe_user_scram_credentials(story, _version):
    return {"users": story.mostly(None, [{"name": "ann"}], [{"name": "ann"}] * 2)}


@draws("AlterUserScramCredentials", admin=0.7)
def alter_user_scram_credentials(story, _version):
    def user():
        return {"name": story.choice(["ann", "bob"]), "mechanism": story.choice([1, 2])}

    weak = {"iterations": 100, "salt": b"salt", "salted_password": b"key"}
    return {
        "deletions": story.choice([[], story.some(user)]),
        "upsertions": story.choice([[], story.some(lambda: user() | weak)]),
    }


@draws("DescribeClientQuotas", admin=1)
def describe_client_quotas(story, _version):
    def component():
        match_type = story.randrange(3)
        return {
            "entity_type": story.mostly(story.choice(_ENTITY_TYPES), "ip"),
            "match_type": match_type,
            "match": None if match_type else "ann",
        }

    return {"components": story.some(component), "strict": story.chance(0.5)}


@draws("AlterClientQuotas", admin=1)
def alter_client_quotas(story, _version):
    def part():
        return {
            "entity_type": story.choice(_ENTITY_TYPES),
            "entity_name": story.mostly("ann", None),
        }

    def op():
        keys = ["producer_byte_rate", "consumer_byte_rate", "request_percentage"]
        return {"key": story.choice(keys), "value": 1024.0, "remove": story.chance(0.2)}

    def entry():
        return {"entity": story.some(part), "ops": story.some(op)}

    return {"entries": story.some(entry), "validate_only": True}
