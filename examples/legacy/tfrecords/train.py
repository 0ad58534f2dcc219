"""A linear classifier on TFRecords, for a fixed number of epochs."""
import tensorflow as tf


def read_and_decode(pattern, epochs):
    queue = tf.train.string_input_producer(tf.gfile.Glob(pattern), num_epochs=epochs)
    _, record = tf.TFRecordReader().read(queue)
    example = tf.parse_single_example(record, features={
        'image': tf.FixedLenFeature([], tf.string),
        'label': tf.FixedLenFeature([], tf.int64),
    })
    pixels = tf.decode_raw(example['image'], tf.uint8)
    pixels.set_shape([8 * 8 * 3])
    return tf.cast(pixels, tf.float32) / 255 - 0.5, example['label']


def inputs(pattern, batch_size, epochs=None):
    pixels, label = read_and_decode(pattern, epochs)
    return tf.train.shuffle_batch([pixels, label], batch_size, num_threads=2,
                                  capacity=1000 + 3 * batch_size, min_after_dequeue=1000)


def main():
    pixels, labels = inputs('train-*.tfrecord', 32, epochs=10)
    weights = tf.Variable(tf.zeros([8 * 8 * 3, 3]))
    loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.matmul(pixels, weights))
    step = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
    with tf.Session() as sess:
        sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        coord = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(sess=sess, coord=coord)
        try:
            while not coord.should_stop():
                _, last = sess.run([step, loss])
        except tf.errors.OutOfRangeError:
            print('loss %.1f' % last)
        finally:
            coord.request_stop()
        coord.join(threads)


if __name__ == '__main__':
    main()
