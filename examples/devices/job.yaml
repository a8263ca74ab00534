# Four tasks that each take 40G of the link, so two run at a time. Apply cluster.yaml first.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: fast-link
spec:
  spec:
    devices:
      requests:
        - name: link
          exactly:
            deviceClassName: link
            selectors:
              - cel:
                  expression: device.attributes["link.example.com"].rdma
            capacity:
              requests: { bandwidth: 40G }
---
kind: Job
name: transfer
shell: echo "using $BERTH_DEVICES"
array: 4
claims: [fast-link]
