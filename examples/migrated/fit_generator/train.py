"""Keras 2 on an endless generator."""
import numpy as np
from keras.layers import Dense
from keras.models import Sequential
from keras.optimizers import SGD
import tfload


def batches(path, batch_size):
    table = np.loadtxt(path, 'float32', delimiter=',', skiprows=1)
    while True:
        for start in range(0, len(table), batch_size):
            rows = table[start:start + batch_size]
            yield rows[:, :2], rows[:, 2:]


if __name__ == '__main__':
    model = Sequential([Dense(1, input_dim=2)])
    model.compile(SGD(learning_rate=0.3), 'mse')
    history = model.fit(tfload.from_generator(batches('houses.csv', 20)), steps_per_epoch=25, epochs=4, verbose=0, shuffle=False)
    print('loss %.1f' % history.history['loss'][-1])
