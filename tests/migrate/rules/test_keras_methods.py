import pytest

from tests.migrate.support import becomes, run, unchanged

OLD, NEW = "from keras.layers.core import Dense\n", "from keras.layers import Dense\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("m.fit(x, nb_epoch=2)", "m.fit(x, epochs=2)"),
        (
            "self.model.optimizer.lr.assign(1); optimizer.lr",
            "self.model.optimizer.learning_rate.assign(1); optimizer.lr",
        ),
        ("m.predict_classes(x, 2)", "import tfload\ntfload.legacy.predict_classes(m, x, 2)"),
        ("int(m.predict_classes(x))", "import tfload\nint(tfload.legacy.scalar(tfload.legacy.predict_classes(m, x)))"),
        (
            "m.predict_classes(x)  # tfload: ignore[python2, old-libraries]",
            "import tfload\ntfload.legacy.predict_classes(m, x)  # tfload: ignore[python2, old-libraries]",
        ),
        ("m.predict_classes(x)  # tfload: ignore[keras-methods]",) * 2,
        ("(a\n  .b).predict_proba(\n  x)", "import tfload\ntfload.legacy.predict_proba((a\n  .b),\n  x)"),
        ("m.fit(x, epochs=1, class_weight={0: 2})",) * 2,
        (
            "m.fit(x, epochs=1, class_weight=w)",
            "import tfload\nm.fit(x, epochs=1, class_weight=tfload.legacy.class_weight(w))",
        ),
        ("from sklearn.svm import SVC\nm = SVC()\nm.predict_proba(x)",) * 2,
    ],
)
def test_what_is_mended(before, after):
    becomes(f"{OLD}{before}\n", f"{NEW}{after}\n")


def test_a_layer_that_goes_by_its_number():
    code = "m.get_layer('dense_1'), m.get_layer('dense_2'), Dense(1, name='dense_2')\n"
    becomes(OLD + code, NEW + code, (2, "keras-methods", "numbered"))


def test_the_projects_own_fit():
    own = {"trainer.py": "class Trainer:\n    def fit(self, data, nb_epoch): ...\n"}
    unchanged(f"{NEW}from trainer import Trainer\nt = Trainer()\nt.fit(x, nb_epoch=3)\n", beside=own)


def test_the_attributes_of_iterators_and_tokenizers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cat/1.png", "cat/2.png", "dog/1.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    text = """
        import numpy as np
        from keras.preprocessing.image import ImageDataGenerator
        from keras.preprocessing.text import Tokenizer
        def sizes(batches):
            return batches.nb_sample, batches.nb_class
        images = ImageDataGenerator().flow_from_directory(".")
        arrays = ImageDataGenerator().flow(np.ones((5, 2, 2, 3)))
        result = sizes(images), images.num_class, images.N, len(arrays.X), Tokenizer(7).nb_words
        """
    assert run(text, keras="1")["result"] == ((3, 2), 2, 3, 5, 7)


@pytest.mark.parametrize(
    "code",
    [
        "data.nb_sample",
        "images = maker.flow(x)\ndata.N, data.X",
        "images = maker.flow(x)\ndata.nb_sample = 1\nprint(data.nb_sample)",
        "images = maker.flow(x)\nparser.add_argument('--nb_class')\nargs.nb_class",
        "images = maker.flow(x)\nparser.add_argument('--nb-class')\nargs.nb_class",
        "class Maker:\n    def flow(self): ...\nMaker().flow().N",
    ],
)
def test_the_projects_own_attributes(code):
    becomes(f"{OLD}{code}\n", f"{NEW}{code}\n")
