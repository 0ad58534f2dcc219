"""A plain Keras 2 program: nothing in it needs tf-keras."""
import glob
import os
import sys

import keras
import numpy as np
from keras import backend as K
from keras.callbacks import EarlyStopping, ModelCheckpoint
from keras.datasets import imdb
from keras.layers import GRU, LSTM, Conv2D, Conv2DTranspose, Conv3D, Embedding, Input, LeakyReLU, AveragePooling2D
from keras.layers.core import Activation, Dense
from keras.models import Model, Sequential
from keras.optimizers import SGD, Adadelta, Adagrad, Adam, Adamax, Nadam, RMSprop
from keras.utils import np_utils
from recording import fix_weights, fixed, record, set_tracing

x, labels = fixed((22, 4), 1), np.arange(22) % 3
y = np_utils.to_categorical(labels, 3)


def small(outputs=3, activation="softmax"):
    return fix_weights(Sequential([Dense(5, input_dim=4), LeakyReLU(alpha=0.2), Dense(outputs, activation=activation)]))


def trained(name, model):
    history = model.fit(x, y, batch_size=8, epochs=3, shuffle=False, verbose=0).history
    record(name, [history, model.get_weights()[-1]])


def with_name(name):
    model = small()
    model.compile(name, "categorical_crossentropy", metrics=["accuracy"])
    trained(name, model)


def with_object(name, optimizer):
    model = small()
    model.compile(optimizer, "mse", metrics=["mae"])
    trained(name, model)


with_name("nadam")
set_tracing(False)
for name in ("sgd", "adam", "adadelta", "adagrad", "adamax", "rmsprop"):
    with_name(name)
with_object("Adadelta", Adadelta())
with_object("Adagrad", Adagrad())
with_object("Adamax", Adamax())
with_object("Nadam", Nadam())
with_object("RMSprop", RMSprop(0.01, 0.8, epsilon=1e-8))
with_object("Adam", Adam(0.01, 0.5, 0.9, None, 0.0, True))
with_object("SGD", SGD(0.5, 0.9, 0.0, True))
with_object("clipnorm", SGD(lr=1.0, clipnorm=0.01))
set_tracing(True)


def precision(y_true, y_pred):
    hits = K.sum(K.round(K.clip(y_true * y_pred, 0, 1)))
    return hits / (K.sum(K.round(K.clip(y_pred, 0, 1))) + K.epsilon())


def RMSE(y_true, y_pred):
    return K.sqrt(K.mean(K.square(y_pred - y_true)))


def first_column(y_true, y_pred):
    return K.square(y_pred[:, 0] - y_true[:, 0])


model = small(1, "sigmoid")
model.compile("sgd", "binary_crossentropy", metrics=[precision, RMSE, "accuracy"])
record("one output", model.fit(x, labels % 2, batch_size=8, shuffle=False, verbose=0).history)
record("classes of one output", model.predict_classes(x))
model = small(3, "sigmoid")
model.compile("sgd", "binary_crossentropy", metrics=["accuracy"])
record("several labels", model.evaluate(x, (fixed((22, 3), 2) > 0) * 1.0, verbose=0))
model.compile("sgd", first_column)
record("a loss of labels", model.evaluate(x, labels, verbose=0))
model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
record("classes", [model.predict_classes(x), model.predict_proba(x[:2])])

set_tracing(False)
for loss in ("categorical_crossentropy", "binary_crossentropy", "hinge", keras.losses.squared_hinge, "cosine_proximity"):
    for activation in ("sigmoid", "softmax"):
        model = small(3, activation)
        model.compile("sgd", loss, metrics=["cosine"])
        history = model.fit(x, y, epochs=2, shuffle=False, verbose=0).history
        # Large enough to saturate the activation, unless that would divide by zero.
        scale = 1 if (loss, activation) == ("categorical_crossentropy", "sigmoid") else 1e4
        record("%s after %s" % (getattr(loss, "__name__", loss), activation), [history, model.evaluate(x * scale, y, verbose=0)])

for name, layer, shape in [
    ("LSTM", LSTM(3), (5, 2)),
    ("GRU", GRU(3), (5, 2)),
    ("gate", Activation("hard_sigmoid"), (2,)),
    ("kernel", Conv2D(2, 3, 2, kernel_initializer="he_normal"), (4, 4, 1)),
    ("transposed", Conv2DTranspose(1, 2, 2), (2, 2, 1)),
    ("three sides", Conv3D(1, 2, 2, 2, border_mode="same", subsample=(2, 1, 1)), (2, 2, 2, 1)),
    ("pool", AveragePooling2D(), (2, 4, 1)),
]:
    given = Input(shape)
    record(name, fix_weights(Model(input=given, output=layer(given))).predict(4 * fixed((2,) + shape)))

model = fix_weights(Sequential([Dense(3, input_shape=(4,), kernel_regularizer=keras.regularizers.l1_l2())]))
model.compile("sgd", "mse")
record("penalty", model.evaluate(x, y, verbose=0))


def batches():
    while True:
        yield [x[:8], y[:8]]


for name, weights in [("plain", {0: 3, 1: 1, 2: 1}), ("listed", [{0: 3, 1: 1, 2: 1}]), ("ignored", np.array([3, 1, 1]))]:
    model = small()
    model.compile("sgd", "categorical_crossentropy")
    record(name, model.fit_generator(batches(), samples_per_epoch=3, epochs=2, verbose=0, class_weight=weights).history)

set_tracing(True)
model = small()
model.compile("sgd", "categorical_crossentropy", metrics=["accuracy", RMSE])
prefix = "best" + "-{epoch:02d}-{val_acc:.1f}"
callbacks = [ModelCheckpoint(prefix + ".hdf5", period=2), ModelCheckpoint("weights", "val_acc", 0, True, True)]
callbacks.append(EarlyStopping(monitor="val_RMSE", min_delta=1, patience=3))
history = model.fit(x, y, 8, 9, 0, callbacks, validation_data=(x, y), shuffle=False).history
model.save_weights("last.h5")
model.save("whole.model")
record("stopped", [history, sorted(glob.glob("best*")), [os.path.isfile(one) for one in ("weights", "last.h5")]])
for path in sorted(glob.glob("best*")) + ["weights", "last.h5", "whole.model"]:
    model = small()
    model.load_weights(path)
    record("loaded from " + path, model.get_weights()[-1])

texts = np.array([[1, 5, 2], [9, 3, 6], [4, 4, 0]])
np.savez("imdb.npz", x_train=texts, y_train=[0, 1, 2], x_test=texts[:2], y_test=[0, 1])
sys.modules[imdb.load_data.__module__].get_file = lambda *_, **__: "imdb.npz"
parts = imdb.load_data(num_words=5, start_char=None, oov_char=None, index_from=None)
record("reviews", [sorted(zip(labels.tolist(), map(list, texts))) for texts, labels in parts])
