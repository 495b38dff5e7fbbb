"""Where a listener finds the keys of SCRAM users."""

from collections.abc import Callable, Mapping

from ..kraft.metadata.users import ScramUsers
from ..protocol.sasl.scram import Credential, Mechanism


class Credentials:
    """Users are in the metadata log, which a controller cannot read until its peers have logged
    in. So until then, and if the log lacks them, it takes the user that it itself logs in as."""

    def __init__(
        self,
        users: ScramUsers,
        is_current: Callable[[], bool],
        own: Mapping[tuple[str, int], Credential],
    ) -> None:
        self._users = users
        self._is_current = is_current
        self._own = own

    def find(self, mechanism: Mechanism, name: str) -> Credential | None:
        key = name, mechanism.code
        # An old snapshot may hold a user who has since been deleted.
        stored = self._users.credentials.get(key) if self._is_current() else None
        return stored or self._own.get(key)
