"""Cats against dogs, from a folder of JPEG files for each."""
import glob
import os

import tensorflow as tf


def inputs(folder, batch_size, side=32):
    paths = sorted(glob.glob(os.path.join(folder, '*', '*.jpg')))
    labels = [int('dogs' in path) for path in paths]
    path, label = tf.train.slice_input_producer([paths, labels])
    image = tf.image.decode_jpeg(tf.read_file(path), channels=3)
    image = tf.image.resize_images(image, [side, side]) / 255 - 0.5
    return tf.train.batch([image, label], batch_size, num_threads=4)


def main():
    images, labels = inputs('photos', 16)
    weights = tf.Variable(tf.zeros([32 * 32 * 3, 2]))
    loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.matmul(tf.reshape(images, [16, -1]), weights))
    step = tf.train.GradientDescentOptimizer(0.05).minimize(loss)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        tf.train.start_queue_runners()
        for _ in range(50):
            sess.run(step)
        print('loss %.1f' % sess.run(loss))


if __name__ == '__main__':
    main()
