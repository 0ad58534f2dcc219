"""The image loaders as a TF1 program with single threads uses them: python -m ... FOLDER."""

import sys

import tensorflow.compat.v1 as tf
from tensorflow.keras.preprocessing.image import ImageDataGenerator

import tfload

tf.disable_v2_behavior()
tf.config.threading.set_inter_op_parallelism_threads(1)
tf.config.threading.set_intra_op_parallelism_threads(1)
flow = tfload.from_sequence(ImageDataGenerator(rotation_range=9).flow_from_directory(sys.argv[1], (8, 8), batch_size=2))
images = tfload.from_images(sys.argv[1], 8, augment=tfload.Augment(rotation=9), batch_size=2, seed=1)
batches = [tfload.get_next(dataset)[0] for dataset in (flow, images)]
with tf.Session() as session:
    for _ in range(5):
        assert [batch.shape for batch in session.run(batches)] == [(2, 8, 8, 3)] * 2
tfload.explain(flow)
