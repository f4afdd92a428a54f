"""Raw files, stored by checksum, and the append-only log of receipts, check results and decisions."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, date, datetime
from hashlib import sha256
from typing import Any, Literal

from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.store.files import parse_record, write_atomically
from tourcast_dagster.store.workspace import Workspace, get_today


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str = ""
    # The first failing rows, as text.
    rows: tuple[dict[str, str], ...] = ()


@dataclass(frozen=True)
class Receipt:
    """The record of one received file. Receipts with the same parsed values share a snapshot."""

    snapshot: str
    source: str
    # `download`, `inbox`, `add`, or `settings` for a stored file that was parsed again with new options.
    via: str
    name: str
    request: str
    checksum: str
    # A checksum of the parsed rows, since publishers re-date files whose data is unchanged.
    values: str
    # The file's contents. `markets` is empty if there are too many to list.
    variables: Sequence[str]
    markets: Sequence[str]
    frequency: str | None
    received_on: date
    known_on: date
    options: Mapping[str, Any] = field(default_factory=dict)
    # Only for the user's demand: `[datasets.NAME.read]` at the time, the days that it spans, and `add --replace`.
    dataset_options: Mapping[str, Any] = field(default_factory=dict)
    first_day: date | None = None
    last_day: date | None = None
    is_replacement: bool = False

    def is_edition_of(self, other: "Receipt") -> bool:
        """Whether this may be a later edition of `other`: a response to the same request, or the same series."""
        if self.source != other.source or (self.request and other.request):
            return self.source == other.source and self.request == other.request
        is_same_file = self.name == other.name and self.via == other.via == "inbox"
        # One file may feed several datasets.
        return (is_same_file and self.options.get("dataset") == other.options.get("dataset")) or (
            _has_overlap(self.variables, other.variables) and _has_overlap(self.markets, other.markets)
        )


def _has_overlap(names: Sequence[str], other_names: Sequence[str]) -> bool:
    return not (names and other_names) or not {name.casefold() for name in names}.isdisjoint(
        map(str.casefold, other_names)
    )


@dataclass(frozen=True)
class Snapshot:
    receipt: Receipt
    # None until the snapshot is validated.
    checks: tuple[Check, ...] | None = None
    # The user's latest decision: `accepted`, `withdrawn`, or `superseded` by a change of the read options.
    decision: str | None = None

    @property
    def id(self) -> str:
        return self.receipt.snapshot

    @property
    def is_accepted(self) -> bool:
        passed = self.checks is not None and all(check.passed for check in self.checks)
        return self.decision == "accepted" if self.decision else passed

    @property
    def is_withdrawn(self) -> bool:
        return self.decision in ("withdrawn", "superseded")

    @property
    def is_accepted_restatement(self) -> bool:
        """Accepted although it restates history."""
        return self.is_accepted and any(c.name == "history_not_restated" and not c.passed for c in self.checks or ())

    @property
    def is_pending(self) -> bool:
        return self.checks is None and not self.is_withdrawn

    @property
    def is_rejected(self) -> bool:
        return self.checks is not None and not (self.is_accepted or self.is_withdrawn)

    @property
    def state(self) -> str:
        return self.decision or (
            "not yet checked" if self.is_pending else "accepted" if self.is_accepted else "rejected"
        )

    @property
    def rejection_message(self) -> str:
        failed = "; ".join(f"{check.name}: {check.detail}" for check in self.checks or () if not check.passed)
        return (
            f"{self.receipt.name} was rejected ({failed}). "
            f'Send a corrected file (or withdraw it); or, if it is right, run: tourcast accept {self.id} --reason "..."'
        )


class RawLog:
    """Write to it only while holding the workspace's lock."""

    def __init__(self, workspace: Workspace) -> None:
        self._directory = workspace.raw_directory
        self._path = workspace.raw_directory / "receipts.jsonl"
        self._lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        self.receipts: list[Receipt] = []
        self._snapshots: dict[str, Snapshot] = {}
        for line_number, line in enumerate(self._lines, 1):
            try:
                self._apply_event(json.loads(line))
            except (ValueError, KeyError, TypeError):
                raise TourcastError(f"{self._path}, line {line_number} is damaged. Restore it from a backup.") from None
        self._correct_clock_errors()

    def get_snapshot(self, snapshot: str) -> Snapshot:
        return self._snapshots[snapshot]

    def list_snapshots(self, source: str | None = None) -> list[Snapshot]:
        """Sorted by `known_on`, and then by the order of receipt."""
        snapshots = (snapshot for snapshot in self._snapshots.values() if source in (None, snapshot.receipt.source))
        return sorted(snapshots, key=lambda snapshot: snapshot.receipt.known_on)

    def list_accepted_snapshots(self, source: str, pending: Snapshot | None = None) -> list[Snapshot]:
        """Return the snapshots in use, or those that were in use before `pending`."""
        accepted: list[Snapshot] = []
        for snapshot in self.list_snapshots(source):
            if pending and snapshot.id == pending.id:
                break
            if snapshot.is_accepted:
                if snapshot.receipt.is_replacement:
                    accepted = [other for other in accepted if other.receipt.variables != snapshot.receipt.variables]
                accepted.append(snapshot)
        return accepted

    def list_open_rejections(self, source: str) -> list[Snapshot]:
        """Return the rejected snapshots whose data no later receipt has supplied."""
        receipts = [r for r in self.receipts if r.source == source and not self._snapshots[r.snapshot].is_withdrawn]
        rejected = {r.snapshot: index for index, r in enumerate(receipts) if self._snapshots[r.snapshot].is_rejected}
        return [
            self._snapshots[key]
            for key, index in rejected.items()
            if not self._is_resolved(receipts[index], receipts[:index], receipts[index + 1 :])
        ]

    def _is_resolved(self, rejected: Receipt, earlier: Sequence[Receipt], later: Sequence[Receipt]) -> bool:
        """Whether `later` has the last period of `rejected`, for each of its markets that were in use."""
        editions = [receipt for receipt in later if receipt.is_edition_of(rejected)]
        if not (day := rejected.last_day):
            return bool(editions)
        editions = [r for r in editions if r.is_replacement or (r.first_day or day) <= day <= (r.last_day or day)]
        # An empty `markets` means too many to list, so such a file is no small correction.
        if any(receipt.is_replacement or not receipt.markets for receipt in editions):
            return True
        accepted = (r for r in earlier if r.variables == rejected.variables and self._snapshots[r.snapshot].is_accepted)
        known = {market for receipt in accepted for market in receipt.markets}
        supplied = {market for receipt in editions for market in receipt.markets}
        # Each new name may be a missing market that was renamed.
        missing_count = len(known.intersection(rejected.markets) - supplied) - len(supplied - known)
        return bool(editions and rejected.markets) and missing_count <= 0

    def read_content(self, receipt: Receipt) -> bytes:
        path = self._directory / receipt.source / receipt.checksum
        if not path.is_file() or compute_checksum(content := path.read_bytes()) != receipt.checksum:
            raise TourcastError(f"{path} ({receipt.name}) is missing or damaged. Restore it, or add that file again.")
        return content

    def record_receipt(self, receipt: Receipt, content: bytes) -> tuple[Receipt, bool]:
        """Store a file. Return its receipt with the snapshot ID set, and whether that snapshot is new."""
        # A withdrawn snapshot stays withdrawn if a publisher resends it, but not if the user does.
        earlier = (
            s.receipt for s in reversed(self.list_snapshots(receipt.source)) if receipt.request or not s.is_withdrawn
        )
        previous = next((r for r in earlier if r.known_on <= receipt.known_on and receipt.is_edition_of(r)), None)
        duplicate = previous if previous and previous.values == receipt.values else None
        if duplicate and receipt.is_replacement and not duplicate.is_replacement:
            duplicate = None
        receipt = replace(receipt, snapshot=duplicate.snapshot if duplicate else self._compute_snapshot_id(receipt))
        write_atomically(self._directory / receipt.source / receipt.checksum, content)
        self._append_events(("received", asdict(receipt)))
        return receipt, duplicate is None

    def record_reparsing(self, receipts: Sequence[Receipt], superseded: Sequence[str], accepted: Sequence[str]) -> None:
        """Replace `superseded` atomically. Each receipt has the ID of its origin, whose acceptance it inherits."""
        reason = {"reason": "The read options changed."}
        events: list[tuple[str, dict[str, Any]]] = [("superseded", {"snapshot": key} | reason) for key in superseded]
        for receipt in receipts:
            key = self._compute_snapshot_id(receipt)
            events.append(("received", asdict(replace(receipt, snapshot=key))))
            if receipt.snapshot in accepted:
                events.append(("accepted", {"snapshot": key, "reason": f"Snapshot {receipt.snapshot} was accepted."}))
        self._append_events(*events)

    def record_checks(self, snapshot: str, checks: Sequence[Check]) -> None:
        self._append_events(("checked", {"snapshot": snapshot, "checks": [asdict(check) for check in checks]}))

    def record_decision(self, snapshot: str, decision: Literal["accepted", "withdrawn"], reason: str) -> Snapshot:
        if snapshot not in self._snapshots:
            raise TourcastError(
                f"There is no snapshot '{snapshot}'. {suggest_choice(snapshot, reversed(self._snapshots))}"
            )
        if not reason.strip():
            raise TourcastError("--reason is empty. Give the reason, which is stored in the log.")
        self._append_events((decision, {"snapshot": snapshot, "reason": reason}))
        return self._snapshots[snapshot]

    def _compute_snapshot_id(self, receipt: Receipt) -> str:
        return compute_checksum(f"{len(self._lines)}{receipt}".encode())[:10]

    def _correct_clock_errors(self) -> None:
        """Redate, in memory, each receipt that is dated after a later one or after today: its clock was ahead."""
        limit = get_today()
        earliest = min([limit, *(receipt.received_on for receipt in self.receipts[:1])])
        for index, receipt in reversed(list(enumerate(self.receipts))):
            if receipt.received_on > limit:
                self.receipts[index] = replace(receipt, received_on=limit, known_on=min(receipt.known_on, limit))
                if (snapshot := self._snapshots[receipt.snapshot]).receipt is receipt:
                    self._snapshots[snapshot.id] = replace(snapshot, receipt=self.receipts[index])
            # A date before the first receipt's is from a clock that was behind, and limits nothing.
            elif receipt.received_on >= earliest:
                limit = receipt.received_on

    def _append_events(self, *events: tuple[str, dict[str, Any]]) -> None:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        lines = [json.dumps({"event": event, "at": now, **fields}, default=str).encode() for event, fields in events]
        # The log is replaced atomically, so that neither a kill nor a full disk can leave a partial line.
        write_atomically(self._path, b"\n".join([*self._lines, *lines, b""]))
        self._lines += lines
        for line in lines:
            self._apply_event(json.loads(line))

    def _apply_event(self, entry: dict[str, Any]) -> None:
        event, key = entry["event"], entry["snapshot"]
        if event == "received":
            receipt = parse_record(Receipt, entry)
            self.receipts.append(receipt)
            self._snapshots.setdefault(key, Snapshot(receipt))
        elif event == "checked":
            self._snapshots[key] = replace(
                self._snapshots[key], checks=parse_record(tuple[Check, ...], entry["checks"])
            )
        else:
            self._snapshots[key] = replace(self._snapshots[key], decision=event)


def compute_checksum(content: bytes) -> str:
    return sha256(content).hexdigest()
