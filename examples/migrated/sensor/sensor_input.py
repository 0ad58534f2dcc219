"""Queue-runner input for files of float32 records."""
import tensorflow.compat.v1 as tf
import tfload

FLOAT_BYTES = 4
POOL = 20000


class Sample(object):
  pass


def parse_sample(raw, n_inputs, n_targets):
  sample = Sample()
  floats = tf.decode_raw(raw, tf.float32)
  sample.x = tf.strided_slice(floats, [0], [n_inputs])
  sample.y = tf.strided_slice(floats, [n_inputs], [n_inputs + n_targets])
  return sample


def inputs(path, batch_size, n_inputs=2, n_targets=1, shuffle=True):
  if not tf.gfile.Exists(path):
    raise ValueError('no such file: ' + path)

  def parse(record):
    sample = parse_sample(record, n_inputs, n_targets)
    sample.x.set_shape([n_inputs])  # batching needs static shapes
    sample.y.set_shape([n_targets])
    return sample.x, sample.y

  dataset = tfload.from_fixed_records(
    [path],
    (n_inputs + n_targets) * FLOAT_BYTES,
    parse=parse,
    compression=None,
    tail="drop",
    batch_size=batch_size,
    drop_remainder=True,
    repeat=None,
    shuffle=shuffle,
  )
  return tfload.get_next(dataset)
