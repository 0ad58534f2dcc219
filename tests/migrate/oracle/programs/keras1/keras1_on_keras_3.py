"""A plain Keras 1 program."""
import numpy as np
from keras import backend as K
from keras.callbacks import EarlyStopping
from keras.layers.convolutional import AtrousConvolution2D, Convolution1D, Convolution2D, MaxPooling2D
from keras.layers.core import Dense, Dropout, Flatten
from keras.models import Sequential
from keras.optimizers import Adadelta
from keras.preprocessing.image import ImageDataGenerator
from keras.regularizers import l2
from recording import fix_weights, fixed, record

K.set_image_dim_ordering("tf")
x, y = fixed((20, 6, 6, 1)), np.arange(20) % 2


def swapped(y_true, y_pred):
    return K.mean(K.binary_crossentropy(y_pred, y_true), axis=-1)


def make():
    model = Sequential()
    model.add(Convolution2D(2, 3, 2, border_mode="same", subsample=(1, 2), dim_ordering="tf", input_shape=(6, 6, 1)))
    model.add(Convolution2D(nb_filter=2, nb_row=2, nb_col=1))
    model.add(AtrousConvolution2D(2, 2, 2, atrous_rate=(2, 2)))
    model.add(MaxPooling2D((2, 1), None, "same"))
    model.add(Flatten())
    model.add(Dropout(p=0.0))
    model.add(Dense(1, "uniform", "sigmoid"))
    return fix_weights(model)


model = make()
model.compile(Adadelta(), swapped, metrics=["accuracy", "recall", "fmeasure"])
record("ten epochs", model.fit(x, y, verbose=0).history)
model = make()
model.compile("adadelta", "binary_crossentropy")
stop = EarlyStopping(monitor="loss", min_delta=9, patience=1)
record("patience", model.fit(x, y, 10, 9, verbose=0, shuffle=False, callbacks=[stop]).history)
flow = ImageDataGenerator().flow(x, y, batch_size=5, shuffle=False)
record("samples", model.fit_generator(flow, 20, 2, verbose=0).history)
record("predicted", model.predict_generator(ImageDataGenerator().flow(x, batch_size=5, shuffle=False), 10))
model = fix_weights(Sequential([Convolution1D(2, 3, W_regularizer=l2(l=0.1), input_dim=6, input_length=6), Flatten(), Dense(1)]))
model.compile("sgd", "mse")
record("penalty", model.evaluate(x[..., 0], y, verbose=0))
