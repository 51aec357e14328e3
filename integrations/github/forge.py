"""The Forge port on GitHub."""

from base64 import b64encode
from functools import cache
from urllib.parse import quote

from engine.domain.errors import Refused, Unavailable
from engine.domain.forge import CheckState, PullRequest, Remote, Repository
from integrations.github import markers, payloads
from integrations.github.client import PAGE, Client, Forbidden, Missing, Need
from integrations.github.credentials import AppKey, Token
from integrations.github.incoming.ci_payloads import BranchHead
from integrations.github.permissions import Permissions
from integrations.github.results import Results, by_name

_LONGEST_TITLE = 256
_PERMISSION_RETRY_SECONDS = 600
READ_PULLS, _WRITE_PULLS = "Pull requests: read", "Pull requests: write"
_LIST_PULLS = Need("list pull requests of", READ_PULLS)


class GitHubForge:
    """Raises `Refused` at once for a malformed credential or address. Any thread or loop may use it."""

    def __init__(self, credential: Token | AppKey, api_url: str | None = None, *, timeout: int = 15) -> None:
        self.client = Client(credential, api_url, timeout)
        self._results = cache(lambda repo: Results(Permissions(self.client, repo, _PERMISSION_RETRY_SECONDS)))

    def close(self) -> None:
        self.client.close()

    async def repository(self, repo: str) -> Repository:
        found = await self.client.repository(repo)
        return Repository(repo, found.default_branch, not found.is_public)

    async def remote(self, repo: str) -> Remote:
        # Looking first also replaces a token that GitHub no longer takes.
        found = await self.client.repository(repo)
        token = await self.client.run(lambda: self.client.tokens.get(repo))
        return Remote(found.clone_url, "Basic " + b64encode(f"x-access-token:{token}".encode()).decode())

    async def head(self, repo: str, branch: str) -> str:
        return await read_head(self.client, repo, branch)

    async def find_pull(self, repo: str, branch: str) -> PullRequest | None:
        return await self._newest_pull(repo, branch, "all")

    async def pull(self, repo: str, number: int) -> PullRequest:
        return (await read_pull(self.client, repo, number)).plain(repo)

    async def pulls_since(self, repo: str, since: float) -> list[PullRequest]:
        newest_first = {"state": "all", "sort": "created", "direction": "desc"}
        pulls = await self.client.first(repo, "/pulls", payloads.Pull, _LIST_PULLS, newest_first, PAGE)
        earliest = int(since + self.client.gauges.skew)  # GitHub's times are whole seconds.
        return [pull.plain(repo) for pull in pulls if pull.created_at.timestamp() >= earliest]

    async def changed_files(self, repo: str, number: int) -> list[str]:
        need = Need(f"list the files of pull request {number} of", READ_PULLS)
        files = await self.client.every(repo, f"/pulls/{number}/files", payloads.ChangedFile, need)
        return [name for file in files for name in (file.filename, file.previous_filename) if name]

    async def checks(self, repo: str, commit: str) -> dict[str, CheckState]:
        self.client.gauges.require_quota(repo)
        results = self._results(repo)
        found = by_name([*(await results.statuses(commit) or ()), *(await results.runs(commit, True) or ())])
        if all(each.state is not CheckState.RUNNING for each in found.values()):
            unfinished = await results.unfinished_workflows(commit)
            found |= {f"workflow {each.name}": each for each in unfinished}
        return {name: each.state for name, each in found.items()}

    async def open_pull(self, repo: str, *, branch: str, base: str, title: str, body: str, draft: bool) -> PullRequest:
        # GitHub would allow a second pull request if someone has changed the first one's base.
        if existing := await self._newest_pull(repo, branch, "open"):
            return existing
        new = {"head": branch, "base": base, "title": title, "body": _signed(body), "draft": draft}
        answer = await self.client.send(repo, "POST", "/pulls", body=new)
        if draft and answer.status == 422 and "Draft pull requests are not supported" in answer.complaint:
            new |= {"draft": False, "title": f"Draft: {title}"[:_LONGEST_TITLE]}
            answer = await self.client.send(repo, "POST", "/pulls", body=new)
        if answer.status == 422 and "A pull request already exists" in answer.complaint:
            if existing := await self._newest_pull(repo, branch, "open"):
                return existing
            raise Unavailable(f"GitHub says that {branch} has a pull request, but does not list it yet.")
        self.client.check(answer, repo, Need("open a pull request in", _WRITE_PULLS))
        return answer.read(payloads.Pull).plain(repo)

    async def update_pull(self, repo: str, number: int, *, title: str, body: str) -> None:
        need = Need(f"update pull request {number} of", _WRITE_PULLS)
        await self.client.write(repo, "PATCH", f"/pulls/{number}", need, {"title": title, "body": _signed(body)})

    async def is_reviewed(self, repo: str, number: int) -> bool:
        # Under a person's token, only the marker tells Hushfix's own reviews from that person's.
        reviews = await read_reviews(self.client, repo, number)
        return any(review.submitted_by_person and not markers.line_of(review.body) for review in reviews)

    async def request_review(self, repo: str, number: int, reviewer: str) -> None:
        name, _, team = reviewer.removeprefix("@").lower().partition("/")
        if team and name != repo.partition("/")[0].lower():
            raise Refused(f"{reviewer} is not a team of the organisation that owns {repo}.")
        need = Need(f"ask {reviewer} to review pull request {number} of", _WRITE_PULLS)
        asked = {"team_reviewers": [team]} if team else {"reviewers": [name]}
        answer = await self.client.write(repo, "POST", f"/pulls/{number}/requested_reviewers", need, asked)
        # GitHub passes over a login that does not exist without a word.
        if not team and all(user.id != f"@{name}" for user in answer.read(payloads.Pull).requested_reviewers or ()):
            raise Refused(f"GitHub did not ask {reviewer} to review pull request {number} of {repo}. Check the name.")

    async def demands_signatures(self, repo: str, branch: str) -> bool:
        need, name = Need("read the branch rules of", "Metadata: read"), quote(branch, safe="")
        try:
            rules = await self.client.every(repo, f"/rules/branches/{name}", payloads.Rule, need)
        except (Forbidden, Missing):  # Not every plan or server has rulesets.
            rules = []
        if any(rule.type == "required_signatures" for rule in rules):
            return True
        try:
            path = f"/branches/{name}/protection/required_signatures"
            return (await self.client.get(repo, path, payloads.Switch, need)).enabled
        except (Forbidden, Missing):  # Only an administrator sees the older kind of protection.
            return False

    async def _newest_pull(self, repo: str, branch: str, state: str) -> PullRequest | None:
        # Under a former owner's name, the filter would match nothing and look like "no pull request".
        owner = (await self.client.repository(repo)).full_name.partition("/")[0]
        query = {"head": f"{owner}:{branch}", "state": state, "sort": "created", "direction": "desc"}
        async for pull in self.client.each(repo, "/pulls", payloads.Pull, _LIST_PULLS, query):
            if pull.head.ref == branch and not pull.from_fork:  # The filter lets through a fork with the same owner.
                return pull.plain(repo)
        return None


async def read_head(client: Client, repo: str, branch: str) -> str:
    need = Need(f"read the branch {branch} of", "Contents: read")
    return (await client.get(repo, f"/branches/{quote(branch)}", BranchHead, need)).commit.sha


async def read_pull(client: Client, repo: str, number: int) -> payloads.Pull:
    need = Need(f"read pull request {number} of", READ_PULLS)
    return await client.get(repo, f"/pulls/{number}", payloads.Pull, need)


async def read_reviews(client: Client, repo: str, number: int) -> list[payloads.Review]:
    need = Need(f"list the reviews of pull request {number} of", READ_PULLS)
    return await client.every(repo, f"/pulls/{number}/reviews", payloads.Review, need)


def _signed(body: str) -> str:
    signed = body + markers.line("pull")
    return signed if len(signed) <= markers.LONGEST_BODY else body
