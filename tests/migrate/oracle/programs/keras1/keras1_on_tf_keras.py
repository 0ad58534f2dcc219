"""Keras 1's merges, initializations, layers and counts of samples."""
import numpy as np
from keras import backend as K
from keras import initializations
from keras.engine import Layer
from keras.layers import BatchNormalization, Dense, Embedding, Input, Merge, TimeDistributed, merge
from keras.layers.recurrent import Recurrent, time_distributed_dense
from keras.models import Model, Sequential, load_model
from recording import fix_weights, fixed, record

x, other, y = fixed((10, 3), 1), fixed((10, 3), 2), fixed((10, 1), 3)
left, right = Input((3,)), Input((3,))
for mode in ("sum", "mul", "ave", "max", "concat", "dot", "cos"):
    record(mode, Model([left, right], merge([left, right], mode=mode)).predict([x[:2], other[:2]]))
difference = merge([left, right], mode=lambda pair: pair[0] - pair[1], output_shape=lambda shapes: shapes[0])
record("function", Model(input=[left, right], output=difference).predict([x[:2], other[:2]]))

model = Sequential()
model.add(Merge([fix_weights(Sequential([Dense(2, input_dim=3)])) for _ in range(2)], mode="concat", concat_axis=1))
model.add(Dense(1, weights=[fixed((4, 1)), np.zeros(1)]))
model.compile("adam", "mse")
record("branches", model.fit([x, other], y, nb_epoch=2, batch_size=5, shuffle=False, verbose=0).history)
model.save("merged")
record("loaded", load_model("merged").predict([x[:2], other[:2]]))


def halves(shape, name=None):
    return K.variable(np.full(shape, 0.5), name=name)


def tiny(shape, name=None):
    return initializations.normal(shape, scale=1e-9, name=name)


class Summed(Layer):
    def build(self, input_shape):
        self.W = initializations.get("one")((input_shape[-1],), name="W")
        self.trainable_weights = [self.W]

    def call(self, x, mask=None):
        return K.sum(x * self.W, axis=1, keepdims=True)

    def get_output_shape_for(self, input_shape):
        return input_shape[0], 1


model = Sequential([Dense(2, init=halves, input_dim=3), BatchNormalization(mode=2), Summed()])
model.compile("sgd", "mse")
record("own batch", model.predict(x))
record("tiny", Sequential([Dense(2, init=tiny, input_dim=3)]).get_weights())


def batches():
    while True:
        yield x[:6], y[:6]
        yield x[6:], y[6:]


record("samples", model.fit_generator(batches(), 20, 2, verbose=0, validation_data=batches(), nb_val_samples=10).history)
record("evaluated", [model.evaluate_generator(batches(), val_samples=10), len(model.predict_generator(batches(), 10))])


class Plain(Recurrent):
    def __init__(self, output_dim, **kwargs):
        self.output_dim = output_dim
        super(Plain, self).__init__(**kwargs)

    def build(self, input_shape):
        self.states, self.W = [None], K.variable(fixed((input_shape[2], self.output_dim)))
        self.trainable_weights = [self.W]

    def preprocess_input(self, x):
        return time_distributed_dense(x, self.W, None, 0, 3, self.output_dim, 2)

    def get_constants(self, x):
        return [K.cast_to_floatx(0.5)]

    def step(self, x, states):
        output = K.tanh(x + states[0] * states[1])
        return output, [output]


model = Sequential([Plain(2, input_dim=3, input_length=2, return_sequences=True, unroll=True)])
model.compile("sgd", "mse")
record("recurrent", [model.train_on_batch(x.reshape(5, 2, 3), fixed((5, 2, 2))), model.predict(x.reshape(5, 2, 3))])


class Pooled(Layer):
    def call(self, x, mask=None):
        return K.sum(x if mask is None else x * K.expand_dims(K.cast(mask, "float32")), axis=1)

    def compute_mask(self, x, mask=None):
        return mask

    def get_output_shape_for(self, input_shape):
        return input_shape[0], input_shape[2]


K.clear_session()
sentence, document = Input((3,), dtype="int32"), Input((2, 3), dtype="int32")
encoder = Model(sentence, Pooled()(Embedding(4, 2, mask_zero=True)(sentence)))
model = fix_weights(Model(document, Pooled()(TimeDistributed(encoder)(document))))
total = K.zeros((2,))
total += K.ones((2,))
scale = K.ones((2,))
scale *= 3
record("augmented", [K.eval(total), K.eval(scale)])
record("inner mask", model.predict(np.array([[[1, 2, 0], [3, 0, 0]]])))
