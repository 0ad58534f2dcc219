"""Linear regression on a CSV file, as a script with no function."""
import tensorflow as tf

queue = tf.train.string_input_producer(['houses.csv'], shuffle=False)
reader = tf.TextLineReader(skip_header_lines=1)
_, line = reader.read(queue)
# An empty field counts as zero.
area, age, price = tf.decode_csv(line, record_defaults=[[0.0], [0.0], [0.0]])
features, prices = tf.train.batch([tf.stack([area, age]), [price]], batch_size=20)

weights = tf.Variable(tf.zeros([2, 1]))
loss = tf.reduce_mean(tf.square(tf.matmul(features, weights) - prices))
step = tf.train.GradientDescentOptimizer(0.3).minimize(loss)

sess = tf.Session()
sess.run(tf.global_variables_initializer())
coord = tf.train.Coordinator()
threads = tf.train.start_queue_runners(sess=sess, coord=coord)
for _ in range(200):
    sess.run(step)
print('loss %.1f' % sess.run(loss))
coord.request_stop()
coord.join(threads)
