"""Process 1 of every sandbox: runs commands and relays proxy connections over its stdin and stdout.

This package runs on the sandbox's own Python, 3.8 or newer, with the standard library alone. It uses
`_signal` and `_socket`, and no `pathlib` or `typing`, because those imports would double the time to start.
"""
