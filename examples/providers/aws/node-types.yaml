# The launch template names an image that has systemd and the berth package, and the network to use.
kind: NodeType
name: gpu-spot
provider: aws
parameters: { launchTemplate: berth-worker, instanceType: g6.xlarge }
resources: { cpu: 4, memory: 14Gi, gpu: 1 }
gpuModel: L4
spot: true
price: 0.4
max: 16
