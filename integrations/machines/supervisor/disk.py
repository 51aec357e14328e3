"""How much a sandbox has added to the disk. There are no quotas to ask, so it is counted, but seldom."""

from __future__ import annotations

import os
import stat
import time

BLOCK = 4096
RESERVED_BYTES = 2**30
RESERVED_FILES = 50_000


class Disk:
    def __init__(self, folders: list[str], limit: int) -> None:
        self.folders = [folder for folder in folders if os.access(folder, os.W_OK)]
        self.limit = limit
        self.grace = min(limit // 16, 2**24)
        """What commands may still add past the limit, so that they can tidy up."""
        self.started = time.time()
        self.used, self.spare = self.read_file_systems()
        self.used_at_start = self.used
        self.added = 0
        self.allowed = max(min(limit, self.spare), self.grace)
        self.suspected = 0
        """The most that it can have added since the last count."""
        self.rests_until = 0.0

    def read_file_systems(self) -> tuple[list[int], int]:
        """What is used of each folder's file system, and the least that one has left above its reserve."""
        systems = [os.statvfs(folder) for folder in self.folders]
        used = [(fs.f_blocks - fs.f_bfree) * fs.f_frsize + (fs.f_files - fs.f_ffree) * BLOCK for fs in systems]
        sized, counted = [fs for fs in systems if fs.f_blocks], [fs for fs in systems if fs.f_files]
        spare = [fs.f_bavail * fs.f_frsize - min(RESERVED_BYTES, fs.f_blocks * fs.f_frsize // 10) for fs in sized]
        spare += [(fs.f_favail - min(RESERVED_FILES, fs.f_files // 10)) * BLOCK for fs in counted]
        return used, min(spare, default=self.limit)

    def is_overdrawn(self, written: int, pace: float, pids: list[int]) -> bool:
        """`written` is what processes wrote since the last call, and `pace` what the busiest command wrote lately."""
        before, (self.used, self.spare) = self.used, self.read_file_systems()
        self.suspected += max(written, self.growth(before))
        if self.spare < 0 and pace > self.grace:
            return True  # there is no time to count
        room = min(self.allowed - self.added, max(self.spare + self.suspected, self.grace))
        if self.suspected <= room or time.monotonic() < self.rests_until:
            return False
        self.count(pids)
        if self.added > self.allowed and (self.added > self.limit or self.spare < 0):
            return True
        self.allowed = max(min(self.limit, self.added + self.spare), min(self.allowed, self.added + self.grace))
        return False

    def forgive(self, pids: list[int]) -> None:
        """The command that overdrew has ended. The others do not answer for what it left."""
        self.count(pids)
        self.allowed = self.added + self.grace
        self.rests_until = 0.0

    def growth(self, before: list[int]) -> int:
        return max([0, *(now - before[index] for index, now in enumerate(self.used))])

    def count(self, pids: list[int]) -> None:
        """Add up the files that have changed since the start, so that what was there before costs nothing."""
        began = time.monotonic()
        added, is_whole, unread = 0, True, list(self.folders)
        linked: dict[tuple[int, int], int] = {}
        while unread:
            try:
                with os.scandir(unread.pop()) as entries:
                    for entry in entries:
                        try:
                            file = entry.stat(follow_symlinks=False)
                        except FileNotFoundError:
                            continue
                        size = max(file.st_blocks * 512, BLOCK) if file.st_ctime >= self.started else 0
                        if stat.S_ISDIR(file.st_mode):
                            unread.append(entry.path)
                        elif size and file.st_nlink > 1:
                            linked[file.st_dev, file.st_ino], size = size, 0
                        added += size
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                is_whole = False
        added += sum(linked.values()) + sum(deleted_but_open(pids).values())
        # A folder that cannot be read may hold all that the file system has gained.
        self.added = added if is_whole else max(added, self.growth(self.used_at_start))
        self.suspected = 0
        self.rests_until = 2 * time.monotonic() - began


def deleted_but_open(pids: list[int]) -> dict[tuple[int, int], int]:
    sizes = {}
    for pid in pids:
        try:
            files = [entry.stat() for entry in os.scandir(f"/proc/{pid}/fd")]
        except OSError:
            continue
        sizes.update({(file.st_dev, file.st_ino): file.st_blocks * 512 for file in files if not file.st_nlink})
    return sizes
