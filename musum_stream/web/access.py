"""The token that opens the pages, and what to tell someone who does not have it."""

import os
import secrets

VARIABLE = "MUSUM_TOKEN"
PLACEHOLDER = f"${VARIABLE}"


class Token:
    def __init__(self) -> None:
        self._fixed = os.environ.get(VARIABLE)
        self._value = self._fixed or secrets.token_urlsafe(18)

    @property
    def shown(self) -> str:
        """A token that the user chose lasts, so it stays out of logs."""
        return PLACEHOLDER if self._fixed else self._value

    def refusal(self, given: str) -> str | None:
        """Return what to do next, unless `given` is the token."""
        if secrets.compare_digest(_key(given), _key(self._value)):
            return None
        if not self._fixed:
            return (
                f"{'That token is not the current one' if given else 'This page needs a token'}. "
                "musum makes a new one each time it starts, and prints it after “Live page:”. "
                f"Open that address. To keep one address for good, set {VARIABLE} before starting."
            )
        if given == PLACEHOLDER:
            fault = (
                f"{PLACEHOLDER} in the address stands for your own token, which is never printed"
            )
        else:
            fault = "That is not the token" if given else "This page needs a token"
        return f"{fault}. Enter the value that {VARIABLE} had when musum was started."


def _key(token: str) -> bytes:
    """A + that is pasted into an address arrives as a space."""
    return token.replace(" ", "+").encode(errors="replace")
