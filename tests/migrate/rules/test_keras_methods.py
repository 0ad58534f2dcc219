import pytest

from tests.migrate.support import becomes, unchanged

OLD, NEW = "from keras.layers.core import Dense\n", "from keras.layers import Dense\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("m.fit(x, nb_epoch=2)", "m.fit(x, epochs=2)"),
        (
            "self.model.optimizer.lr.assign(1); optimizer.lr",
            "self.model.optimizer.learning_rate.assign(1); optimizer.lr",
        ),
        ("model.save(a + '.h5'); image.save('a.png'); m.save_weights(a)",) * 2,
    ],
)
def test_what_is_mended(before, after):
    becomes(f"{OLD}{before}\n", f"{NEW}{after}\n")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("m.predict_classes(x)", "argmax"),
        ("m.compile(sample_weight_mode='temporal')", "Leave it out"),
        ("m.save_weights(os.path.join(d, '%d.h5' % n))", ".weights.h5"),
        ("model.save('folder')", ".keras"),
    ],
)
def test_what_is_reported(code, words):
    becomes(f"{OLD}{code}\n", f"{NEW}{code}\n", (2, "keras-methods", words))


def test_the_projects_own_fit():
    own = {"trainer.py": "class Trainer:\n    def fit(self, data, nb_epoch): ...\n"}
    unchanged(f"{NEW}from trainer import Trainer\nt = Trainer()\nt.fit(x, nb_epoch=3)\n", beside=own)
