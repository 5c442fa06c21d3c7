"""From an upload to stored entries, and withdrawing one."""

import hashlib
import re
import tempfile
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

from eddl.data import DataSettings
from eddl.data.files import head
from eddl.data.formats.tables import read_text
from eddl.data.store import (
    Batch,
    NoSuchBatch,
    Receipt,
    Withdrawal,
    add_batches,
    contents_of,
    read_original,
    withdraw_batches,
)
from eddl.errors import BadInput

MOST_BYTES = 8_000_000  # of an upload, packed and unpacked
MOST_CELLS = 20_000_000
CURL_HINT = " With curl, use --data-binary, since -d joins the lines."


class TooLarge(BadInput):
    """The refusal of an upload that is over the size limit."""

    def __init__(self) -> None:
        super().__init__(f"An upload may have {MOST_BYTES:,} bytes, unpacked. Send it in parts.")


class Uploads:
    """The way into the manager's store, for one upload or withdrawal at a time."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._lock = threading.Lock()  # reading one at a time bounds the memory

    def take(
        self, body: bytes, label: str | None, device: str, address: str, key: str | None
    ) -> Receipt:
        """Only text formats are read, so nothing from the network reaches HDF5's parser."""
        with self._lock, tempfile.NamedTemporaryFile(prefix="eddl-upload-") as file:
            file.write(body)
            file.flush()
            path = Path(file.name)
            try:
                if len(head(path, MOST_BYTES + 1)) > MOST_BYTES:
                    raise TooLarge
                purpose = replace(contents_of(self._store).purpose(), most_cells=MOST_CELLS)
                settings = DataSettings("file", file.name, label)
                source = read_text(path, settings, purpose)
                original = read_original(partial(read_text, path), source, settings, purpose)
                origin = f"{device} at {address}" if device else address
                # A retry may come from another address, but two devices may send the same.
                scope = f"device {device}" if device or key else f"address {address}"
                key = key or hashlib.sha256(body).hexdigest()
                batch = Batch(source, origin, key, scope, original, is_posted=True)
                (receipt,) = add_batches(self._store, [batch])
            except BadInput as error:
                is_joined = b"\n" not in body and "header" in str(error)
                hint = CURL_HINT if is_joined else ""
                error.args = (self._for_client(f"{error}{hint}", path),)
                raise
        return replace(receipt, notes=tuple(self._for_client(each, path) for each in receipt.notes))

    def withdraw(self, batch: int) -> Withdrawal:
        with self._lock:  # not between an upload's reading and its storing
            try:
                return withdraw_batches(self._store, [batch])
            except NoSuchBatch:
                raise NoSuchBatch(f"There is no batch {batch}. See /batches.") from None

    def _for_client(self, message: str, path: Path) -> str:
        message = message.replace(str(path), "the upload").replace(str(self._store), "the store")
        message = message.replace("data.label=", "?label=").replace("data.label", "?label")
        message = re.sub(r", or set (EDDL_NO_LIMITS=1|data\.categorical=.*(?=\.))", "", message)
        return message[:1].upper() + message[1:]
