import pytest

LIVE = ("--live", "--model", "strong")


async def test_live_names_all_that_it_lacks(terminal):
    demo = await terminal.run("--live")

    assert demo.status == 2
    assert "--model NAME" in demo.output and "OPENAI_API_KEY" in demo.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--repo", "."), "--repo can be used only with --live"),
        ((*LIVE, "--repo", "nowhere"), "--repo nowhere is not a git repository"),
        ((*LIVE, "--test", "pytest"), "--test must contain {targets} and {report}"),
        ((*LIVE, "--by-hand", "requests"), "leave out --model"),
        (("--config", "missing.toml"), "missing.toml cannot be read"),
        (("--config", "typo.toml"), "sandbox.package_indx"),
    ],
)
async def test_a_bad_option_names_itself(terminal, model, arguments, message):
    (terminal.folder / "typo.toml").write_text('[sandbox]\npackage_indx = "http://127.0.0.1/simple"')

    demo = await terminal.run(*arguments)

    assert demo.status == 2 and message in demo.output


async def test_a_repository_needs_a_commit(terminal, model, repository):
    demo = await terminal.run(*LIVE, "--repo", repository.path)

    assert demo.status == 2 and "has no commit yet" in demo.output


async def test_a_project_in_another_language_needs_its_commands(terminal, model, repository):
    repository.commit({"package.json": "{}"})

    demo = await terminal.run(*LIVE, "--repo", repository.path)

    assert demo.status == 2 and "--setup 'npm ci' --test" in demo.output


async def test_nothing_is_written_inside_the_repository_even_on_request(terminal, shop):
    demo = await terminal.run("--live", "--repo", shop.path, "--by-hand", shop.path / "requests")

    assert demo.status == 2 and "inside your repository" in demo.output
    assert not (shop.path / "requests").exists()
