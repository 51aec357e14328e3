from tests.scenarios.continuity.conftest import team  # noqa: F401
