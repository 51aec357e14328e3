"""The Bolt app: what each event and button leads to. Bolt acknowledges when a listener has returned."""

import logging
import re

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.response import BoltResponse
from slack_sdk.web.async_client import AsyncWebClient

from bot.slack import manifest, posts
from bot.slack.audiences import Audiences
from bot.slack.messages import Messages
from bot.slack.payloads import Click, Decision, Json, Malformed, Move, Named, parse
from bot.slack.source import SlackSource
from engine.domain.errors import Refused, Unavailable
from engine.domain.source import Intake

log = structlog.get_logger()

_ANYTHING = re.compile("")
_CHANNEL_SUBTYPES = ("channel_convert_to_private", "channel_convert_to_public")


def _one_of(*names: str) -> re.Pattern[str]:
    return re.compile(f"^(?:{'|'.join(names)})$")


def rejection(problem: object) -> BoltResponse:
    log.warning("slack payload is malformed", problem=str(problem))
    return BoltResponse(status=400, body=f"Malformed Slack payload: {problem}")


def build_bolt_app(source: SlackSource, intake: Intake) -> AsyncApp:
    me = source.me
    authorized = AuthorizeResult(
        enterprise_id=me.enterprise_id, team_id=me.team_id, bot_user_id=me.user_id, bot_id=me.bot_id
    )

    # Bolt's own would call auth.test, and acknowledge and drop the event if that failed.
    async def authorize() -> AuthorizeResult:
        return authorized

    # Bolt warns about tokens that it sees in the environment and does not use.
    bolt_log = logging.getLogger("hushfix.bolt")
    bolt_log.setLevel(logging.ERROR)
    app = AsyncApp(
        name="hushfix.bolt",
        logger=bolt_log,
        client=AsyncWebClient(base_url=source.client.base_url, session=source.client.session, retry_handlers=[]),
        authorize=authorize,
        process_before_response=True,
        # The HTTP route checks signatures itself, before anything parses the body.
        request_verification_enabled=False,
        ssl_check_enabled=False,
        ignoring_self_events_enabled=False,
        attaching_function_token_enabled=False,
        attaching_conversation_kwargs_enabled=False,
    )

    messages, audiences = Messages(source, intake), Audiences(source, intake)

    @app.event(_one_of("message", "app_mention"))
    async def on_message(event: Json, body: Json) -> None:
        if event.get("subtype") in _CHANNEL_SUBTYPES:
            await audiences.channel_changed(_channel_id(event))
        else:
            await messages.on_event(event, external=bool(body.get("is_ext_shared_channel")))

    @app.event(_one_of(*manifest.RENAME_EVENTS))
    async def on_rename(event: Json) -> None:
        source.channels.forget(_channel_id(event))

    @app.event(_one_of(*manifest.SHARING_EVENTS))
    async def on_sharing(event: Json) -> None:
        await audiences.channel_changed(_channel_id(event))

    @app.event(_one_of(*manifest.MEMBER_EVENTS))
    async def on_move(event: Json) -> None:
        move = parse(Move, event)
        await audiences.member_moved(move.channel, move.user, joined=event["type"] == "member_joined_channel")

    @app.event(_one_of(*manifest.USER_EVENTS))
    async def on_user_change(event: Json) -> None:
        parse(Named, event.get("user"))
        await audiences.user_changed(event["user"])

    @app.event(_one_of(*manifest.GROUP_EVENTS))
    async def on_group_change() -> None:
        source.people.groups_changed()

    @app.action(_one_of(posts.APPROVE, posts.REJECT))
    async def on_decision(body: Json, action: Json, ack: AsyncAck) -> None:
        click, approval_id = parse(Click, body), parse(Decision, action).value
        person = await source.people.current(click.user.id, click.user.team_id)
        try:
            await intake.decide(approval_id, person, action["action_id"] == posts.APPROVE)
        except Refused as refusal:
            await _tell_clicker(source, click, str(refusal))
        await ack()

    # Slack retries what no listener takes, and turns off an app that fails too often.
    @app.event(_ANYTHING)
    @app.action(_ANYTHING)
    async def on_anything_else(ack: AsyncAck) -> None:
        await ack()

    @app.error
    async def on_error(error: Exception, body: Json) -> BoltResponse:
        if isinstance(error, Malformed | RecursionError):
            return rejection(error)
        log.error(
            "slack event not stored, so not acknowledged",
            event_id=body.get("event_id"),
            reason=f"{type(error).__name__}: {error}",
        )
        return BoltResponse(status=500, body="Hushfix could not store this event. Send it again.")

    return app


def _channel_id(event: Json) -> str:
    channel = event.get("channel")
    return parse(Named, channel if isinstance(channel, dict) else {"id": channel}).id


async def _tell_clicker(source: SlackSource, click: Click, text: str) -> None:
    try:
        await source.client.chat_postEphemeral(
            channel=click.container.channel_id or click.user.id,
            thread_ts=click.container.thread_ts,
            user=click.user.id,
            **posts.plain_post(text),
        )
    except (Unavailable, Refused) as error:
        log.warning("slack user not told why their click was refused", reason=str(error))
