"""Keeps commands from making user namespaces, as Docker's default profile does.

In namespaces of its own a command can drop the mounts that hold a person's `.git` in place, and then rename it.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct

# The audit code of the architecture, and its numbers for unshare and clone.
SYSTEM_CALLS = {"x86_64": (0xC000003E, 272, 56), "aarch64": (0xC00000B7, 97, 220)}
CLONE3, X32_CALLS, CLONE_NEWUSER = 435, 0x40000000, 0x10000000
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT = 0, 4, 16
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000
PR_SET_SECCOMP, FILTER = 22, 2


def forbid_user_namespaces() -> None:
    if os.uname().machine not in SYSTEM_CALLS:
        raise SystemExit(f"A folder can be written to only on {' and '.join(SYSTEM_CALLS)}.")
    architecture, unshare, clone = SYSTEM_CALLS[os.uname().machine]
    steps = [  # what to do, how many steps to skip if true and if false, and with what
        (LOAD, 0, 0, ARCHITECTURE),
        (IF_EQUAL, 0, 9, architecture),
        (LOAD, 0, 0, NUMBER),
        (IF_ANY_BIT, 7, 0, X32_CALLS),
        (IF_EQUAL, 6, 0, CLONE3),  # its flags cannot be read here, and libc falls back on clone
        (IF_EQUAL, 1, 0, unshare),
        (IF_EQUAL, 0, 2, clone),
        (LOAD, 0, 0, FIRST_ARGUMENT),
        (IF_ANY_BIT, 1, 0, CLONE_NEWUSER),
        (RETURN, 0, 0, ALLOW),
        (RETURN, 0, 0, FAIL_WITH | errno.EPERM),
        (RETURN, 0, 0, FAIL_WITH | errno.ENOSYS),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    if ctypes.CDLL(None).prctl(PR_SET_SECCOMP, FILTER, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0):
        raise SystemExit("The kernel takes no seccomp filter.")
