"""The token that opens the pages, and what to tell someone who does not have it."""

import os
import secrets

VARIABLE = "MUSUM_TOKEN"
PLACEHOLDER = f"${VARIABLE}"


class Token:
    def __init__(self) -> None:
        self._chosen = os.environ.get(VARIABLE)
        self._value = self._chosen or secrets.token_urlsafe(18)

    @property
    def shown(self) -> str:
        """What to print. A token that the user chose stays valid, so it is kept out of logs."""
        return PLACEHOLDER if self._chosen else self._value

    def check(self, given: str) -> str | None:
        """Return None if `given` is the token, and otherwise advice for the visitor."""
        if secrets.compare_digest(_normalized(given), _normalized(self._value)):
            return None
        if not self._chosen:
            return (
                f"{'That token is not the current one' if given else 'This page needs a token'}. "
                "musum makes a new one each time it starts, and prints it after “Live page:”. "
                f"Open that address. To keep the same address, set {VARIABLE} before starting."
            )
        if given == PLACEHOLDER:
            problem = (
                f"{PLACEHOLDER} in the address stands for your own token, which is never printed"
            )
        else:
            problem = "That is not the token" if given else "This page needs a token"
        return f"{problem}. Enter the value that {VARIABLE} had when musum was started."


def _normalized(token: str) -> bytes:
    """Treat a space as +, since a + that is pasted into a URL arrives as a space."""
    return token.replace(" ", "+").encode(errors="replace")
