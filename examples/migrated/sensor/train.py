"""Linear regression fed by two queue pipelines. Run make_data.py first."""
from __future__ import print_function

import tensorflow.compat.v1 as tf
import tfload
tf.disable_v2_behavior()

import sensor_input

train_batch = sensor_input.inputs('training.dat', 32)
check_batch = sensor_input.inputs('validating.dat', 960, shuffle=False)

x = tf.placeholder(tf.float32, [None, 2])
y = tf.placeholder(tf.float32, [None, 1])
weights, bias = tf.Variable(tf.zeros([2, 1])), tf.Variable(tf.zeros([1]))
loss = tf.reduce_mean(tf.square(tf.matmul(x, weights) + bias - y))
tf.summary.scalar('loss', loss)
step = tf.train.GradientDescentOptimizer(0.05).minimize(loss)
summaries = tf.summary.merge_all()

sess = tf.InteractiveSession(config=tf.ConfigProto(
    device_count={'CPU': 12}, inter_op_parallelism_threads=1, intra_op_parallelism_threads=1))
writer = tf.summary.FileWriter('logs', sess.graph)
tf.global_variables_initializer().run()

for i in range(1000):
  xs, ys = sess.run(train_batch)
  report, _ = sess.run([summaries, step], {x: xs, y: ys})
  writer.add_summary(report, i)
writer.close()

xs, ys = sess.run(check_batch)
print('validation loss %.6f' % sess.run(loss, {x: xs, y: ys}))
