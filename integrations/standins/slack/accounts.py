"""A workspace's people and bots."""

from dataclasses import dataclass

from integrations.standins.slack.markup import Json


@dataclass
class User:
    id: str
    name: str
    team: str
    guest: bool = False
    deleted: bool = False
    enterprise: str | None = None
    bot_id: str | None = None

    def to_json(self) -> Json:
        profile = {"real_name": self.name, "display_name": self.name, "team": self.team}
        user: Json = {
            "id": self.id,
            "team_id": self.team,
            "name": self.name.lower(),
            "deleted": self.deleted,
            "is_bot": self.bot_id is not None,
            "is_restricted": self.guest,
            "is_ultra_restricted": False,
            "profile": profile | ({"bot_id": self.bot_id} if self.bot_id else {}),
        }
        if self.enterprise:
            user["enterprise_user"] = {"id": self.id, "enterprise_id": self.enterprise, "teams": [self.team]}
        return user


@dataclass
class Bot:
    id: str
    name: str
    app_id: str
    user_id: str
