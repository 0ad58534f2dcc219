import numpy as np
import pytest
from PIL import Image

from tests.inspection.support import example, framed, npy_bytes, png_bytes
from tests.support import write
from tfload.inspection import contact_sheet, dispatch
from tfload.inspection.pictures import SIDE
from tfload.inspection.request import InspectOptions

_DOWN, _ACROSS = np.mgrid[:16, :16]
COLOUR = np.dstack([_DOWN * 17, _ACROSS * 17, 255 - _DOWN * 9]).astype("u1")
GREY = COLOUR[..., 0]
PLANES = COLOUR.transpose(2, 0, 1)


def rows(image):
    return npy_bytes(np.stack([image] * 3))


CASES = {
    "grey": (lambda: rows(GREY), GREY),
    "flat grey": (lambda: rows(GREY.ravel()), GREY),
    "floats": (lambda: rows(GREY[..., None] / 127.5 - 1), GREY),
    "colour": (lambda: rows(COLOUR), COLOUR),
    "planes": (lambda: rows(PLANES), COLOUR),
    "flat colour": (lambda: rows(COLOUR.ravel()), COLOUR),
    "flat planes": (lambda: rows(PLANES.ravel()), COLOUR),
    "PNG": (lambda: framed([example(image=[png_bytes(COLOUR)], label=[1])]), COLOUR),
    "after a cut PNG": (lambda: framed([png_bytes(COLOUR)[:50], png_bytes(COLOUR)]), COLOUR),
    "raw bytes": (lambda: framed([example(image=[GREY.tobytes()])]), GREY),
    "a list": (lambda: framed([example(image=GREY.ravel().tolist())]), GREY),
}


@pytest.mark.parametrize("name", CASES)
def test_the_first_tile_is_the_image(tmp_path, name):
    make, image = CASES[name]
    path = write(tmp_path / "data", make())
    contact_sheet.write(
        dispatch.inspect(InspectOptions(path, wants_pictures=True)).gallery, path, str(tmp_path / "sheet.png")
    )
    with Image.open(tmp_path / "sheet.png") as drawn:
        tile = np.asarray(drawn)[contact_sheet.GAP + contact_sheet.LINE :, contact_sheet.GAP :][
            : SIDE : SIDE // 16, : SIDE : SIDE // 16
        ]
    assert (tile == np.atleast_3d(image)).all()


def test_pictures_come_from_all_over_the_file_with_their_labels(tmp_path, monkeypatch):
    monkeypatch.setattr("tfload.inspection.fixed_length.records.BLOCK_BYTES", 1000)
    path = write(tmp_path / "data", np.arange(200, dtype="u1").repeat(65))
    pictures = dispatch.inspect(InspectOptions(path, "label:uint8,x:uint8[8,8]", wants_pictures=True)).gallery.fields[
        "x"
    ]
    assert (len(pictures), pictures[0].record, pictures[-1].record) == (64, 0, 199)
    assert all(picture.record == picture.label == picture.pixels.max() for picture in pictures)
