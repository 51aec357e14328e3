"""Our reading of GitHub's JSON, against its own examples and recorded payloads."""

import json

import pytest

from integrations.github import payloads
from integrations.github.incoming import ci_payloads


@pytest.fixture(scope="module")
def description(reference):
    return json.loads((reference("github") / "openapi/generated/api.github.com.json").read_bytes())


@pytest.fixture(scope="module")
def webhooks(reference):
    index = json.loads((reference("github") / "webhooks-examples/api.github.com/index.json").read_bytes())
    return {event["name"]: event["examples"] for event in index}


def examples(description, path, inside):
    content = description["paths"]["/repos/{owner}/{repo}" + path]["get"]["responses"]["200"]["content"]
    for example in content["application/json"]["examples"].values():
        name = example.get("$ref", "").rpartition("/")[2]
        value = description["components"]["examples"].get(name, example)["value"]
        if "$ref" in value:
            value = description["components"]["examples"][value["$ref"].rpartition("/")[2]]["value"]
        value = value[inside] if inside else value
        yield from value if isinstance(value, list) else [value]


@pytest.mark.parametrize(
    ("path", "inside", "shape"),
    [
        ("/issues", "", payloads.Issue),
        ("/issues/{issue_number}", "", payloads.Issue),
        ("/issues/comments", "", payloads.IssueComment),
        ("/issues/{issue_number}/comments", "", payloads.IssueComment),
        ("/issues/{issue_number}/events", "", payloads.IssueEvent),
        ("/issues/{issue_number}/reactions", "", payloads.Reaction),
        ("/pulls", "", payloads.Pull),
        ("/pulls/{pull_number}", "", payloads.Pull),
        ("/pulls/comments", "", payloads.LineComment),
        ("/pulls/{pull_number}/comments", "", payloads.LineComment),
        ("/pulls/{pull_number}/reviews", "", payloads.Review),
        ("/pulls/{pull_number}/files", "", payloads.ChangedFile),
        ("/collaborators/{username}/permission", "", payloads.Permission),
        ("/branches/{branch}", "", ci_payloads.BranchHead),
        ("/branches/{branch}/protection/required_signatures", "", payloads.Switch),
        ("/rules/branches/{branch}", "", payloads.Rule),
        ("/commits/{ref}", "", ci_payloads.Commit),
        ("/commits/{ref}/check-runs", "check_runs", ci_payloads.CheckRun),
        ("/commits/{ref}/status", "statuses", ci_payloads.Status),
        ("/actions/runs", "workflow_runs", ci_payloads.WorkflowRun),
        ("/actions/runs/{run_id}/jobs", "jobs", ci_payloads.Job),
    ],
)
def test_the_descriptions_examples_are_read(description, path, inside, shape):
    assert [shape.model_validate(example) for example in examples(description, path, inside)]


@pytest.mark.parametrize(
    ("event", "field", "shape"),
    [
        ("issue_comment", "issue", payloads.Issue),
        ("pull_request", "pull_request", payloads.Pull),
        ("pull_request_review", "review", payloads.Review),
        ("check_run", "check_run", ci_payloads.CheckRun),
        ("workflow_job", "workflow_job", ci_payloads.Job),
        ("workflow_run", "workflow_run", ci_payloads.WorkflowRun),
        ("status", "commit", ci_payloads.Commit),
    ],
)
def test_recorded_payloads_are_read(webhooks, event, field, shape):
    assert [shape.model_validate(payload[field]) for payload in webhooks[event]]


@pytest.mark.parametrize(
    ("event", "field", "shape"),
    [
        ("issue_comment", "issue", payloads.IssueComment),
        ("pull_request_review_comment", "pull_request", payloads.LineComment),
    ],
)
def test_a_recorded_comment_leads_to_its_thread(webhooks, event, field, shape):
    comments = [shape.model_validate(payload["comment"]) for payload in webhooks[event]]
    threads = [(payload[field]["number"], field == "pull_request") for payload in webhooks[event]]
    assert [(comment.number, comment.is_pull) for comment in comments] == threads != []
