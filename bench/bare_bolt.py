"""The baseline: a Bolt app that reacts to a mention and stores nothing."""

import asyncio
import sys

import aiohttp
from aiohttp import web
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient


async def main(api_url: str, bot_token: str, app_token: str, signing_secret: str) -> None:
    async with aiohttp.ClientSession() as session:
        client = AsyncWebClient(bot_token, base_url=api_url, session=session)
        app = AsyncApp(client=client, signing_secret=signing_secret)

        @app.event("app_mention")
        async def react(event: dict[str, str]) -> None:
            await client.reactions_add(channel=event["channel"], timestamp=event["ts"], name="eyes")

        @app.event("message")
        async def ignore() -> None:
            pass

        runner = web.AppRunner(app.web_app(), access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        if app_token:
            await AsyncSocketModeHandler(app, app_token).connect_async()
        print(f"http://127.0.0.1:{runner.addresses[0][1]}/slack/events", flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
