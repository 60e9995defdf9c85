"""How much of a file is read before it is refused as `too-large`.

csrc/core/limits.h holds the same numbers for ELF. docs/limits.md sets them beside the largest
real files, which every limit must exceed several times over.
"""

from abicheck.binary.model import BadBinary

PROGRAM_HEADERS = 512
DYNAMIC_TAGS = 4096
VERSION_RECORDS = 4096
RELOCATIONS = 1 << 23  # in one table, not counting the leading relative ones
REFERENCES = 1 << 21  # distinct pairs of symbol and relocation type, most of them its own symbols
IMPORTS = 1 << 18  # symbols that other files must supply, each of which costs a search
HASH_CHAIN = 1024
NAME_BYTES = 1 << 19  # one name or search path
STRING_BYTES = 1 << 25  # the strings of the headers together, or of the imports together
TABLE_BYTES = 1 << 29  # the string table, or the Bloom filter
PE_SECTIONS = 96
PE_DLLS = 4096
PE_EXPORTS = 1 << 18
NOTE_BYTES = 4096  # larger note segments are passed over
SECTIONS = 1 << 18  # a file with more is taken to have none
SECTION_NAMES_BYTES = 1 << 25
SEARCH_BYTES = 1 << 28  # how much of a file's data is searched for strings
FATBIN_HEADERS = 1 << 19


def check(count: int, limit: int, what: str) -> None:
    """Refuse a file that has more than `limit` of something."""
    if count > limit:
        raise BadBinary("too-large", f"has more than {limit:,} {what}")
