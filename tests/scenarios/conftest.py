import pytest

pytest.register_assert_rewrite("tests.scenarios.team")

from tests.scenarios.team import open_team  # noqa: E402


@pytest.fixture
async def team(tmp_path, toolchain):
    async with open_team(tmp_path, toolchain) as team:
        yield team
