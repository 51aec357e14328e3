import pytest


@pytest.fixture
async def team(team):
    """With a webhook, `quiet` knows when GitHub has nothing more to tell."""
    team.world.use_webhook()
    return team
