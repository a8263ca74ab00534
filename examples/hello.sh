#!/bin/sh
# berth run -- sh examples/hello.sh
echo "Hello from job $BERTH_JOB_ID on node $BERTH_NODE"
