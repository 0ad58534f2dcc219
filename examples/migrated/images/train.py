"""Cats against dogs, from a folder of JPEG files for each."""
import glob
import os

import tensorflow.compat.v1 as tf
import tfload
if __name__ == "__main__":
    tf.disable_v2_behavior()


def inputs(folder, batch_size, side=32):
    paths = sorted(glob.glob(os.path.join(folder, '*', '*.jpg')))
    labels = [int('dogs' in path) for path in paths]

    def parse(path, label):
        image = tf.image.decode_jpeg(tf.read_file(path), channels=3)
        image = tf.image.resize_images(image, [side, side]) / 255 - 0.5
        return image, label

    dataset = tf.data.Dataset.from_tensor_slices(
        (tf.convert_to_tensor(paths), tf.convert_to_tensor(labels))
    )
    dataset = dataset.shuffle(dataset.cardinality())
    dataset = dataset.repeat().map(parse, num_parallel_calls=32)
    dataset = dataset.batch(batch_size, drop_remainder=True).prefetch(1)
    return tfload.get_next(dataset)


def main():
    images, labels = inputs('photos', 16)
    weights = tf.Variable(tf.zeros([32 * 32 * 3, 2]))
    loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.matmul(tf.reshape(images, [16, -1]), weights))
    step = tf.train.GradientDescentOptimizer(0.05).minimize(loss)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for _ in range(50):
            sess.run(step)
        print('loss %.1f' % sess.run(loss))


if __name__ == '__main__':
    main()
