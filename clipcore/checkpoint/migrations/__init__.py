"""Migrations from each old format to the next.

A step is a pure function from a header and arrays to a header and arrays. It imports no solver and
has its own copy of each constant, so that no later change alters what an old file means.
"""

from clipcore.checkpoint.migrations import format1
from clipcore.checkpoint.validation import Record

STEPS = {1: format1.migrate_to_format_2}  # by the version that each reads


def migrate_checkpoint(header: Record, arrays: Record) -> tuple[Record, Record]:
    """Apply every step from the header's version on."""
    for version, migrate in sorted(STEPS.items()):
        if header["version"] == version:
            header, arrays = migrate(header, arrays)
    return header, arrays
