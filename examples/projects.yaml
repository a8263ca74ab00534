# Two teams of one lab, and a project for work that can wait. Apply it with: berth apply -f examples/projects.yaml
- kind: Project
  name: lab
  weight: 3
  guarantee: { gpu: 4 }
  maxPriority: 100
  maxTimeout: 7d

- kind: Project
  name: vision
  parent: lab
  weight: 2
  guarantee: { gpu: 2 }
  ownerLimit: { gpu: 4 }
  defaultTimeout: 12h

- kind: Project
  name: speech
  parent: lab
  limit: { gpu: 4, cpu: 64, memory: 256Gi }

- kind: Project
  name: scavenger
  weight: 0
