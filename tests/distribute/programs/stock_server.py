"""A tf.distribute.Server as TensorFlow's manual starts one. Only the guard on its port is tfload's."""

import sys

import tensorflow as tf

from tfload.distribute.network.ports import guarded

port, absent = sys.argv[1:]
cluster = {"ps": [f"localhost:{absent}"], "trainer": [f"127.0.0.1:{absent}", f"localhost:{port}"]}
with guarded(int(port), None, ""):
    server = tf.distribute.Server(cluster, job_name="trainer", task_index=1)
print(server.target)
server.join()
