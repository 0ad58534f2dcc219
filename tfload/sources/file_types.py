"""What a file is, by its first bytes: the one table from which every loader and `inspect` name a file of another kind.

A signature here is long enough that raw numbers will hardly start with it by chance.
"""

import codecs
import dataclasses
import re

from tfload.sources.tfrecord import framing


@dataclasses.dataclass(frozen=True)
class Kind:
    name: str
    remedy: str
    # False for what has no raw records at any offset, whatever header_bytes says.
    may_hold_records: bool = True


_WHOLE_FILES = "Read such files with tfload.from_files."
_IMAGES = "Read such files with tfload.from_images, or tfload.from_files."
_EXPORT = "Read it with its own library, and save the arrays with tfload.write_fixed_records."
_UNPACK = "Unpack it first."
_ARRAY = "Read it with tfload.from_fixed_records, with no layout."
_FETCH = "Fetch the file itself: this may be a login, error or download page in its place."

TFRECORD = Kind("a TFRecord file", "Read it with tfload.from_tfrecords.")
NPY = Kind("a NumPy .npy file", _ARRAY)
# The one short signature: raw records can start like it, so only its size proves a file to be IDX.
IDX = Kind("an IDX file", _ARRAY)
PARQUET = Kind("a Parquet file", "Read it with tfload.from_table.")
HDF5 = Kind("an HDF5 file", "Open it with h5py, and give its datasets to tfload.from_arrays.")
ZIP = Kind(
    "a zip (or .npz) archive", "Unpack it first. Save Excel's as CSV, and give np.load(...) to tfload.from_arrays."
)
HTML = Kind("an HTML page", _FETCH, False)

_SIGNATURES = {
    rb"\x93NUMPY": NPY,
    rb"(?i:(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--.{0,1000}?-->\s*)?<(!doctype\s+html|html[\s>]))": HTML,
    rb"<\?xml[^>]*>\s*<(Error|ListBucketResult)[ >]": Kind("an object store's XML reply", _FETCH, False),
    rb"version https://git-lfs\.": Kind("a Git LFS pointer", "Run `git lfs pull` to fetch the file itself.", False),
    rb"PK\x03\x04|PK\x05\x06\0{18}": ZIP,
    rb".{257}ustar(\0|  \0)": Kind("a tar archive", _UNPACK),
    rb"7z\xbc\xaf\x27\x1c": Kind("a 7z archive", _UNPACK, False),
    rb"Rar!\x1a\x07": Kind("a RAR archive", _UNPACK, False),
    rb"\x04\x22\x4d\x18[\x40-\x7f]": Kind("an LZ4 stream", _UNPACK, False),
    rb"\x5d\0\0..\xff{8}\0": Kind("an .lzma stream", _UNPACK, False),
    rb"\xff\x06\0\0sNaPpY": Kind("a Snappy stream", _UNPACK, False),
    rb"\x89HDF\r\n|.{512}\x89HDF\r\n": HDF5,
    rb"PAR1\x15": PARQUET,
    rb"ARROW1\0\0": Kind("an Arrow (Feather) file", _EXPORT),
    rb"Obj\x01..avro\.": Kind("an Avro file", _EXPORT),
    rb"MATLAB 5\.0 MAT-file": Kind("a MATLAB file", _EXPORT),
    rb"SQLite format 3\0": Kind("an SQLite database", _EXPORT),
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": Kind("an old Excel or Word file", "Save it as CSV or text."),
    rb"\x80[\4\5]\x95.{3}\0{5}|\x80[\2\3](\(*c[\w.]+\n\w+\n|[}\]]q[\0\1][(UXc\]}K])|\([dl]p[01]\n|cnumpy[\w.]*\n": Kind(
        "a Python pickle", _EXPORT
    ),
    rb"%PDF-\d\.\d": Kind("a PDF document", _WHOLE_FILES),
    rb"\x89PNG\r\n": Kind("a PNG image", _IMAGES),
    rb"\xff\xd8\xff(\xdb\0[\x43\x84]|[\xe0-\xef]..(JFIF|Exif|Adobe|ICC_|http|Photo))": Kind("a JPEG image", _IMAGES),
    rb"GIF8[79]a.[\0-\x08]": Kind("a GIF image", _IMAGES),
    rb"RIFF.{4}WEBP": Kind("a WebP image", _IMAGES),
    rb"RIFF.{4}WAVE": Kind("a WAV sound", _WHOLE_FILES),
    rb"fLaC[\0\x80]\0\0\x22": Kind("a FLAC sound", _WHOLE_FILES),
    rb"\0\0[\x08\x09\x0b-\x0e][\1-\4]": IDX,
}
# One search for all, as it runs for each of very many files.
_ANY = re.compile(b"|".join(b"(?P<_%d>%b)" % entry for entry in enumerate(_SIGNATURES)), re.DOTALL)
_KINDS = {f"_{number}": kind for number, kind in enumerate(_SIGNATURES.values())}
_CONTROL_BYTES = bytes([*range(0x09), *range(0x0E, 0x20), 0x7F])


def identify(head: bytes) -> Kind | None:
    if framing.starts_with_record(head):
        return TFRECORD
    match = _ANY.match(head)
    return _KINDS[match.lastgroup] if match and match.lastgroup else None


def is_named_as_page(name: str) -> bool:
    return name.lower().endswith((".html", ".htm", ".xhtml"))


def is_binary(head: bytes) -> bool:
    """Whether it cannot be text in any 8-bit encoding. Text may use a few control characters, as separators."""
    controls = [count for byte in _CONTROL_BYTES if (count := head.count(byte))]
    has_noise = len(controls) > len(_CONTROL_BYTES) // 2 and sum(controls) > len(head) // 50
    return has_noise or head.count(0) > max(1, len(head) // 100)


def is_plain_text(head: bytes) -> bool:
    """Whether it is UTF-8 with no control characters. It may end in the middle of a character."""
    if any(byte in head for byte in _CONTROL_BYTES):
        return False
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return False
    return bool(head)
