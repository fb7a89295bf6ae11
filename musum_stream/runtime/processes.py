"""Starting other programs, in ways that differ between systems."""

import shlex
import subprocess
import sys
from typing import Any

# Keywords for Popen, with which Ctrl-C at the terminal does not reach the child.
OWN_SESSION: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    OWN_SESSION = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    }


def quote_path(path: str) -> str:
    """Make a path one word for the system's shell. On Windows no path has a double quote."""
    return f'"{path}"' if sys.platform == "win32" else shlex.quote(path)
