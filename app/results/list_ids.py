"""A list id spells out the list's cell, so any replica can count a click without a lookup.

Sites pass ids through browsers, so they are signed.
"""

import hmac
import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import blake2s
from random import getrandbits

from app.results.groups import Cell

# A random number that tells a cell's lists apart, and the cell's numbers. Its placement follows.
_HEAD = struct.Struct("<QHIBB")
_SIGNATURE_BYTES = 8


def make_list_id(cell: Cell, secret: bytes) -> str:
    day, comparison, group, bucket, placement = cell
    head = _HEAD.pack(getrandbits(64), day, comparison, group, bucket)
    return _signed(head + placement.encode(), secret)


def read_list_id(list_id: object, secret: bytes) -> Cell | None:
    """None for anything but an id that was made with this secret."""
    if not isinstance(list_id, str):
        return None
    try:
        content = urlsafe_b64decode(f"{list_id}==")[:-_SIGNATURE_BYTES]
    except ValueError:
        return None
    if not hmac.compare_digest(_signed(content, secret), list_id):
        return None
    _, day, comparison, group, bucket = _HEAD.unpack_from(content)
    return Cell(day, comparison, group, bucket, content[_HEAD.size :].decode())


def _signed(content: bytes, secret: bytes) -> str:
    signature = blake2s(content, key=secret, digest_size=_SIGNATURE_BYTES).digest()
    return urlsafe_b64encode(content + signature).rstrip(b"=").decode()
