"""Webhook notifications of a failed run, a held release, a rejected snapshot or stale demand."""

import os
from collections.abc import Callable, Sequence

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.sources.download_options import DownloadOptions
from tourcast_dagster.store.files import read_json, write_json
from tourcast_dagster.store.releases import Release
from tourcast_dagster.store.workspace import Workspace

WEBHOOK_VARIABLE = "TOURCAST_WEBHOOK_URL"


def notify_failure(title: str, message: str, log_message: Callable[[str], None]) -> None:
    _post_event(title, "run_failed", [message], log_message)


def notify_problems(
    workspace: Workspace, title: str, problems: Sequence[str], log_message: Callable[[str], None]
) -> None:
    """Send the `problems` that the previous run did not have, so that a persistent one is sent once."""
    record_path = workspace.state_directory / "notified.json"
    sent = read_json(record_path, [])
    new_problems = [problem for problem in problems if problem not in sent]
    if list(problems) != sent and (not new_problems or _post_event(title, "data_problem", new_problems, log_message)):
        write_json(record_path, problems)


def notify_held_release(workspace: Workspace, title: str, release: Release, log_message: Callable[[str], None]) -> None:
    """Send one notification for each held release. A failed request is retried by the next run."""
    record_path = workspace.state_directory / "notified_release.json"
    is_due = release.is_held and read_json(record_path, None) != release.id
    if is_due and _post_event(title, "release_held", [release.hold_message], log_message):
        write_json(record_path, release.id)


def _post_event(title: str, event: str, messages: Sequence[str], log_message: Callable[[str], None]) -> bool:
    if not (url := os.environ.get(WEBHOOK_VARIABLE)):
        return False
    from tourcast_dagster.sources.http import HttpClient

    # Slack, Mattermost and Google Chat show `text`.
    body = {"text": "\n".join([f"tourcast, {title}:", *messages]), "event": event, "messages": messages}
    try:
        with HttpClient(DownloadOptions(timeout_seconds=10, deadline_seconds=30, retries=2)) as client:
            status = client.send_request("POST", url, json=body).status
    except TourcastError:
        # The client's error message contains the URL, which is the webhook's secret.
        log_message(f"The webhook in {WEBHOOK_VARIABLE} could not be reached.")
        return False
    if status >= 300:
        log_message(f"The webhook in {WEBHOOK_VARIABLE} returned HTTP {status}.")
    return status < 300
