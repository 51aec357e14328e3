"""The file is the base, and overrides outlast a restart unless the file has had a later word."""

from engine.domain.policy import Policy
from engine.steering import take_in_file
from engine.store import policies


async def test_only_a_changed_file_makes_a_new_version(database):
    async with database.write() as tx:
        versions = [(await take_in_file(tx, Policy(people=people), []))[0].id for people in (["U1"], ["U1"], "members")]
    assert versions == [2, 2, 3]


async def test_an_override_gives_way_only_where_the_file_has_changed_since(database):
    async with database.write() as tx:
        first, _ = await take_in_file(tx, Policy(people=["U1", "U2"]), [])
        await policies.add(tx, first.base, {"people": ["U1", "U2", "U3"], "mode": "auto"}, [], "an admin")
        same, none = await take_in_file(tx, Policy(people=["U1", "U2"]), [])
        edited, dropped = await take_in_file(tx, Policy(people=["U1"]), [])

    assert (same.content["people"], none) == (["U1", "U2", "U3"], [])
    assert (edited.content["people"], edited.content["mode"], dropped) == (
        ["U1"],
        "auto",
        ['people: ["U1", "U2", "U3"] → ["U1"]'],
    )
