"""The addresses of streams, and how to name one without its secrets."""

import os
import re

from skysift.errors import UsageError

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "udp", "rtp", "tcp")
_ADDRESS = re.compile(r"\s*([a-z][a-z0-9+]+):/+(.*)", re.IGNORECASE | re.DOTALL)
# Cameras also take passwords as parameters, in the query or in the path.
_PARAMETER = re.compile(r"=[^&]*")


def stream_address(source: str | os.PathLike[str]) -> str | None:
    """The address that `source` is, or None for a file. `Path` drops a slash, which is put back."""
    match = _ADDRESS.fullmatch(os.fspath(source))
    if not match:
        return None
    scheme = match[1].lower()
    address = f"{scheme}://{match[2].strip()}"
    if scheme not in SCHEMES:
        known = ", ".join(SCHEMES)
        raise UsageError(f"cannot read {public_name(address)}: a stream starts with one of {known}")
    return address


def public_name(address: str) -> str:
    """The address without its user, its password and the values of its parameters."""
    scheme, _, rest = address.partition("://")
    # Up to the last @, since people type passwords that hold @, / or ? unescaped.
    before, _, place = rest.rpartition("@")
    if re.search(r"[/?].*=", before):  # That @ may be inside a parameter's value instead.
        return f"{scheme}://***"
    return f"{scheme}://{_PARAMETER.sub('=***', place)}"
