"""Immutable numbered versions of a space, published through a commit log.

Writers use optimistic concurrency control (`commit_log`): a commit creates the next log entry with
put-if-absent, and retries on conflict. Sequence numbers order builds by their start, leases protect running
builds from garbage collection, and checkpoints bound the cost of replaying the log.
`docs/store-format.md` specifies the files.
"""

from lsa_pipeline.store.store import Store
from lsa_pipeline.store.transaction import SupersededError, Transaction
from lsa_pipeline.store.version import Version

__all__ = ["Store", "SupersededError", "Transaction", "Version"]
