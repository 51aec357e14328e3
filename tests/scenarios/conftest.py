from tests.scenarios.fixtures import migrated_state, team  # noqa: F401
