- id: tfload-migrate
  name: tfload migrate
  description: Fail on TensorFlow 1 and old Keras code. Give `args:` an empty list to rewrite it instead.
  entry: tfload migrate
  args: [--check]
  language: python
  types_or: [python, jupyter]
  # What one file needs depends on the others, so they go to one process.
  require_serial: true
