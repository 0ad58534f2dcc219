"""A linear classifier on CIFAR-10's binary files, with random crops and flips."""
import os

import tensorflow as tf

SIDE, CROP = 32, 24


def read_example(queue):
    reader = tf.FixedLengthRecordReader(record_bytes=1 + 3 * SIDE * SIDE)
    _, raw = reader.read(queue)
    values = tf.decode_raw(raw, tf.uint8)
    # One byte of label, and then the red, green and blue planes.
    label = tf.cast(values[0], tf.int32)
    image = tf.transpose(tf.reshape(values[1:], [3, SIDE, SIDE]), [1, 2, 0])
    return tf.cast(image, tf.float32), label


def inputs(folder, batch_size):
    files = [os.path.join(folder, 'data_batch_%d.bin' % n) for n in range(1, 6)]
    image, label = read_example(tf.train.string_input_producer(files))
    image = tf.random_crop(image, [CROP, CROP, 3])
    image = tf.image.random_flip_left_right(image)
    image = tf.image.per_image_standardization(image)
    return tf.train.shuffle_batch([image, label], batch_size, num_threads=16,
                                  capacity=2000 + 3 * batch_size, min_after_dequeue=2000)


def main():
    images, labels = inputs('cifar', 32)
    weights = tf.Variable(tf.zeros([CROP * CROP * 3, 10]))
    logits = tf.matmul(tf.reshape(images, [32, -1]), weights)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    step = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        coord = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(sess, coord)
        for _ in range(100):
            sess.run(step)
        print('loss %.1f' % sess.run(loss))
        coord.request_stop()
        coord.join(threads)


if __name__ == '__main__':
    main()
