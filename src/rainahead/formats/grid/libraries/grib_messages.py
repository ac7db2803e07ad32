"""Finds the messages of a GRIB file and checks their frames.

ecCodes passes over a message whose start is damaged, and some other damage hangs or crashes it.
"""

import struct
from collections.abc import Iterator
from typing import IO

_BULLETIN_BYTES = 80  # a message may follow the heading of its WMO bulletin
_END = b"7777"
_HEAD_BYTES = 16
_NEXT_SECTIONS = {0: (1,), 1: (2, 3), 2: (3,), 3: (4,), 4: (5,), 5: (6,), 6: (7,), 7: (2, 3, 4)}
_OWN_BITMAP, _EARLIER_BITMAP = 0, 254
_TIME_UNITS = {*range(8), *range(10, 14)}
_PNG_TEMPLATE = 41
_PNG_CHANNELS = {0: 1, 2: 3, 6: 4}


def messages(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each message with its offset."""
    size = stream.seek(0, 2)
    offset = 0
    while offset < size:
        stream.seek(offset)
        head = stream.read(512)
        start = head.find(b"GRIB")
        if padding := len(head) - len(head.lstrip(b"\0\r\n\x03")):
            offset += padding
        elif 0 < start <= _BULLETIN_BYTES:
            offset += start
        else:
            data = _message(stream, offset, head, size)
            yield offset, data
            offset += len(data)


def _message(stream: IO[bytes], offset: int, head: bytes, size: int) -> bytes:
    def number(position: int, length: int) -> int:
        if position + length <= len(head):
            return int.from_bytes(head[position : position + length])
        stream.seek(offset + position)
        return int.from_bytes(stream.read(length))

    edition = number(7, 1) if head.startswith(b"GRIB") else 0
    length = number(8, 8) if edition == 2 else 0
    if edition == 1:
        # The sections are the product, the grid and the bitmap where flagged, and the values.
        position, length = 8, number(4, 3)
        for is_present in (True, number(15, 1) & 128, number(15, 1) & 64):
            position += number(position, 3) if is_present else 0
        values = number(position, 3)
        if length & 0x800000 and values < 120:  # ECMWF counts long messages in units of 120 bytes
            length = (length & 0x7FFFFF) * 120 - values + len(_END)
        elif position + values + len(_END) != length:
            length = 0
    if 16 < length <= size - offset:
        stream.seek(offset)
        data = stream.read(length)
        fields = _fields(data) if edition == 2 else []
        if data.endswith(_END) and (edition == 1 or (fields and all(map(_is_sound, fields)))):
            return data
    raise EOFError(f"the message at byte {offset} is incomplete")


def _fields(data: bytes) -> list[dict[int, memoryview]]:
    """Of edition 2: each field's sections by number. One that is not repeated serves the next field too."""
    view, position, end = memoryview(data), _HEAD_BYTES, len(data) - len(_END)
    sections: dict[int, memoryview] = {}
    fields, last, bitmap = [], 0, None
    while position < end and (length := int.from_bytes(view[position : position + 4])) >= 5:
        number, section = view[position + 4], view[position : position + length]
        if number not in _NEXT_SECTIONS[last]:
            return []
        if number == 6 and section[5] == _OWN_BITMAP:
            bitmap = section
        elif number == 6 and section[5] == _EARLIER_BITMAP:
            if bitmap is None:
                return []
            section = bitmap
        sections[number], last, position = section, number, position + length
        if number == 7:
            fields.append(dict(sorted(sections.items())))
    return fields if (position, last) == (end, 7) else []


def _is_sound(sections: dict[int, memoryview]) -> bool:
    if int.from_bytes(sections[4][7:9]) <= 15 and sections[4][17] not in _TIME_UNITS:
        return False
    count, template = struct.unpack(">IH", sections[5][5:11])
    if template != _PNG_TEMPLATE or not (bits := sections[5][19]):
        return True
    width, height, depth, colours = struct.unpack(">IIBB", sections[7][21:31])
    return width * height == count and depth * _PNG_CHANNELS.get(colours, 0) == -(-bits // 8) * 8


def one_field_each(data: bytes) -> list[bytes]:
    """A message for each field of this one. NCEP packs both parts of the wind into one, and JMA all steps."""
    if data[7] == 1 or len(fields := _fields(data)) == 1:
        return [data]
    bodies = (b"".join([*sections.values(), _END]) for sections in fields)
    return [data[:8] + (_HEAD_BYTES + len(body)).to_bytes(8) + body for body in bodies]
