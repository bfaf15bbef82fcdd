"""Text as code points."""

import numpy as np

from op_table.case import Case, raw
from op_table.text_cases import texts

TEXTS = texts("", "a\tb", "héllo ΣΑΣ ß", "日本🙂", b"a\xffb\xe6\x97", b"\xed\xa0\x80\xc0\xaf!", "\ufeff\ufffd")
POINTS = np.int32([97, 0xE9, 0x65E5, 0x1F642, -1, 0xD800, 0x110000, 0])
SPLITS = np.int64([0, 0, 4, 8])


def decode(op="UnicodeDecodeWithOffsets", encoding="UTF-8", **options):
    return raw(op, "input", input_encoding=encoding, **options)


def encode(encoding="UTF-8", **options):
    return raw("UnicodeEncode", "input_values", "input_splits", output_encoding=encoding, **options)


CASES = [
    Case("decode", decode("UnicodeDecode", Tsplits=np.int32), TEXTS),
    Case("decode with offsets", decode(replacement_char=63, replace_control_characters=True), TEXTS),
    Case("decode, ignoring errors", decode(errors="ignore"), TEXTS),
    Case("decode strictly", decode(errors="strict"), TEXTS, fails=True),
    Case("decode UTF-16", decode(encoding="UTF-16-BE"), texts("日🙂".encode("utf-16-be"), b"\0a\0")),
    Case("decode no such encoding", decode(encoding="runes"), TEXTS, fails=True),
    *(Case(f"encode {name}", encode(name), POINTS, SPLITS) for name in ("UTF-8", "UTF-16-BE", "UTF-32-BE")),
    Case("encode, ignoring errors", encode(errors="ignore"), POINTS, SPLITS),
    Case("encode strictly", encode(errors="strict"), POINTS, SPLITS, fails=True),
    Case("encode with bad splits", encode(), POINTS[:5], SPLITS, fails=True),
    Case("transcode", decode("UnicodeTranscode", output_encoding="UTF-16-BE"), TEXTS),
    Case("transcode Latin-1", decode("UnicodeTranscode", "ISO-8859-1", output_encoding="UTF-8"), texts(b"caf\xe9")),
    Case("scripts", raw("UnicodeScript", "input"), POINTS.reshape(2, 4)),
    Case("lower", raw("StringLower", "input", encoding="utf-8"), TEXTS[:4]),
    Case("upper", raw("StringUpper", "input", encoding="utf-8"), TEXTS[:4]),
]
