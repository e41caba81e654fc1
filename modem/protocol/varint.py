"""Variable-length unsigned integers (LEB128): seven bits a byte, low bits first."""

from collections.abc import Iterable

from adrost_base.errors import ProtocolError

_MAX_BITS = 42


def pack(numbers: Iterable[int]) -> bytes:
    data = bytearray()
    for number in numbers:
        while number > 0x7F:
            data.append(number & 0x7F | 0x80)
            number >>= 7
        data.append(number)
    return bytes(data)


def unpack_from(data: bytes, offset: int) -> tuple[int, int]:
    """Return the number at `offset` and the offset of the next one."""
    number = 0
    for shift, byte in zip(range(0, _MAX_BITS, 7), data[offset:], strict=False):
        number |= (byte & 0x7F) << shift
        offset += 1
        if byte < 0x80:
            return number, offset
    raise ProtocolError(f"varint is truncated or longer than {_MAX_BITS} bits")


def unpack(data: bytes, expected_count: int | None = None) -> list[int]:
    numbers, offset = [], 0
    while offset < len(data):
        number, offset = unpack_from(data, offset)
        numbers.append(number)
    if expected_count is not None and len(numbers) != expected_count:
        raise ProtocolError(f"expected {expected_count} varints, got {len(numbers)}")
    return numbers


def zigzag(signed: int) -> int:
    return 2 * signed if signed >= 0 else -2 * signed - 1


def unzigzag(unsigned: int) -> int:
    return ~(unsigned >> 1) if unsigned & 1 else unsigned >> 1
