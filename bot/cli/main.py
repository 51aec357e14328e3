"""The `hushfix` command. Each subcommand imports what it needs, so that `--help` is quick."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from bot.cli.joining import join

if TYPE_CHECKING:
    from bot.settings import Environment

app = typer.Typer(
    help="A colleague in Slack that fixes bugs and opens pull requests with proof.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@contextmanager
def _plain_errors(redact: Callable[[str], str] = str) -> Iterator[None]:
    from bot.settings import BadSettings
    from engine.domain.errors import Refused, StoreDown, Unavailable

    try:
        yield
    except (BadSettings, Refused, StoreDown, Unavailable) as error:
        typer.echo(f"hushfix: {redact(str(error))}", err=True)
        raise typer.Exit(2 if isinstance(error, BadSettings) else 1) from None


@app.command()
def demo(
    live: Annotated[bool, typer.Option("--live", help="Type as a teammate, with your own model.")] = False,
    repo: Annotated[
        Path | None, typer.Option(help="With --live: your repository, left untouched. Default: a sample.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --live: the model, at OPENAI_BASE_URL.")
    ] = None,
    router_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --live: a lighter model for triage and the Router.")
    ] = None,
    setup: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="With --live: installs the repository's dependencies.")
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="With --live: tests {targets}, writes JUnit to {report}.")
    ] = None,
    by_hand: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="With --live: answer the model's requests yourself, in files.")
    ] = None,
    sandbox: Annotated[
        Literal["auto", "docker", "bubblewrap"] | None, typer.Option(help="The kind of sandbox. Default: auto.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Use this file's [sandbox] table.")] = None,
) -> None:
    """Watch the real service at work, with no account or key."""
    from bot.demo.command import LiveOptions, run_demo
    from bot.demo.looks import printable

    with _plain_errors(printable):
        raise typer.Exit(run_demo(live, LiveOptions(repo, model, router_model, setup, test, by_hand), sandbox, config))


@app.command()
def up(config: Annotated[Path, typer.Option(help="The configuration file.")] = Path("hushfix.toml")) -> None:
    """Run the service."""
    import asyncio
    import gc

    # Imports make many objects that live for ever. Searching them for garbage slows the start and each pause.
    gc.disable()
    from bot.logs import configure_logging
    from bot.settings import load_config, load_environment, service_keys
    from engine.domain.redaction import Redactor

    with _plain_errors():
        settings, environment = load_config(config), load_environment()
        environment.require_for(settings)
        keys = service_keys(settings)
    redact = Redactor([*environment.secrets, *keys.values()])
    configure_logging(redact)
    with _plain_errors(redact):
        from bot.app import serve

        gc.freeze()
        gc.enable()
        asyncio.run(serve(settings, environment, keys, redact))


@app.command()
def status(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show Tickets, what would have been accepted, what is stuck, and tokens."""
    from bot.cli.status import show_status

    _with_store(lambda environment: show_status(environment, as_json))


policy = typer.Typer(rich_markup_mode=None)
app.add_typer(policy, name="policy")
_Key = Annotated[str, typer.Argument(help="As in the file, such as mode or channels.C0123.repos.")]


def _with_store(command: Callable[["Environment"], Coroutine[Any, Any, None]]) -> None:
    import asyncio

    from bot.settings import load_environment

    with _plain_errors():
        asyncio.run(command(load_environment()))


@policy.callback(invoke_without_command=True)
def show_policy(
    context: typer.Context, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """Show the Policy in force, or change it without a restart."""
    from bot.cli.policy import show

    if context.invoked_subcommand is None:
        _with_store(lambda environment: show(environment, as_json))


def _change(key: str, action: Literal["set", "add", "remove", "reset"], value: Callable[[], object]) -> None:
    from bot.cli.policy import change
    from engine.domain.overrides import Change

    _with_store(lambda environment: change(environment, Change(key, action, value())))


@policy.command("set")
def set_value(key: _Key, value: Annotated[str, typer.Argument(help="Plain text, or a TOML value.")]) -> None:
    """Override a value."""
    from bot.cli.policy import parse_value

    _change(key, "set", lambda: parse_value(key, value))


@policy.command()
def add(key: _Key, items: list[str]) -> None:
    """Add items to a list."""
    _change(key, "add", lambda: items)


@policy.command()
def remove(key: _Key, items: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Remove items from a list, or else the whole key."""
    _change(key, "remove", lambda: items or None)


@policy.command()
def reset(
    key: Annotated[str, typer.Argument(help="A key, or a table such as channels.C0123.")] = "",
    everything: Annotated[bool, typer.Option("--all", help="Every override.")] = False,
) -> None:
    """Go back to what the file says."""
    if bool(key) == everything:
        raise typer.BadParameter("Give a key, or --all.")
    _change(key, "reset", lambda: None)


@policy.command()
def history() -> None:
    """List the latest versions, with who changed what."""
    from bot.cli.policy import show_history

    _with_store(show_history)


machine = typer.Typer(
    help="Add Machines, on which sandboxes run. All but `join` run beside the service.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(machine, name="machine")
machine.command()(join)


@machine.command()
def invite(
    name: str, config: Annotated[Path, typer.Option(help="The configuration file.")] = Path("hushfix.toml")
) -> None:
    """Print the command with which one joins the pool."""
    from bot.cli import machine as machines
    from bot.settings import load_config

    _with_store(lambda environment: machines.invite(environment, load_config(config), name))


@machine.command("list")
def list_machines() -> None:
    """List those that have joined."""
    from bot.cli import machine as machines

    _with_store(machines.show)


@machine.command()
def revoke(name: str) -> None:
    """Shut one out."""
    from bot.cli import machine as machines

    _with_store(lambda environment: machines.revoke(environment, name))


@app.command()
def erase(
    link: Annotated[str | None, typer.Argument(help="A message's link, in Slack or on GitHub.")] = None,
    person: Annotated[
        str | None, typer.Option(metavar="ID", help="All messages of a member (U0123) or @login.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm --person.")] = False,
) -> None:
    """Erase messages from the store, as if their author had deleted them."""
    from bot.cli import erase as erasing

    _with_store(lambda environment: erasing.erase(environment, link, person, yes))


@app.command()
def manifest(
    request_url: Annotated[str | None, typer.Option(help="The public /slack/events address, for HTTP.")] = None,
) -> None:
    """Print the link that creates the Slack app."""
    from bot.slack.manifest import manifest_link

    typer.echo(manifest_link(request_url))
