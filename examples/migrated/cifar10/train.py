"""A linear classifier on CIFAR-10's binary files, with random crops and flips."""
import os

import tensorflow.compat.v1 as tf
import tfload
if __name__ == "__main__":
    tf.disable_v2_behavior()

SIDE, CROP = 32, 24


def parse_example(raw):
    values = tf.decode_raw(raw, tf.uint8)
    # One byte of label, and then the red, green and blue planes.
    label = tf.cast(values[0], tf.int32)
    image = tf.transpose(tf.reshape(values[1:], [3, SIDE, SIDE]), [1, 2, 0])
    return tf.cast(image, tf.float32), label


def inputs(folder, batch_size):
    files = [os.path.join(folder, 'data_batch_%d.bin' % n) for n in range(1, 6)]

    def parse(record):
        image, label = parse_example(record)
        image = tf.random_crop(image, [CROP, CROP, 3])
        image = tf.image.random_flip_left_right(image)
        image = tf.image.per_image_standardization(image)
        return image, label

    dataset = tfload.from_fixed_records(
        files,
        1 + 3 * SIDE * SIDE,
        parse=parse,
        compression=None,
        tail="drop",
        batch_size=batch_size,
        drop_remainder=True,
        repeat=None,
        shuffle=True,
    )
    return tfload.get_next(dataset)


def main():
    images, labels = inputs('cifar', 32)
    weights = tf.Variable(tf.zeros([CROP * CROP * 3, 10]))
    logits = tf.matmul(tf.reshape(images, [32, -1]), weights)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    step = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for _ in range(100):
            sess.run(step)
        print('loss %.1f' % sess.run(loss))


if __name__ == '__main__':
    main()
