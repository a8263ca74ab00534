# An exec provider for Amazon EC2. It has NOT been run against AWS, only against a stand-in for its CLI.
aws:
  launch: [node, ec2.mjs, launch]
  terminate: [node, ec2.mjs, terminate]
  list: [node, ec2.mjs, list]
  join: wss://berth.example.com:7401
