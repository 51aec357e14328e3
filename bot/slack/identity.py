"""Who the bot is, and whether its token is good for all that it does."""

from dataclasses import dataclass

from bot.slack.client import BadToken, SlackClient, SlackRefused
from bot.slack.manifest import SCOPES
from engine.domain.errors import Refused

_WHERE_THE_TOKEN_IS = (
    "Set SLACK_BOT_TOKEN to the Bot User OAuth Token (xoxb-...), found under OAuth & Permissions in the app's settings."
)


@dataclass(frozen=True, slots=True)
class Identity:
    team_id: str
    enterprise_id: str | None
    user_id: str
    bot_id: str
    workspace_url: str

    def wrote(self, user_id: str | None, bot_id: str | None) -> bool:
        """Whether a message with these ids is the bot's own. A shared file's has no `bot_id`."""
        return user_id == self.user_id or bot_id == self.bot_id

    def rules_out(self, organisation: str | None) -> bool:
        """Whether the team or enterprise id on an event shows that its sender is not one of us."""
        if organisation in (None, "", self.team_id, self.enterprise_id):
            return False
        # Inside an enterprise another workspace may be a sibling, which only users.info can tell.
        return not (self.enterprise_id and str(organisation).startswith("T"))


def is_token_shaped(token: str) -> bool:
    return bool(token) and token.isascii() and token.isprintable()


async def identify(client: SlackClient, uses_groups: bool) -> Identity:
    if not is_token_shaped(client.token or ""):
        raise Refused(f"The bot token is empty or holds stray characters. {_WHERE_THE_TOKEN_IS}")
    try:
        answer = await client.auth_test()
    except (BadToken, SlackRefused) as error:
        raise Refused(f"{error} {_WHERE_THE_TOKEN_IS}") from None
    if not answer.get("bot_id"):
        raise Refused(f"The token is not a bot's. {_WHERE_THE_TOKEN_IS}")
    if answer.get("is_enterprise_install"):
        raise Refused("The app is installed across an organisation. Install it in one workspace instead.")
    if (granted := answer.headers.get("x-oauth-scopes")) is not None:
        # Without files:read only files are lost, and each download says so.
        needed = set(SCOPES) - {"files:read"} - (set() if uses_groups else {"usergroups:read"})
        if missing := needed - {scope.strip() for scope in granted.split(",")}:
            raise Refused(
                f"The Slack app lacks these bot scopes: {', '.join(sorted(missing))}. "
                "Add them under OAuth & Permissions in the app's settings, then reinstall the app."
            )
    url = answer["url"].rstrip("/")
    return Identity(answer["team_id"], answer.get("enterprise_id"), answer["user_id"], answer["bot_id"], url)
