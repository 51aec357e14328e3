"""Keeps a Ticket's files in step with its branch and its base. Merges are made on the host, between sandboxes."""

from dataclasses import dataclass, replace

from engine.domain.errors import Refused
from engine.domain.forge import PullRequest
from engine.domain.work import Mandate, Save, Ticket
from engine.runtime import Run
from engine.services import Services
from engine.store import agents, results, tickets
from engine.tickets import inboxes
from engine.workspace.mirror import Mirror


@dataclass(frozen=True)
class Subject:
    """Someone else's open pull request, whose head is a Ticket's base."""

    pull: PullRequest
    merge_base: str

    def diff_command(self, head: str) -> str:
        return f"git diff {self.merge_base[:12]} {head[:12]}"


@dataclass(frozen=True)
class Position:
    ticket: Ticket
    start: str
    """The commit that the workspace is given."""
    trusted: str
    """The commit that `setup` and the repository's instructions are taken from."""
    subject: Subject | None
    is_behind: bool
    """There are commits to merge that could not be, as the workspace has unsaved files."""


async def parents(mirror: Mirror, base: str, tip: str | None) -> list[str]:
    """Of the next commit: the branch as it is, so that no push is ever forced, and the base if that has moved on."""
    if tip is None:
        return [base]
    return [tip] if await mirror.includes(tip, base) else [tip, base]


async def work_so_far(mirror: Mirror, tree: str, base: str, tip: str | None) -> str:
    return await mirror.commit(tree, await parents(mirror, base, tip), "Work so far\n")


async def as_save(mirror: Mirror, head: str, base: str) -> Save:
    return Save(head, await mirror.pack(head, base), await mirror.diff(base, head))


async def save_if_changed(mirror: Mirror, ticket: Ticket, tree: str, start: str) -> Save | None:
    assert ticket.base is not None
    if tree == await mirror.tree(start):
        return None
    return await as_save(mirror, await work_so_far(mirror, tree, ticket.base, ticket.tip), ticket.base)


async def usual_base(services: Services, repo: str) -> str:
    return services.repos[repo].base or (await services.forge.repository(repo)).default_branch


async def newest_of(mirror: Mirror, base_branch: str) -> str:
    if not (newest := await mirror.fetch_base(base_branch)):
        raise Refused(f"{mirror.repo} has no branch {base_branch}. An admin can name another as its `base`.")
    return newest


async def look(services: Services, ticket: Ticket, branch: str) -> tuple[str | None, str | None]:
    """What the branch holds on the Forge, and the newest of its commits that the Ticket's files include."""
    async with services.database.read() as reader:
        submitted = await results.submitted_heads(reader, ticket.id)
    mirror = services.workspaces.mirror(ticket.repo)
    if not submitted or not (remote := await mirror.fetch_if_any(branch)):
        return None, ticket.tip
    # A push may have landed without our hearing of it.
    for head in submitted if remote != ticket.tip else ():
        is_newer = not ticket.tip or await mirror.includes(head, ticket.tip)
        if is_newer and await mirror.includes(remote, head):
            return remote, head
    return remote, ticket.tip


class CatchUp:
    def __init__(self, services: Services, run: Run, ticket: Ticket, mandate: Mandate) -> None:
        self._services = services
        self._run = run
        self._before = self._ticket = ticket
        self._branch = mandate.branch
        self._mirror = services.workspaces.mirror(ticket.repo)
        self._work: str | None = None
        self._notices: list[str] = []

    async def position(self, may_move: bool) -> Position:
        """A workspace that was cut short holds files that no save has, so it may not be moved."""
        mirror, before = self._mirror, self._before
        pull = await self._services.forge.pull(before.repo, before.subject_pull) if before.subject_pull else None
        pull = pull if pull and pull.state == "open" else None
        newest = None
        if not (before.base and await mirror.has(before.base)):
            newest = await self._fetch_base(pull, is_published=before.pull_number is not None)
            self._ticket = replace(self._ticket, base=before.base or newest)
        async with self._run.database.read() as reader:
            save = await results.save(reader, before.id, with_interim=False)
        if save and not await mirror.has(save.head):
            await mirror.take(save.pack)
        self._work = save.head if save else None
        remote, tip = await look(self._services, before, self._branch)
        self._ticket = replace(self._ticket, tip=tip)
        is_published = bool(remote or tip)

        if may_move and remote and remote != tip:
            await self._merge_branch(remote)
        if may_move and (before.must_merge_base or not (is_published or before.submission_id)):
            await self._merge_base(newest or await self._fetch_base(pull, is_published), is_published)
        base = self._ticket.base
        assert base is not None
        subject, trusted = None, base
        if before.subject_pull:
            trusted = await newest_of(mirror, await usual_base(self._services, before.repo))
        if pull:
            subject = Subject(pull, await mirror.merge_base(base, await newest_of(mirror, pull.base)) or base)
            if before.base not in (None, base):
                self._notices.append(
                    f"#{pull.number} has new commits. `{subject.diff_command(base)}` shows its change now."
                )
        await self._store(save, may_move)

        # The code of a pull request that was closed meanwhile must not be built on.
        is_orphaned = before.subject_pull is not None and not pull and not may_move and not is_published
        is_behind = is_orphaned or (bool(remote) and remote != self._ticket.tip)
        return Position(self._ticket, self._work or base, trusted, subject, is_behind)

    async def _fetch_base(self, subject: PullRequest | None, is_published: bool) -> str:
        ticket = self._ticket
        if ticket.pull_number:  # A person may have given the pull request another base.
            branch = (await self._services.forge.pull(ticket.repo, ticket.pull_number)).base
        elif subject and not is_published:
            self._ticket = replace(ticket, base_branch=subject.base if subject.from_fork else subject.head)
            return await self._mirror.fetch_pull(subject.number)
        elif ticket.base_branch and (is_published or not ticket.subject_pull):
            branch = ticket.base_branch
        else:
            branch = await usual_base(self._services, self._ticket.repo)
        self._ticket = replace(ticket, base_branch=branch)
        return await newest_of(self._mirror, branch)

    async def _merge_branch(self, remote: str) -> None:
        mirror, base, tip = self._mirror, self._ticket.base, self._ticket.tip
        assert base is not None
        since = tip or base
        tree, conflicts = await mirror.merge(self._work or base, remote, since)
        # The base is now theirs: they may have merged a newer one in, rebased, or dropped a merge of ours.
        theirs = await mirror.merge_base(remote, await self._fetch_base(None, is_published=True)) or base
        self._ticket = replace(self._ticket, base=theirs, tip=remote)
        news = f"A person has pushed to your branch:\n{await mirror.log(since, remote)}\nKeep their changes."
        await self._keep(tree, conflicts, news)
        # The files also hold a newer base that was merged in but never pushed.
        if not await mirror.includes(since, base) and not await mirror.includes(theirs, base):
            await self._merge_base(base, is_published=True)

    async def _merge_base(self, newest: str, is_published: bool) -> None:
        """Unpublished work is moved onto it. A branch gets a true merge, which undoes none of its ancestors."""
        base = self._ticket.base
        assert base is not None
        if newest == base:
            return
        self._ticket = replace(self._ticket, base=newest)
        news = f"Your base has moved on to {newest[:10]}."
        if self._work:
            since = await self._mirror.merge_base(self._work, newest) if is_published else None
            await self._keep(*await self._mirror.merge(self._work, newest, since or base), news)
        else:
            self._notices.append(f"{news} Your files are now that commit's.")

    async def _keep(self, tree: str, conflicts: list[str], news: str) -> None:
        ticket = self._ticket
        assert ticket.base is not None
        self._work = await work_so_far(self._mirror, tree, ticket.base, ticket.tip)
        trouble = f", with conflicts to resolve in: {', '.join(conflicts[:30])}" if conflicts else ""
        advice = " Between the markers your side comes first. `git status` does not show them." if conflicts else ""
        self._notices.append(f"{news} That is now merged into your files{trouble}.{advice}")

    async def _store(self, save: Save | None, has_moved: bool) -> None:
        if has_moved:
            self._ticket = replace(self._ticket, must_merge_base=False)
        ticket, before = self._ticket, self._before
        assert ticket.base is not None
        if ticket == before:
            return
        merged = None
        if self._work and (not save or self._work != save.head):
            merged = await as_save(self._mirror, self._work, ticket.base)
        async with self._run.write() as tx:
            names = ("base", "base_branch", "tip", "must_merge_base")
            changed = {name: value for name in names if (value := getattr(ticket, name)) != getattr(before, name)}
            await tickets.update(tx, ticket.id, **changed)
            if merged:
                await results.replace_interim_save(tx, ticket.id, merged)
                await inboxes.hold_back(self._services, tx, ticket.id)
            for notice in self._notices:
                await agents.put(tx, self._run.key, notice=notice)
