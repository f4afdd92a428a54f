"""Parse the stored files again after the user edits `[datasets.NAME.read]`, or declares a new dataset."""

from collections.abc import Sequence
from dataclasses import replace

from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.ingest.parsing import build_receipt, read_stored_file
from tourcast_dagster.ingest.read_options import SELECTOR_KEYS, USER_DEMAND_SOURCE, DatasetReader, list_dataset_readers
from tourcast_dagster.ingest.routing import can_share_file, parse_for_dataset, require_sheet
from tourcast_dagster.store.raw import RawLog, Receipt, Snapshot

_MAX_REPORTED_ERRORS = 3


def reparse_stored_files(settings: Settings, log: RawLog) -> dict[str, str]:
    """Replace the snapshots of each dataset whose options changed. Return an error for each that keeps its old ones."""
    readers, errors = list_dataset_readers(settings, log), {}
    for reader in readers:
        # `add` stores the options that it saves with its receipt, so only an edit of the settings differs.
        previous = reader.receipts[-1].dataset_options if reader.receipts else {}
        current = reader.dataset_options
        changed_keys = {key for key in {*previous, *current} if previous.get(key) != current.get(key)}
        if changed_keys and (failures := _reparse_dataset(log, reader, readers, changed_keys)):
            reasons = " ".join(failures[:_MAX_REPORTED_ERRORS])
            errors[reader.name] = f"[datasets.{reader.name}.read] does not apply to the stored files. {reasons}"
    return errors


def _reparse_dataset(
    log: RawLog, reader: DatasetReader, readers: Sequence[DatasetReader], changed_keys: set[str]
) -> list[str]:
    snapshots = [snapshot for snapshot in log.list_snapshots(USER_DEMAND_SOURCE) if not snapshot.is_withdrawn]
    own = [snapshot for snapshot in snapshots if reader.variable in snapshot.receipt.variables]
    receipts, failures = _reparse_snapshots(log, reader, own, changed_keys)
    has_new_selector = not changed_keys.isdisjoint(reader.selectors)
    if has_new_selector and not receipts:
        receipts, other_failures = _reparse_snapshots(log, reader, _list_shareable(reader, readers, snapshots), None)
        failures += other_failures
    # A file that lacks the newly selected rows does not belong to the dataset. Any other failure would lose history.
    if not receipts or (failures and not has_new_selector):
        return failures
    accepted = [snapshot.id for snapshot in own if snapshot.decision == "accepted"]
    log.record_reparsing(receipts, [snapshot.id for snapshot in own], accepted)
    return []


def _list_shareable(
    reader: DatasetReader, readers: Sequence[DatasetReader], snapshots: Sequence[Snapshot]
) -> list[Snapshot]:
    """Return one snapshot for each stored file of other datasets that `reader` may read too."""
    excluded = {
        receipt.checksum
        for other in readers
        if other is reader or (other.selectors == reader.selectors and not can_share_file(reader, [other]))
        for receipt in other.receipts
    }
    return list({s.receipt.checksum: s for s in snapshots if s.receipt.checksum not in excluded}.values())


def _reparse_snapshots(
    log: RawLog, reader: DatasetReader, snapshots: Sequence[Snapshot], changed_keys: set[str] | None
) -> tuple[list[Receipt], list[str]]:
    """Each file keeps its own options but for `changed_keys`, which is None for the files of other datasets."""
    receipts, failures = [], []
    for old in (snapshot.receipt for snapshot in snapshots):
        if changed_keys is None:
            kept = {key: value for key, value in old.options.items() if key == "frequency"}
        else:
            kept = {key: value for key, value in old.options.items() if key not in changed_keys}
        try:
            file = read_stored_file(log, old)
            if changed_keys is None or not changed_keys.isdisjoint(SELECTOR_KEYS):
                require_sheet(file, reader)
            parsed = parse_for_dataset(reader, file, reader.resolve_options(log, kept), old.known_on)
        except TourcastError as error:
            failures.append(str(error))
            continue
        receipt = build_receipt(parsed, old.known_on, "settings")
        receipts.append(
            replace(receipt, snapshot=old.snapshot, is_replacement=old.is_replacement and bool(changed_keys))
        )
    return receipts, failures
