# The same job as a file. It ships this folder, so the nodes need only torchrun on their workers' PATH.
kind: Job
name: torchrun-example
gang: 2
strategy: STRICT_SPREAD
retries: 1
workdir: .
command: [torchrun, train.py]
