"""A small convolutional network on class folders, with ImageDataGenerator. Usage: train.py DATA_DIR [EPOCHS]"""
import os
import sys
import time

import numpy as np
from tensorflow import keras
from tensorflow.keras.preprocessing.image import ImageDataGenerator

start = time.time()
epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 4
settings = dict(target_size=(28, 28), color_mode='grayscale', batch_size=128)
augmenting = ImageDataGenerator(rescale=1. / 255, rotation_range=8, zoom_range=0.05, horizontal_flip=True)
train = augmenting.flow_from_directory(os.path.join(sys.argv[1], 'train'), **settings)
test = ImageDataGenerator(rescale=1. / 255).flow_from_directory(os.path.join(sys.argv[1], 'test'), shuffle=False, **settings)

model = keras.Sequential([
    keras.layers.Conv2D(16, 5, strides=2, activation='relu', input_shape=(28, 28, 1)),
    keras.layers.Flatten(),
    keras.layers.Dense(64, activation='relu'),
    keras.layers.Dense(train.num_classes, activation='softmax'),
])
model.compile('adam', 'categorical_crossentropy')
model.fit(train, epochs=epochs, verbose=2)
accuracy = np.mean(model.predict(test, verbose=0).argmax(1) == test.classes)
print('accuracy %.3f after %.1f seconds' % (accuracy, time.time() - start))
