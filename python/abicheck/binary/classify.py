"""Says what a file is when it is not ELF."""

from abicheck.binary.model import BadBinary, Defect

HEAD_BYTES = 4096

_MACH_O = (
    b"\xcf\xfa\xed\xfe",
    b"\xce\xfa\xed\xfe",
    b"\xfe\xed\xfa\xcf",
    b"\xfe\xed\xfa\xce",
    b"\xca\xfe\xba\xbe",
    b"\xca\xfe\xba\xbf",
)
_SIGNATURES: tuple[tuple[bytes | tuple[bytes, ...], Defect, str], ...] = (
    (b"version https://git-lfs", "lfs-pointer", "is a Git LFS pointer, not the file it stands for"),
    (_MACH_O, "mach-o", "is a macOS binary (Mach-O)"),
    ((b"!<arch>\n", b"!<thin>\n"), "not-a-binary", "is a static archive"),
    (b"PK\x03\x04", "not-a-binary", "is a zip archive"),
    (b"\x1f\x8b", "not-a-binary", "is compressed with gzip"),
)
_SCRIPT_COMMANDS = (b"INPUT(", b"GROUP(", b"OUTPUT_FORMAT(")
_TEXT_BYTES = b"\t\n\f\r\x1b" + bytes(range(0x20, 0x7F)) + bytes(range(0x80, 0x100))


def is_meant_as_binary(head: bytes) -> bool:
    """Return whether a file starts as an ELF, PE or Mach-O binary does, sound or not."""
    return head.startswith((b"\x7fELF", *_MACH_O)) or classify(head).defect == "pe"


def classify(head: bytes) -> BadBinary:
    """Return the defect of a file that starts with `head` and lacks the ELF magic number."""
    if not head:
        return BadBinary("empty", "is empty")
    if b"\x7fELF".startswith(head):
        return BadBinary("truncated", "ends inside its ELF headers")
    for signature, defect, detail in _SIGNATURES:
        if head.startswith(signature):
            return BadBinary(defect, detail)
    if not head.translate(None, _TEXT_BYTES):
        squeezed = b"".join(head.split())
        if any(command in squeezed for command in _SCRIPT_COMMANDS):
            return BadBinary("linker-script", "is a linker script, which only the linker can read")
        return BadBinary("text", "is text, not a binary")
    if head.startswith(b"MZ"):
        return BadBinary("pe", "is a Windows binary (PE)")
    if not any(head):
        return BadBinary("corrupt", "starts with zeros, as after an interrupted write")
    return BadBinary("not-a-binary", "is not in any known binary format")
