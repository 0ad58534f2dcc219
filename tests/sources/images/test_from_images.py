"""tfload.from_images, on files as people have them."""

import gc
import os
import struct
import zlib
from pathlib import Path

import fsspec
import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

import tfload
from tests.sources.images.support import noise, numbered_classes, numbers, save
from tests.support import joined, linux_only, run_forked
from tfload.sources.images import reader

SIZE = (12, 16)


def loaded(paths, size=SIZE, **options):
    return joined(tfload.from_images(paths, size, labels=None, **options))


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that are read."""
    names, contents = [], reader.contents
    monkeypatch.setattr(reader, "contents", lambda path, *rest: names.append(Path(path).name) or contents(path, *rest))
    return names


def test_class_folders(tmp_path):
    names = ["b/2.PNG", "b/deeper/1.png", "A [x]/3.jpeg", "A [x]/no ending", "é/4.dat"]
    for number, name in enumerate(names):
        save(tmp_path / name, np.full((5, 7, 3), number, np.uint8), "PNG")
    for stray in ("b/Thumbs.db", "b/._2.PNG", "b/notes.txt", "labels.csv", ".git/x.png", "__MACOSX/b/x.png"):
        (tmp_path / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / stray).write_text("BM is no bitmap")
    data = tfload.from_images(tmp_path, (4, 6), batch_size=2)
    assert data.element_spec == (tf.TensorSpec([None, 4, 6, 3], tf.uint8), tf.TensorSpec([None], tf.int32))
    images, labels = joined(data)
    assert (numbers(images), list(labels), len(data)) == ([2, 3, 0, 1, 4], [0, 0, 1, 1, 2], 3)
    assert data.class_names == ["A [x]", "b", "é"]
    assert data.file_paths == [str(tmp_path / names[number]) for number in numbers(images)]
    by_glob = tfload.from_images(f"{tmp_path}/[bé]/*.*", 4)
    assert by_glob.class_names == ["b", "é"] and numbers(joined(by_glob)[0]) == [0, 4]


def test_formats_and_modes(tmp_path):
    rgb, grey = noise(0), noise(1, SIZE)
    palette = Image.fromarray(rgb).quantize(16)
    of_grey, of_palette = np.dstack([grey] * 3), np.asarray(palette.convert("RGB"))
    cases = [(rgb, kind, {"lossless": True}, rgb) for kind in ("PNG", "BMP", "WEBP", "TIFF", "PPM")]
    cases += [(palette, kind, {}, of_palette) for kind in ("PNG", "GIF", "BMP", "TIFF")]
    cases += [(grey.astype(np.uint16) * 257, kind, {}, of_grey) for kind in ("PNG", "TIFF", "PPM")]
    cases += [
        (grey, "PNG", {}, of_grey),
        (grey > 99, "PNG", {}, (of_grey > 99) * 255),
        (np.dstack([rgb, grey]), "PNG", {}, rgb),
        (np.dstack([grey, rgb[..., 0]]), "PNG", {}, of_grey),
        (palette, "PNG", {"transparency": bytes(range(16))}, of_palette),
        (palette, "GIF", {"save_all": True, "append_images": [Image.fromarray(grey)]}, of_palette),
        (Image.fromarray(rgb).convert("CMYK"), "TIFF", {}, rgb),
    ]
    paths = [save(tmp_path / f"{at}.JPG", image, kind, **more) for at, (image, kind, more, _) in enumerate(cases)]
    np.testing.assert_array_equal(loaded(paths), [expected for *_, expected in cases])
    orange = Image.new("RGB", SIZE[::-1], (250, 130, 10))
    paths = [save(tmp_path / f"{mode}.png", orange.convert(mode), "JPEG") for mode in ("RGB", "CMYK")]
    np.testing.assert_allclose(loaded(paths), [orange] * 2, atol=3)
    path = save(tmp_path / "alpha.png", np.dstack([of_grey, rgb[..., 0]]))
    np.testing.assert_array_equal(loaded(path, color="rgba")[0], np.dstack([of_grey, rgb[..., 0]]))
    np.testing.assert_array_equal(loaded(path, color="Gray")[0], grey[..., None])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_turns_the_picture(tmp_path, kind):
    paths, expected = [], []
    for orientation in range(1, 9):
        (exif := Image.Exif())[0x0112] = orientation
        paths.append(save(tmp_path / str(orientation), noise(0, (16, 16, 3)), kind, exif=exif))
        expected.append(np.asarray(ImageOps.exif_transpose(Image.open(paths[-1]))))
    assert len({picture.tobytes() for picture in expected}) == 8
    np.testing.assert_array_equal(loaded(paths, 16), expected)


def test_resizing_is_tensorflows_and_large_pictures_are_averaged(tmp_path, monkeypatch):
    image = noise(0, (20, 25, 3))
    np.testing.assert_allclose(loaded(save(tmp_path / "a.png", image))[0], tf.image.resize(image, SIZE), atol=0.501)
    large = Image.fromarray(noise(0, (3, 4, 3))).resize((1600, 1200), Image.Resampling.BICUBIC)
    paths, sizes = [save(tmp_path / name, large) for name in ("b.jpg", "b.png")], []
    monkeypatch.setattr(reader.decoding, "_orientation", lambda image: sizes.append(image.size))
    np.testing.assert_allclose(loaded(paths, (30, 40)), [large.resize((40, 30))] * 2, atol=8)
    assert sorted(sizes) == [(200, 150), (1600, 1200)]


@pytest.mark.parametrize(
    ("labels", "expected", "names"),
    [
        ([5, 0, 7], np.int32([5, 0, 7]), None),
        (np.array(["dog", "cat", "dog"], object), np.int32([1, 0, 1]), ["cat", "dog"]),
        ([0.5, 1, 2], np.float32([0.5, 1, 2]), None),
        (np.eye(3, dtype=bool), np.eye(3, dtype=np.int32), None),
        ([2**40, 0, 1], np.int64([2**40, 0, 1]), None),
    ],
)
def test_labels_stay_with_their_files(tmp_path, labels, expected, names):
    paths = [save(tmp_path / f"{9 - number}.png", np.full((2, 2), number, np.uint8)) for number in range(3)]
    data = tfload.from_images(paths, 2, labels=labels, shuffle=True, repeat=4)
    images, actual = joined(data)
    np.testing.assert_array_equal(actual, expected[numbers(images)], strict=True)
    assert data.class_names == names


def test_masks_pair_by_stem_and_keep_their_values(tmp_path):
    indices = np.kron(np.uint8([[0, 255], [7, 3]]), np.ones((6, 8), np.uint8))
    palette = Image.fromarray(indices).convert("P")
    palette.putpalette(noise(0, 768).tobytes())
    masks = [palette, Image.fromarray(indices), Image.fromarray(np.dstack([indices] * 3))]
    for number, mask in enumerate(masks):
        save(tmp_path / f"IMG.{number}.bmp", np.full((24, 32, 3), number, np.uint8))
        save(tmp_path / f"masks/img.{number}.png", mask.rotate(180) if number else mask)
    save(tmp_path / "masks/extra.png", indices)
    images, actual = joined(tfload.from_images(tmp_path, (4, 6), masks=tmp_path / "masks"))
    small = np.kron(np.uint8([[0, 255], [7, 3]]), np.ones((2, 3), np.uint8))[..., None]
    assert numbers(images) == [0, 1, 2]
    np.testing.assert_array_equal(actual, [small, small[::-1, ::-1], small[::-1, ::-1]], strict=True)


def test_wide_masks_in_subfolders(tmp_path):
    for number, town in enumerate("ab"):
        save(tmp_path / f"images/{town}/0.png", np.full((4, 4), number, np.uint8))
        save(tmp_path / f"masks/{town}/0.png", np.full((4, 4), 26_000 + number, np.uint16))
    augment = tfload.Augment(rotation=30)
    images, masks = joined(tfload.from_images(tmp_path / "images", 4, masks=tmp_path / "masks", augment=augment))
    assert masks.dtype == np.int32 and (numbers(images), numbers(masks)) == ([0, 1], [26_000, 26_001])


def test_masks_that_cannot_be_right(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    image = save(tmp_path / "a.jpg", noise(0), exif=exif)
    for pixels, message in [(noise(0), "has colours"), (noise(0, SIZE), "turns it on its side")]:
        with pytest.raises(tf.errors.OpError, match=rf"a\.png: the mask .*{message}"):
            list(tfload.from_images(image, 4, masks=save(tmp_path / "a.png", pixels)))


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        (["a/1.png", "b/notes.txt"], {}, "b: this class has no images"),
        (["a/1.png", "2.png"], {}, "2.png is in no class folder"),
        (["Train/a/1.png", "val/a/2.png"], {}, "Train, val look like parts of a dataset"),
        (["a/notes.txt"], {}, "holds no images"),
        (["x/1.png", "x/2.png", "y/1.png"], {"path": "x", "masks": "y"}, r"2\.png: it has no mask, and 1 of the 2"),
        (["x/1.png", "y/1.png", "y/1.bmp"], {"path": "x", "masks": "y"}, "have the same name"),
        (["x/1.png"], {"path": "x", "masks": "x"}, "name the same files"),
        (["1.png"], {"labels": [0]}, "path has to list the files"),
        (["1.png"], {"path": ["1.png"], "labels": [0, 1]}, "2 labels for 1 files"),
        (["1.png", "2.png"], {"path": ["1.png", "2.png"], "labels": ["a", np.nan]}, r"2\.png: its label is missing"),
        (["1.png", "2.png"], {"path": ["1.png", "2.png"], "labels": ["a", 1]}, "mixed or unknown"),
        (["1.png"], {"path": ["1.png", "2.png"], "labels": None}, r"2\.png: no such file"),
        (["a/1.png"], {"size": (4, 4, 3)}, r"Give \(height, width\)"),
        (["a/1.png"], {"color": "bgr"}, "grayscale"),
        (["a/1.png"], {"labels": "inferred"}, '"folders"'),
    ],
)
def test_what_is_refused_at_the_call(tmp_path, monkeypatch, files, arguments, message):
    monkeypatch.chdir(tmp_path)
    for name in files:
        save(tmp_path / name, noise(0), "PNG")
        if name.endswith(".txt"):
            Path(name).write_text("notes")
    with pytest.raises(tfload.Error, match=message):
        tfload.from_images(**{"path": ".", "size": 4, **arguments})


def huge_png(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">2I5B", side, side, 8, 0, 0, 0, 0)) + chunk(b"IDAT", b"")


def test_damage_is_named_or_skipped_and_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    labels = numbered_classes(tmp_path, [5, 5])
    whole = Path(save(tmp_path / "class 0/cut.jpg", noise(0, (99, 99, 3)))).read_bytes()
    faults = {
        "cut.jpg": (whole[:2000], "the image is damaged"),
        "empty.png": (b"", "the file is empty"),
        "page.jpg": (b"<html>", "it is no image"),
        "huge.png": (huge_png(20_000), "it has more than the 175,000,000 pixels"),
    }
    for name, (data, message) in faults.items():
        (path := tmp_path / "class 0" / name).write_bytes(data)
        with pytest.raises(tf.errors.OpError, match=f"^tfload.DataError: {path}: {message}.*on_error"):
            loaded(path)
    with pytest.warns(UserWarning):
        data = tfload.from_images(tmp_path, 4, on_error="skip", batch_size=3, start_step=1)
    for expected in (range(3, 10), range(10)):
        with pytest.warns(UserWarning) as caught:
            images, actual = joined(data)
        assert any("left out 4 images" in str(warning.message) for warning in caught)
        assert numbers(images) == list(expected) and list(actual) == list(labels[expected])


def test_a_picture_that_does_not_fit_the_budget(tmp_path):
    (tmp_path / "a.png").write_bytes(huge_png(3000))
    with pytest.raises(tf.errors.OpError, match=r'MemoryBudgetError: .*a\.png: .*memory_budget="217MB"'):
        loaded(tmp_path, memory_budget="100MB", on_error="skip")


def test_splits_are_by_class_and_file_paths_follow(tmp_path):
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [10, 20, 70]))
    paths = [save(tmp_path / f"{number}.png", np.full((1, 1), number, np.uint8)) for number in range(100)]
    seen = []
    for options, counts in [({"split": (0, 0.8)}, [8, 16, 56]), ({"split": (0.8, 1)}, [2, 4, 14])]:
        data = tfload.from_images(paths, 1, labels=labels, **options)
        images, actual = joined(data)
        assert list(np.bincount(actual)) == counts and data.file_paths == [paths[at] for at in numbers(images)]
        seen += numbers(images)
    assert sorted(seen) == list(range(100))
    shard = tfload.from_images(paths, 1, labels=None, shard=(1, 3), shuffle="files", batch_size=None)
    assert sorted(numbers(list(shard))) == list(range(1, 100, 3)) and shard.file_paths == paths[1::3]


def test_each_file_is_decoded_once_until_it_changes(tmp_path, decoded):
    numbered_classes(tmp_path, [20, 20])
    data = tfload.from_images(tmp_path, 4, shuffle=True, batch_size=7)
    for _ in range(2):
        assert sorted(numbers(joined(data)[0])) == list(range(40))
    assert len(decoded) == 40 and "40 decoded images" in tfload.explain(data)
    before = os.stat(path := tmp_path / "class 0/000.png")
    save(path, np.full((4, 4, 3), 99, np.uint8))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert sorted(numbers(joined(data)[0])) == [*range(1, 40), 99] and decoded[40:] == ["000.png"]
    joined(tfload.from_images(tmp_path, 4, cache=False, repeat=2))
    assert len(decoded) == 121


def test_a_kept_cache(tmp_path, decoded):
    numbered_classes(tmp_path / "images", [3, 3])
    for size, reads in [(4, 6), (4, 6), (2, 12)]:
        images, _ = joined(tfload.from_images(tmp_path / "images", size, cache=tmp_path / "cache"))
        gc.collect()
        assert (numbers(images), images.shape[1], len(decoded)) == (list(range(6)), size, reads)


def test_urls(tmp_path):
    numbered_classes(tmp_path / "images", [2, 3])
    store = fsspec.filesystem("memory")
    store.put(str(tmp_path / "images"), f"/{tmp_path.name}", recursive=True)
    images, labels = joined(tfload.from_images(f"memory://{tmp_path.name}", 4, repeat=2))
    assert numbers(images) == [0, 1, 2, 3, 4] * 2 and list(labels) == [0, 0, 1, 1, 1] * 2


@pytest.mark.slow
def test_keras_trains_on_augmented_images(tmp_path):
    numbered_classes(tmp_path, [64, 64])
    data = tfload.from_images(
        tmp_path,
        4,
        augment=tfload.Augment(rotation=10, flip="both"),
        transform=lambda images, labels: (tf.cast(images, tf.float32) / 8 - 8, labels),
        shuffle=True,
        seed=0,
    )
    model = keras.Sequential([keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy", metrics=["accuracy"])
    assert model.fit(data.prefetch(1), epochs=8, shuffle=False, verbose=0).history["accuracy"][-1] > 0.9


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("loader", ["from_images", "flow"])
def test_the_budget_holds_for_images_of_ten_times_its_size(tmp_path, loader):
    first = save(tmp_path / "a/0.bmp", noise(0, (128, 128, 3)))
    for number in range(1, 5000):
        os.link(first, tmp_path / f"a/{number}.bmp")
    output = run_forked("tests.sources.images.memory", loader, tmp_path, 24 * 10**6).stdout
    assert int(output.split()[-1]) < 24 * 10**6


@pytest.mark.parametrize(("kind", "orientation"), [("JPEG", 1), ("JPEG", 7), ("PNG", 3)])
def test_a_large_picture_is_not_moved(tmp_path, kind, orientation):
    rows, columns = np.mgrid[:257, :321]
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.uint8(255 * (np.hypot(rows - 200, columns - 250) < 30))).save(tmp_path / "a", kind, exif=exif)

    def centre(picture):
        places = (np.indices(picture.shape) + 0.5) / np.reshape(picture.shape, (2, 1, 1))
        return (places * picture).sum((1, 2)) / picture.sum()

    small = loaded(tmp_path / "a", (32, 24), color="grayscale")[0, ..., 0]
    whole = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a")))
    np.testing.assert_allclose(centre(small), centre(whole), atol=0.1 / 32)


def test_32_bits_are_refused_whatever_their_values(tmp_path):
    save(tmp_path / "a.tif", np.full(SIZE, 200, np.int32), "TIFF")
    with pytest.raises(tf.errors.OpError, match="no fixed range"):
        loaded(tmp_path)


def test_class_names_keep_the_labels_of_a_folder_that_lacks_a_class(tmp_path):
    for name in ("ant", "cat"):
        save(tmp_path / name / "1.png", noise(0), "PNG")
    (tmp_path / "bee").mkdir()
    assert list(joined(tfload.from_images(tmp_path, 4, class_names=["cat", "bee", "ant"]))[1]) == [2, 0]
    with pytest.raises(tfload.DataError, match="its class 'cat' is not in class_names"):
        tfload.from_images(tmp_path, 4, class_names=["ant"])


@pytest.mark.parametrize(
    "folders", ["a/cat a/dog b/cat b/dog", "pets/cat pets/dog", "seg_train/seg_train/cat seg_test/seg_test/cat"]
)
def test_parts_of_a_dataset_are_no_classes_unless_they_are_named(tmp_path, folders):
    for folder in folders.split():
        save(tmp_path / folder / "1.png", noise(0), "PNG")
    with pytest.raises(tfload.DataError, match="look like parts of a dataset"):
        tfload.from_images(tmp_path, 4)
    assert len(tfload.from_images(tmp_path, 4, class_names=os.listdir(tmp_path)).file_paths) == len(folders.split())


def test_masks_with_a_suffix_and_one_on_its_side(tmp_path):
    for number in (1, 2, 10):
        save(tmp_path / f"x/car_{number}_left8bit.png", np.full(SIZE, number, np.uint8), "PNG")
        save(tmp_path / f"y/car_{number}_gt_ids.png", np.full(SIZE, number, np.uint8), "PNG")
    images, masks = joined(tfload.from_images(tmp_path / "x", 4, masks=tmp_path / "y"))
    assert numbers(images) == numbers(masks) == [10, 1, 2]
    save(tmp_path / "y/car_1_gt_ids.png", np.zeros(SIZE[::-1], np.uint8), "PNG")
    with pytest.raises(tf.errors.OpError, match=r"the mask is 12 x 16, and .* is 16 x 12"):
        joined(tfload.from_images(tmp_path / "x", 4, masks=tmp_path / "y"))


def test_what_would_leak_or_fail_late(tmp_path):
    save(path := tmp_path / "cat/1.png", noise(0), "PNG")
    with pytest.raises(tfload.OptionError, match="listed 2 times"):
        tfload.from_images([path, path], 4, split=(0, 0.5))
    with pytest.raises(tfload.OptionError, match="transform="):
        tfload.from_images(tmp_path, 4, augment=keras.layers.RandomFlip())
