# What an administrator applies once: a class, and network links that every node reaches.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: link
spec:
  selectors:
    - cel:
        expression: device.driver == "link.example.com"
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: links
spec:
  driver: link.example.com
  allNodes: true
  pool: { name: fabric, generation: 1, resourceSliceCount: 1 }
  devices:
    - name: link-0
      allowMultipleAllocations: true
      attributes:
        rdma: { bool: true }
      capacity:
        bandwidth:
          value: 100G
          requestPolicy:
            default: 10G
            validRange: { min: 10G, step: 10G }
