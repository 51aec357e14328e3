"""An Intake and a Ledger that remember what they are told."""

import asyncio
import time
from collections import defaultdict


class Recording:
    def __init__(self):
        self.calls = []
        self.amended = []
        self.erased = []
        self.audiences = {}
        self.warnings = {}
        self.bookmarks = {}
        self.pulls = defaultdict(list)
        self.failure = None

    @property
    def triggers(self):
        return [trigger for call in self.calls for trigger in call]

    def of(self, event):
        return [trigger for trigger in self.triggers if trigger.event == event]

    def saying(self, text):
        return next((trigger for trigger in self.triggers if text in trigger.text), None)

    def started_earlier(self, *repos):
        """Spares a test the wait of a first start."""
        earlier = int(time.time()) - 60
        self.bookmarks = {f"github:{repo}": f"{earlier} {earlier}" for repo in repos} | self.bookmarks

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not (result := condition()):
                await asyncio.sleep(0.01)
        return result

    async def receive(self, *triggers):
        if self.failure:
            raise self.failure
        self.calls.append(triggers)

    async def amend(self, trigger):
        self.amended.append(trigger)

    async def erase(self, trigger_key):
        self.erased.append(trigger_key)

    async def channel_changed(self, channel, audience):
        self.audiences[channel] = audience

    async def knows(self, trigger_key):
        return any(trigger.key == trigger_key for trigger in self.triggers)

    async def open_pulls(self, repo):
        return list(self.pulls[repo])

    async def bookmark(self, name):
        return self.bookmarks.get(name)

    async def set_bookmark(self, name, value):
        self.bookmarks[name] = value

    async def warn(self, once, text):
        self.warnings[once] = text
