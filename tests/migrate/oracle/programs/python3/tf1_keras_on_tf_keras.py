"""tf.keras, as TensorFlow 1 had it."""
import os

import numpy as np
import tensorflow as tf
from recording import fix_weights, fixed, record
from tensorflow.python.keras.layers import GRU, Dense

x, y = fixed((8, 3, 2)), fixed((8, 1), 1) > 0
model = fix_weights(tf.keras.Sequential([GRU(2, input_shape=(3, 2)), Dense(1, activation="sigmoid")]))
model.compile(tf.train.AdamOptimizer(0.1), "binary_crossentropy", metrics=["accuracy"])
saving = tf.keras.callbacks.ModelCheckpoint("cp-{epoch}.ckpt", save_weights_only=True, period=2)
record("fit", model.fit(x, y, epochs=2, shuffle=False, verbose=0, callbacks=[saving]).history)
record("generator", model.fit_generator(((x, y) for _ in range(99)), 2, verbose=0).history)
model.load_weights(tf.train.latest_checkpoint("."))
record("restored", [model.predict(x), model.predict_classes(x), os.path.isfile("cp-2.ckpt.index")])
