"""What people and CI do to a repository. Each coroutine returns once its webhooks are answered or have failed."""

from collections.abc import Mapping, Sequence
from uuid import uuid4

from integrations.standins.github import discussion, events, git, lifecycle
from integrations.standins.github.diffs import Anchor
from integrations.standins.github.hosted import PERSON, Hosted
from integrations.standins.github.payloads import basics
from integrations.standins.github.records import Check, CheckKind, Comment, Issue, Pull, Review, account_id, now

__all__ = ["Pull", "Repo"]


class Repo(Hosted):
    """An author whose name ends in `[bot]` is a bot."""

    async def commit(
        self, files: Mapping[str, str], message: str, branch: str | None = None, author: str = "reviewer"
    ) -> str:
        """A person's push. A new branch starts from the default one."""
        branch = branch or self.default_branch
        heads = await self.branches()
        parent = heads.get(branch) or heads[self.default_branch]
        identity = author, f"{account_id(author)}+{author}@users.noreply.github.com"
        commit = await git.commit_files(self.path, branch, files, message, parent, identity)
        self.signed.add(commit)
        await lifecycle.pushed(self, author)
        await self.server.delivered()
        return commit

    async def open_issue(self, author: str, title: str, body: str = "") -> Issue:
        number = self.take_number()
        issue = Issue(number=number, url=f"{self.url}/issues/{number}", author=author, title=title, body=body)
        self.issues.append(issue)
        await self._announce(issue, "opened", author)
        return issue

    async def assign(self, issue: Issue, login: str, by: str | None = None) -> None:
        """By the issue's author, unless told otherwise."""
        if login not in issue.assignees:
            issue.assignees.append(login)
            await self._announce(issue, "assigned", by or issue.author, assignee=basics.user(self.server.url, login))

    async def propose(
        self,
        author: str,
        files: Mapping[str, str],
        title: str,
        body: str = "",
        branch: str | None = None,
        fork: bool = False,
    ) -> Pull:
        """A person's pull request. To add to one from a fork, commit to `pull.fork`."""
        branch = branch or f"patch-{self.next_number}"
        source = await self._fork(author) if fork else self
        await source.commit(files, title, branch, author)
        pull = self.open_pull(branch, title=title, body=body, author=author, fork=source if fork else None)
        await self._announce(pull, "opened", author)
        return pull

    def open_pull(
        self,
        head: str,
        base: str | None = None,
        *,
        title: str = "A change",
        body: str = "",
        draft: bool = False,
        author: str = PERSON,
        fork: "Repo | None" = None,
    ) -> Pull:
        """From a branch that exists, and without a webhook."""
        base = base or self.default_branch
        pull = lifecycle.add_pull(self, head, base, title=title, body=body, draft=draft, author=author, fork=fork)
        self.server.changed()
        return pull

    async def comment(self, issue: Issue, author: str, body: str) -> Comment:
        comment = discussion.comment(self, issue, author, body)
        await self.server.delivered()
        return comment

    async def edit(self, post: Comment | Issue, body: str, by: str | None = None) -> None:
        if isinstance(post, Comment):
            discussion.edit(self, post, body, by or post.author)
            await self.server.delivered()
        else:
            before, post.body = post.body, body
            await self._announce(post, "edited", by or post.author, changes={"body": {"from": before}})

    async def delete(self, comment: Comment) -> None:
        discussion.delete(self, comment)
        await self.server.delivered()

    async def review(
        self,
        pull: Pull,
        author: str = "reviewer",
        state: str = "APPROVED",
        body: str = "",
        comments: Sequence[tuple[str, int, str]] = (),
    ) -> Review:
        """A `PENDING` review is not yet submitted. Unlike the API, a person may comment outside the diff."""
        await self.index_pulls()
        remarks = []
        for path, line, text in comments:
            anchor = next((file.anchor(pull.head_sha, line, "RIGHT") for file in pull.files if file.path == path), None)
            remarks.append(discussion.Remark(path, line, text, anchor or Anchor(pull.head_sha, "RIGHT", 1, "")))
        review = discussion.review(self, pull, author, state, body, remarks)
        await self.server.delivered()
        return review

    async def reply(self, line_comment: Comment, author: str, body: str) -> Comment:
        reply = discussion.reply(self, line_comment, author, body)
        await self.server.delivered()
        return reply

    async def close(self, issue: Issue, by: str = PERSON) -> None:
        await lifecycle.close(self, issue, by)
        await self.server.delivered()

    async def reopen(self, issue: Issue, by: str = PERSON) -> None:
        await lifecycle.reopen(self, issue, by)
        await self.server.delivered()

    async def merge(self, pull: Pull) -> None:
        await lifecycle.merge(self, pull)
        await self.server.delivered()

    async def check(
        self, sha: str, name: str, conclusion: str | None, log: str = "", kind: CheckKind = "actions"
    ) -> Check:
        """Without a conclusion it is in progress, until the next call. After a conclusion, a call is a re-run."""
        await self.index_pulls()
        check = next((c for c in self.latest_checks() if (c.sha, c.name, c.kind) == (sha, name, kind)), None)
        if not check or check.conclusion or kind == "status":
            branches = [pull.head for pull in self.pulls if sha in pull.commits]
            branches += [branch for branch, head in self.heads.items() if head == sha]
            check = Check(
                id=self.new_id("check"),
                run_id=check.run_id if check else self.new_id("run") * 2,  # Never the id of a job.
                attempt=check.attempt + 1 if check else 1,
                kind=kind,
                sha=sha,
                branch=branches[0] if branches else None,
                name=name,
            )
            self.checks.append(check)
        check.conclusion, check.log, check.updated = conclusion, log, now()
        await events.about_check(self, check)
        await self.server.delivered()
        return check

    def rename(self, name: str) -> None:
        self.former_names.append(self.name)
        old, self.name = self.url, name
        for issue in (*self.issues, *self.pulls):
            issue.url = issue.url.replace(old, self.url)
        self.server.changed()

    async def _announce(self, issue: Issue, action: str, sender: str, **more: object) -> None:
        await lifecycle.announce(self, issue, action, sender, **more)
        await self.server.delivered()

    async def _fork(self, owner: str) -> "Repo":
        name, path = f"{owner}/{self.name.partition('/')[2]}", self.path.with_name(f"fork-{uuid4().hex[:8]}.git")
        await self.git("clone", "--bare", "--template=", ".", str(path))
        fork = Repo(self.server, account_id(name), name, path, self.private, self.default_branch)
        fork.is_fork, fork.app_installed, fork.sends_webhooks = True, False, False
        return fork
