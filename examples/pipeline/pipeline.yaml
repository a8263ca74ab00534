# Prepares data, fits nine models to it side by side, and tests the best:
#
#   berth apply --wait -f examples/pipeline/pipeline.yaml
#   berth logs evaluate
- &step
  kind: Job
  name: preprocess
  command: [python3, preprocess.py]
  workdir: . # ships the scripts beside this file
  collect: false
  env:
    DATA: ~/.cache/berth-pipeline # the steps pass files through here, so every node must see it

- <<: *step
  name: train
  after: preprocess
  grid:
    degree: [1, 3, 7]
    rate: [0.001, 0.03, 0.3]
  command: [python3, train.py, --degree, '{degree}', --rate, '{rate}']

- <<: *step
  name: evaluate
  after: train
  command: [python3, evaluate.py]
