"""An input file in memory, as downloaded from a publisher or supplied by the user."""

from dataclasses import dataclass


@dataclass(frozen=True)
class File:
    name: str
    content: bytes
    # The request sent to the publisher, without secrets. Empty for a user-supplied file.
    request: str = ""
