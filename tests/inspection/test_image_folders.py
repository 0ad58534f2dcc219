import json

import pytest
from PIL import Image
from typer.testing import CliRunner

import tfload
from tests.inspection.support import kinds, look
from tests.sources.images.support import noise, numbered_classes, save
from tests.support import joined
from tfload.cli import app


def loaded_by(report):
    names = {"tfload": tfload}
    exec(report.call, names)
    return joined(names["data"])


def test_classes_sizes_and_damage(tmp_path):
    numbered_classes(tmp_path, [2, 3], (4, 6, 3))
    (exif := Image.Exif())[0x0112] = 6
    save(tmp_path / "class 1/turned.jpg", noise(0, (6, 4)), exif=exif)
    (tmp_path / "class 0/Thumbs.db").write_text("x")
    cut = save(tmp_path / "class 0/cut.jpg", noise(0, (99, 99, 3)))
    with open(cut, "r+b") as file:
        file.truncate(2000)
    report = look(tmp_path)
    assert (report.records, kinds(report)) == (7, ["damage"]) and cut in report.findings[0].message
    assert report.details == {
        "sizes": {"6 x 4": 6},
        "formats": {"PNG": 5, "JPEG": 1},
        "modes": {"RGB": 5, "L": 1},
        "unreadable": 1,
        "other_files": 1,
        "classes": {"class 0": 3, "class 1": 4},
    }
    with pytest.warns(UserWarning, match="skip"):
        images, labels = loaded_by(report)
    assert images.shape == (6, 4, 6, 3) and sorted(labels) == [0, 0, 1, 1, 1, 1]


def test_a_folder_without_classes_and_one_with_an_empty_class(tmp_path):
    save(tmp_path / "flat/a.png", noise(0, (5, 5)))
    assert loaded_by(look(tmp_path / "flat")).shape == (1, 5, 5, 1)
    (tmp_path / "empty").mkdir()
    report = look(tmp_path)
    assert (kinds(report), report.call) == (["classes"], None)
    with pytest.raises(tfload.DataError, match="holds no images"):
        look(tmp_path / "empty")


def test_the_command_and_its_sheet(tmp_path):
    for name, colour in [("a\x1b[2J", (200, 0, 0)), ("猫", (0, 0, 200))]:
        for number in range(50):
            save(tmp_path / f"images/{name}/{number}.png", Image.new("RGB", (3, 3), colour))
    command = ["inspect", str(tmp_path / "images"), "--sheet"]
    result = CliRunner().invoke(app, [*command, str(tmp_path / "sheet.png")])
    assert result.exit_code == 0 and "3 x 3 (100)" in result.output and "\x1b" not in result.output
    assert r"a\x1b[2J" in result.output
    colours = {colour: count for count, colour in Image.open(tmp_path / "sheet.png").getcolors(2**20)}
    assert colours[200, 0, 0] == colours[0, 0, 200] == 32 * 96 * 96
    result = CliRunner().invoke(app, [*command, str(tmp_path / "images/猫/0.png"), "--json"])
    assert result.exit_code == 2 and "one of the folder's images" in json.loads(result.stdout)["errors"][0]
