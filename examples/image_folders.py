"""Take an ImageDataGenerator program through `tfload migrate`, and run it before and after.

Usage: python examples/image_folders.py [IMAGES [EPOCHS [FOLDER]]]

It writes Fashion-MNIST out as class folders of PNG files, 60,000 for training unless IMAGES says fewer. FOLDER holds
the data's IDX files, by default where Debian's dataset-fashion-mnist puts them. The data is by Zalando Research (Xiao,
Rasul and Vollgraf, 2017).
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

PROGRAM = Path(__file__).parent / "legacy/fashion_folders/train.py"
CLASSES = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]
DEFAULTS = ["60000", "4", "/usr/share/datasets/fashion-mnist"]


def write_folders(source: Path, part: str, target: Path, count: int) -> None:
    images = np.frombuffer(gzip.decompress((source / f"{part}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    labels = np.frombuffer(gzip.decompress((source / f"{part}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    for name in CLASSES:
        (target / name).mkdir(parents=True)
    for number, (image, label) in enumerate(zip(images.reshape(-1, 28, 28)[:count], labels[:count], strict=True)):
        Image.fromarray(image).save(target / CLASSES[label] / f"{number}.png")


def python(*arguments: object) -> str:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def main() -> None:
    count, epochs, source = [*sys.argv[1:], *DEFAULTS[len(sys.argv) - 1 :]]
    if not Path(source).is_dir():
        sys.exit(f"{source} is missing. Install Debian's dataset-fashion-mnist, or name a folder with its four files.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_folders(Path(source), "train", folder / "train", int(count))
        write_folders(Path(source), "t10k", folder / "test", int(count) // 6)
        print(python("-m", "tfload", "migrate", "--diff", PROGRAM))
        python("-m", "tfload", "migrate", PROGRAM, "--output", folder / "migrated.py")
        for title, program in (("Before", PROGRAM), ("After", folder / "migrated.py")):
            print(f"{title}: {python(program, folder, epochs).splitlines()[-1]}", flush=True)


if __name__ == "__main__":
    main()
