"""The supervisor's loop. It ends, and the whole sandbox with it, when its stdin closes."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import _socket
import os
import select
import time

from . import frames
from .frames import CHUNK, NUMBER, WINDOW, frame, take_frames
from .limits import Family, Limits
from .namespaces import forbid_user_namespaces
from .processes import KILLED, REPORT, abort, confine, fork_keeper, keep, patiently, reap

CHECK_SECONDS = 0.25
MOST_QUEUED = 2**24


class Stream:
    """A command's output and input, or both ways of a connection. A closed side is -1."""

    def __init__(self, number: int, source: int, sink: int, keeper: int = 0) -> None:
        self.number, self.source, self.sink, self.keeper = number, source, sink, keeper
        self.pending = bytearray()
        self.credit = WINDOW
        self.ended = False
        self.exited = False
        self.family = Family()
        self.is_mid_line = False
        os.set_blocking(source, False)
        os.set_blocking(sink, False)

    def close_source(self) -> None:
        if self.source >= 0:
            os.close(self.source)
        self.source = -1

    def close_sink(self) -> None:
        if self.sink >= 0:
            os.close(self.sink)
        self.sink = -1
        self.pending.clear()


class Supervisor:
    def __init__(self, limits: Limits, oom_score: int) -> None:
        self.limits, self.oom_score = limits, oom_score
        self.streams: dict[int, Stream] = {}
        self.incoming, self.outgoing = bytearray(), bytearray()
        self.last_connection = 0  # connections are even, commands odd
        self.reports, self.reporter = os.pipe()  # from keepers that outlive their command
        os.set_blocking(self.reports, False)
        self.listener = _socket.socket()
        self.listener.bind(("127.0.0.1", frames.PROXY_PORT))
        self.listener.listen(1024)
        self.wakeups, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets no signal that it has no handler for
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGUSR1,))  # so a new keeper misses no abort
        os.set_blocking(1, False)

    def serve(self) -> None:
        self.send(frames.READY, 0)
        while len(self.outgoing) < MOST_QUEUED:
            ready = self.wait()
            for stream in list(self.streams.values()):
                if stream.source in ready:
                    self.read(stream)
                if stream.sink in ready:
                    self.write(stream)
                self.settle(stream)
            is_due = self.limits.families and time.monotonic() >= self.limits.checked + CHECK_SECONDS
            if is_due or self.wakeups in ready or self.reports in ready:
                self.look_after_commands()
            if self.listener.fileno() in ready:
                self.accept()
            if 0 in ready and not self.receive():
                return
            if 1 in ready:
                del self.outgoing[: os.write(1, self.outgoing)]

    def wait(self) -> set[int]:
        readers, writers = [0, self.wakeups, self.reports], [1] if self.outgoing else []
        streams = self.streams.values()
        if len(self.outgoing) < CHUNK:
            readers += [stream.source for stream in streams if stream.source >= 0 and stream.credit > 0]
        if sum(not stream.keeper for stream in streams) < frames.MAX_CONNECTIONS:
            readers.append(self.listener.fileno())
        writers += [stream.sink for stream in streams if stream.pending]
        poll = select.poll()
        for fds, event in ((readers, select.POLLIN), (writers, select.POLLOUT)):
            for fd in fds:
                poll.register(fd, event)
        until_check = max(self.limits.checked + CHECK_SECONDS - time.monotonic(), 0)
        return {fd for fd, _ in poll.poll(until_check * 1000 if self.limits.families else None)}

    def send(self, kind: int, number: int, payload: bytes = b"") -> None:
        self.outgoing += frame(kind, number, payload)

    def receive(self) -> bool:
        data = os.read(0, WINDOW)
        self.incoming += data
        for kind, number, payload in take_frames(self.incoming, MOST_QUEUED):
            stream = self.streams.get(number)
            if kind == frames.RUN:
                self.run(number, payload.split(b"\0"))
            elif kind == frames.ENVIRONMENT:
                os.environb.update(pair.partition(b"=")[::2] for pair in payload.split(b"\0"))
            elif stream and not stream.exited:
                if kind == frames.DATA and stream.sink >= 0:
                    stream.pending += payload
                    if len(stream.pending) > WINDOW:
                        return False
                elif kind == frames.ACK:
                    stream.credit += NUMBER.unpack(payload)[0]
                elif kind == frames.END:
                    stream.ended = True
                    self.settle(stream)
                elif kind == frames.ABORT and stream.keeper:
                    abort(stream.keeper)
        return bool(data)

    def run(self, number: int, argv: list[bytes]) -> None:
        fds: list[int] = []
        try:
            fds += os.pipe()
            fds += os.pipe()
            keeper = patiently(lambda: fork_keeper(self.oom_score), self.look_after_commands)
        except OSError as error:
            self.send(frames.DATA, number, f"The sandbox cannot start a process: {error.strerror}\n".encode())
            self.send(frames.EXIT, number, NUMBER.pack(126))
        else:
            stdin, sink, source, output = fds
            self.streams[number] = Stream(number, source, sink, keeper)
            if not keeper:
                self.become_keeper(argv, stdin, output)
            self.limits.families[keeper] = self.streams[number].family
            fds = [stdin, output]
        for fd in fds:
            os.close(fd)

    def become_keeper(self, argv: list[bytes], stdin: int, output: int) -> None:
        status = 126
        try:
            for fd, standard in ((stdin, 0), (output, 1), (output, 2)):
                os.dup2(fd, standard)
            for stream in self.streams.values():
                stream.close_source()
                stream.close_sink()
            status = keep(argv, self.reporter)
        finally:
            os._exit(status)

    def accept(self) -> None:
        fd, _ = self.listener._accept()  # type: ignore[attr-defined]
        self.last_connection += 2
        self.streams[self.last_connection] = Stream(self.last_connection, fd, os.dup(fd))
        self.send(frames.CONNECT, self.last_connection)

    def read(self, stream: Stream) -> int:
        try:
            data = os.read(stream.source, min(CHUNK, stream.credit))
        except BlockingIOError:
            return 0
        except OSError:
            data = b""
        if not data:
            stream.close_source()
        if not stream.keeper:
            stream.credit -= len(data)
            self.send(frames.DATA if data else frames.END, stream.number, data)
        elif data and not stream.exited:  # what is left behind may write on, unheard
            stream.is_mid_line = not data.endswith(b"\n")
            self.send(frames.DATA, stream.number, data)
        return len(data)

    def write(self, stream: Stream) -> None:
        try:
            count = os.write(stream.sink, stream.pending)
        except BlockingIOError:
            return
        except OSError:
            stream.close_sink()
            if not stream.keeper:
                self.send(frames.ABORT, stream.number)
        else:
            del stream.pending[:count]
            self.send(frames.ACK, stream.number, NUMBER.pack(count))

    def settle(self, stream: Stream) -> None:
        if stream.exited or (stream.ended and not stream.pending):
            stream.close_sink()
        if not stream.keeper and stream.sink < 0:
            stream.close_source()
        if stream.source < 0 and stream.sink < 0 and (stream.exited or not stream.keeper):
            del self.streams[stream.number]

    def look_after_commands(self) -> None:
        drain(self.wakeups)
        ended, _ = reap()
        for keeper, status in REPORT.iter_unpack(drain(self.reports)):
            self.limits.families[keeper].status = status
        self.limits.enforce(ended)
        for stream in list(self.streams.values()):
            family = stream.family
            if family.status is not None and not stream.exited and (family.ending or not family.offence):
                self.report_exit(stream, family.status, family.offence)

    def report_exit(self, stream: Stream, status: int, offence: str) -> None:
        for _ in range(16):  # a pipe holds 1 MiB at most
            if stream.source < 0 or self.read(stream) < CHUNK:
                break
        if offence:
            line = "\n" * stream.is_mid_line + f"The command was ended: {offence}.\n"
            self.send(frames.DATA, stream.number, line.encode())
        self.send(frames.EXIT, stream.number, NUMBER.pack(KILLED if offence else status))
        stream.exited = True
        self.settle(stream)


def drain(pipe: int) -> bytes:
    try:
        return os.read(pipe, CHUNK)
    except BlockingIOError:
        return b""


def main(
    workspace: str, user: int, process_cap: int, pins_mounts: bool, limits: tuple[int, int, int, float, list[str]]
) -> None:
    oom_score = confine(user, process_cap)
    if pins_mounts:
        forbid_user_namespaces()
    os.chdir(workspace)
    Supervisor(Limits(*limits), oom_score).serve()
    os._exit(0)
