import pytest

from tests.migrate.support import becomes

OLD, NEW = "from keras.layers.core import Dense\n", "from keras.layers import Dense\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("m.save_weights(os.path.join(d, '%d.h5' % n))", "save_weights(m, os.path.join(d, '%d.h5' % n))"),
        ("self.generator.save(filepath=path)", "save_model(self.generator, filepath=path)"),
        ("m.load_weights(path, by_name=True)", "load_weights(m, path, by_name=True)"),
    ],
)
def test_a_name_that_keras_3_may_refuse(before, after):
    becomes(f"{OLD}{before}\n", f"{NEW}import tfload\ntfload.legacy.{after}\n")


@pytest.mark.parametrize(
    "code", ["model.save(a + '.h5')", "image.save(path)", "model.saver.save(session, path)", "m.load_weights('a.hdf5')"]
)
def test_what_works_as_it_is(code):
    becomes(f"{OLD}{code}\n", f"{NEW}{code}\n")
