"""Linear regression on a CSV file, as a script with no function."""
import tensorflow.compat.v1 as tf
import tfload
tf.disable_v2_behavior()


def parse(line):
    # An empty field counts as zero.
    area, age, price = tf.decode_csv(line, record_defaults=[[0.0], [0.0], [0.0]])
    return tf.stack([area, age]), [price]


dataset = tfload.from_text_lines(
    ['houses.csv'],
    parse,
    skip_header_lines=1,
    verbatim=True,
    batch_size=20,
    drop_remainder=True,
    repeat=None,
)
features, prices = tfload.get_next(dataset)

weights = tf.Variable(tf.zeros([2, 1]))
loss = tf.reduce_mean(tf.square(tf.matmul(features, weights) - prices))
step = tf.train.GradientDescentOptimizer(0.3).minimize(loss)

sess = tf.Session()
sess.run(tf.global_variables_initializer())
for _ in range(200):
    sess.run(step)
print('loss %.1f' % sess.run(loss))
