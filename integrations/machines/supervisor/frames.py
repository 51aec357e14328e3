"""What the host and the supervisor say to each other."""

from __future__ import annotations

import struct

HEADER = struct.Struct(">BII")  # kind, stream, payload length
NUMBER = struct.Struct(">I")
READY = 0  # to the host, once
RUN = 1  # from the host: a new stream for this NUL-separated argv
CONNECT = 2  # to the host: a new stream for a connection to the proxy
DATA = 3
ACK = 4  # this many bytes were passed on, so as many more may be sent
END = 5  # no more data from this side
ABORT = 6  # kill the command, or forget the connection
EXIT = 7  # to the host: the command's status
ENVIRONMENT = 8  # from the host: NUL-separated NAME=value, for the commands that follow

CHUNK = 2**16
WINDOW = 2**19
MAX_CONNECTIONS = 128
PROXY_PORT = 61080  # above the ephemeral range, and no server's default


def frame(kind: int, stream: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, stream, len(payload)) + payload


def take_frames(buffer: bytearray, longest: int) -> list[tuple[int, int, bytes]]:
    """Remove the whole frames from the start of `buffer`."""
    frames = []
    while len(buffer) >= HEADER.size:
        kind, stream, length = HEADER.unpack_from(buffer)
        if length > longest:
            raise ValueError("a frame is too long")
        end = HEADER.size + length
        if len(buffer) < end:
            break
        frames.append((kind, stream, bytes(buffer[HEADER.size : end])))
        del buffer[:end]
    return frames
