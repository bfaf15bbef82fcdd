"""Files for the tests of readers and datasets, written without either engine."""

import struct

_TABLE = list(range(256))
for _ in range(8):
    _TABLE = [(entry >> 1) ^ (0x82F63B78 * (entry & 1)) for entry in _TABLE]


def _checked(field):
    crc = 0xFFFFFFFF
    for byte in field:
        crc = _TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return field + struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def tfrecords(payloads):
    return b"".join(_checked(struct.pack("<Q", len(payload))) + _checked(payload) for payload in payloads)


def written(path, contents):
    path.write_bytes(contents)
    return str(path)


def plain(value):
    """A fetched value as nested lists, which compare with ==."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def until_the_end(tf, session, fetch, feed_dict=None):
    values = []
    try:
        while True:
            values.append(plain(session.run(fetch, feed_dict)))
    except tf.errors.OutOfRangeError:
        return values
