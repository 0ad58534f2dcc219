"""A linear classifier on TFRecords, for a fixed number of epochs."""
import tensorflow.compat.v1 as tf
import tfload
if __name__ == "__main__":
    tf.disable_v2_behavior()


def parse_example(record):
    example = tf.parse_single_example(record, features={
        'image': tf.FixedLenFeature([], tf.string),
        'label': tf.FixedLenFeature([], tf.int64),
    })
    pixels = tf.decode_raw(example['image'], tf.uint8)
    pixels.set_shape([8 * 8 * 3])
    return tf.cast(pixels, tf.float32) / 255 - 0.5, example['label']


def inputs(pattern, batch_size, epochs=None):
    def parse(record):
        pixels, label = parse_example(record)
        return pixels, label

    dataset = tfload.from_tfrecords(
        tf.gfile.Glob(pattern),
        parse,
        batch_size=batch_size,
        drop_remainder=True,
        repeat=epochs,
        shuffle=True,
    )
    return tfload.get_next(dataset)


def main():
    pixels, labels = inputs('train-*.tfrecord', 32, epochs=10)
    weights = tf.Variable(tf.zeros([8 * 8 * 3, 3]))
    loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.matmul(pixels, weights))
    step = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
    with tf.Session() as sess:
        sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        try:
            while True:
                _, last = sess.run([step, loss])
        except tf.errors.OutOfRangeError:
            print('loss %.1f' % last)


if __name__ == '__main__':
    main()
