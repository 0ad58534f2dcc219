"""What Keras 2 programs did that takes a graph, or that Keras 3 lacks."""
import glob
import json

import keras
import keras.backend as K
import numpy as np
import scipy.sparse
import tensorflow as tf
from keras.engine.topology import Layer
from keras.layers import *
from keras.layers.recurrent import Recurrent
from keras.models import Model, Sequential, load_model
from keras.optimizers import SGD, Optimizer
from keras.utils import conv_utils
from recording import fix_weights, fixed, record

K.set_session(tf.Session(config=tf.ConfigProto(allow_soft_placement=True)))
x, y = fixed((22, 4), 1), keras.utils.to_categorical(np.arange(22) % 3)


def small():
    return fix_weights(Sequential([Dense(5, input_dim=4), Dense(3, activation="softmax", name="kind")]))


def losses(model, inputs=x, targets=y, **options):
    return model.fit(inputs, targets, batch_size=8, epochs=2, shuffle=False, verbose=0, **options).history


OPTIMIZERS = {"adadelta": keras.optimizers.Adadelta, "adagrad": keras.optimizers.adagrad}
for name, optimizer in [
    ("decay", SGD(0.5, 0.9, 0.3, clipnorm=0.01)),
    ("by name", "adadelta"),
    ("from a table", OPTIMIZERS["adagrad"]()),
    ("unpacked", keras.optimizers.Nadam(**{"beta_1": 0.8})),
    ("rmsprop", "rmsprop"),
]:
    model = small()
    model.compile(optimizer, "categorical_crossentropy", metrics=["accuracy", "mae"])
    record(name, [losses(model), K.eval(model.optimizer.lr)])


class Halving(Optimizer):
    def get_updates(self, loss, params):
        return [K.update(p, p - 0.5 * g) for p, g in zip(params, self.get_gradients(loss, params))]


model = small()
model.compile(Halving(), "mse")
record("own optimizer", losses(model))


class Scale(Layer):
    def build(self, input_shape):
        record("shape in build", [type(input_shape).__name__, list(input_shape)])
        self.gamma = K.variable(np.ones(input_shape[-1]))
        self.trainable_weights = [self.gamma]
        self.beta = self.add_weight((input_shape[-1],), initializer="zero", name="beta")

    def call(self, inputs, mask=None):
        if self.beta:
            inputs = 2 * inputs
        return K.reshape(inputs * self.gamma + self.beta, (K.shape(inputs)[0], -1))

    def compute_output_shape(self, input_shape):
        return input_shape[:1] + (input_shape[1],)


K.clear_session()
given, extra = Input((4,)), Input((1,))
hidden = Lambda(lambda t: K.reshape(t, (K.shape(t)[0], -1)), output_shape=(4,))(Scale()(given))
out = Dense(3, activity_regularizer=regularizers.l1(0.1))(hidden)
model = fix_weights(Model([given, extra], Lambda(lambda both: both[0])([out, extra])))
model.compile("sgd", lambda t, p: K.mean(K.square(t - p) * extra, -1) * tf.Variable(2.0))
record("own layer", [losses(model, [x, x[:, :1] + 1]), out._keras_shape, model.get_output_shape_at(0)])
record("gradient", K.function([given], K.gradients(K.sum(out), [given]))([x[:1]]))
record("helpers", [K.image_dim_ordering(), conv_utils.conv_output_length(9, 3, "valid", 2)])
for shapes, axes in [([(2, 3), (2, 3)], 1), ([(2, 3, 4), (2, 4)], [2, 1]), ([(2, 2, 3), (2, 2, 3, 2)], [2, 2]), ([(2, 2, 2, 3), (2, 2, 2, 3)], [3, 3])]:
    record("batch_dot %s" % shapes, K.eval(K.batch_dot(K.constant(fixed(shapes[0])), K.constant(fixed(shapes[1], 1)), axes)))

K.clear_session()
critic = fix_weights(Sequential([Dense(2, input_dim=3), BatchNormalization(), Dense(1, activation="sigmoid")]))
critic.compile("sgd", "binary_crossentropy", metrics=["accuracy"])
critic.trainable = False
both = Sequential([small(), critic])
both.compile("sgd", "binary_crossentropy")
steps = [[critic.train_on_batch(y, np.arange(22) % n == 0), both.train_on_batch(x, np.ones(22))] for n in (2, 3, 4)]
record("frozen", [steps, critic.metrics_names])

words = np.array([[1, 2, 0, 0], [3, 1, 2, 0], [2, 0, 0, 0]])
for mode, weights in [(None, None), (None, np.array([1.0, 0.0, 2.0])), ("temporal", words * 0.5)]:
    K.clear_session()
    model = fix_weights(Sequential([Embedding(4, 2, mask_zero=mode is None, input_length=4), LSTM(2, return_sequences=True)]))
    model.compile("sgd", "mse", sample_weight_mode=mode)
    record("weights %s %s" % (mode, weights is None), model.train_on_batch(words, fixed((3, 4, 2)), sample_weight=weights))

K.clear_session()
model = fix_weights(Sequential([Embedding(4, 2, mask_zero=True), Bidirectional(GRU(1, return_sequences=True)), Activation("softmax")]))
model.compile("sgd", "categorical_crossentropy", metrics=["accuracy"])
record("masked", [model.predict(words), model.evaluate(words, np.eye(2)[words % 2], verbose=0)])
K.clear_session()
first = {"data_format": "channels_first"}
model = Sequential([Conv2D(2, 2, input_shape=(1, 5, 5), data_format="channels_first"), BatchNormalization(axis=1), MaxPooling2D(**first)])
model.add(UpSampling2D(interpolation="bilinear", **first))
model.add(AveragePooling2D(3, 1, **first))
fix_weights(model).compile("sgd", "mse")
record("channels first", [model.predict(fixed((1, 1, 5, 5))), losses(model, fixed((9, 1, 5, 5)), fixed((9, 2, 2, 2)))])
model = fix_weights(Sequential([Conv1D(2, 2, input_shape=(3, 4), **first)]))
model.compile("sgd", "mse")
record("channels first in a row", losses(model, fixed((9, 3, 4)), fixed((9, 2, 3))))

K.clear_session()
given = Input((4,))
model = fix_weights(Model(given, [Dense(3, activation="softmax", name="a")(given), Dense(2, activation="sigmoid", name="b")(given)]))
model.compile("sgd", {"a": "categorical_crossentropy", "b": "binary_crossentropy"}, ["accuracy"], [1, 0.5])
record("two outputs", losses(model, x, {"a": y, "b": y[:, :2]}, class_weight={"a": {0: 2, 1: 1, 2: 1}}))
model.layers.pop()
record("popped", model.layers[-1].name)


class Watch(keras.callbacks.Callback):
    def __init__(self):
        self.seen = []

    def on_batch_end(self, batch, logs=None):
        self.seen.append(dict(logs))

    def on_epoch_end(self, epoch, logs=None):
        self.seen.append([self.params["metrics"], [a.shape for a in self.validation_data or []]])


def batches():
    while True:
        for start in (0, 8, 16):
            yield [x[start : start + 8], {"kind": y[start : start + 8]}]


class Rows(keras.utils.Sequence):
    batch_size = 8

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return x[8 * index :][:8], y[8 * index :][:8]


K.clear_session()
model, watch = small(), Watch()
model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])
record("split", losses(model, callbacks=[watch, keras.callbacks.LambdaCallback(on_batch_end=lambda b, l: watch.seen.append(b))], validation_split=0.3))
record("generator", model.fit_generator(batches(), 2.5, 2, verbose=0, callbacks=[watch], validation_data=(x, y), class_weight=[{0: 2, 1: 1, 2: 1}]).history)
record("sequence", model.fit_generator(Rows(), samples_per_epoch=17, nb_epoch=2, validation_data=Rows(), shuffle=False).history)
record("seen", watch.seen)
teacher = small()
teacher._make_predict_function()
record("taught", model.fit_generator(((x, teacher.predict(x)) for _ in range(99)), 2, verbose=0).history)
record("evaluated", [model.evaluate_generator(batches(), 3), model.predict_generator(Rows(), workers=0)[-1]])
board = [keras.callbacks.TensorBoard("board", histogram_freq=1, batch_size=8), keras.callbacks.CSVLogger("log.csv")]
board += [keras.callbacks.ReduceLROnPlateau(patience=1, min_delta=9), keras.callbacks.TerminateOnNaN()]
record("logged", [losses(model, callbacks=board, validation_data=(x, y)), open("log.csv").readline()])
events = [event for path in glob.glob("board/events*") for event in tf.train.summary_iterator(path)]
record("on the board", sorted({value.tag for event in events for value in event.summary.value if not value.HasField("histo")}))
model.save("model.keras")
K.clear_session()
model = load_model("model.keras")
record("resumed", losses(model))
model = fix_weights(Sequential([Dense(3, input_dim=4, activation="softmax")]))
model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
losses(model)
model.save("other.h5")
record("resumed with its loss", losses(load_model("other.h5")))
K.clear_session()
config = json.loads(Sequential([GRU(2, input_shape=(3, 2))]).to_json())
config["config"]["layers"][-1]["config"].pop("reset_after")  # As before Keras 2.1.5.
record("older GRU", fix_weights(keras.models.model_from_json(json.dumps(config))).predict(fixed((1, 3, 2))))

K.clear_session()
given, wanted = Input((4,)), Input((None,), dtype="int32")
scores = Dense(3)(given)
model = fix_weights(Model([given, wanted], scores))
errors = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=wanted[:, 0], logits=scores)
model.add_loss([K.mean(errors)])
model.compile("sgd", None)
model.metrics_names.append("worst")
model.metrics_tensors.append(K.max(errors))
record("added", losses(model, [x, y.argmax(1)[:, None]], None))


class Leaky(Recurrent):
    def __init__(self, units, **kwargs):
        self.units, self.activity_regularizer = units, regularizers.l2(0.1)
        super(Leaky, self).__init__(**kwargs)
        self.name, self.leak = "leaky", K.variable(0.5)

    def build(self, input_shape):
        self.input_spec, self.states = [InputSpec(shape=input_shape)], [None]
        self.kernel = K.variable(fixed((input_shape[2], self.units)))
        self.trainable_weights.append(self.kernel)
        if self.stateful:
            self.reset_states()

    def step(self, inputs, states):
        output = K.tanh(K.dot(inputs, self.kernel) + self.leak * states[0])
        return output, [output]


for options in ({"go_backwards": True}, {"stateful": True}):
    K.clear_session()
    model = fix_weights(Sequential([Embedding(4, 2, mask_zero=True, batch_input_shape=(3, 4)), Leaky(2, **options)]))
    model.compile("sgd", "mse")
    steps = [model.train_on_batch(words, fixed((3, 2))) for _ in range(2)]
    model.reset_states()
    record("recurrent %s" % list(options), [steps, len(model.get_layer("leaky").get_weights()), model.predict(words)])

K.clear_session()
given = Input((3,), sparse=True)
model = fix_weights(Model(given, Dense(1)(Lambda(lambda t: K.dot(t, K.ones((3, 1))), output_shape=(1,))(given))))
model.compile("sgd", "mse")
rows = scipy.sparse.csr_matrix(np.maximum(fixed((22, 3)), 0).astype("float64"))
record("sparse doubles", [losses(model, rows, y[:, 0]), model.predict(rows[:5], batch_size=2)])
model = small()
step = K.function([model.input], [], updates=SGD(0.5).get_updates(model.trainable_weights, [], K.mean(model.output[:, 0])))
step([x])
record("updates", model.get_weights()[-1])
