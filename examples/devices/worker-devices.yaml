# For `berth worker --name lab-1 --devices`: an FPGA that is used whole or as two halves.
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: fpga
spec:
  driver: fpga.example.com
  pool: { name: lab-1, generation: 1, resourceSliceCount: 1 }
  sharedCounters:
    - name: board
      counters:
        regions: { value: 2 }
  devices:
    - name: whole
      consumesCounters: [{ counterSet: board, counters: { regions: { value: 2 } } }]
    - name: half-0
      consumesCounters: [{ counterSet: board, counters: { regions: { value: 1 } } }]
    - name: half-1
      consumesCounters: [{ counterSet: board, counters: { regions: { value: 1 } } }]
