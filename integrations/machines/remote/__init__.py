"""Machines on other hosts: both ends of `hushfix machine join`.

In the service: `hub`, `peer` and `lent`. Both ends share `protocol`. The rest runs on the joining computer.
"""
