// What a snapshot costs gcs with 100,000 tasks running on 10,000 nodes: its CPU time, and its longest step, for which
// decisions must wait. node dist/bench/cluster/snapshot.js
import { emptyCluster, restoreChunk, Snapshot } from '#domain/cluster';
import { TestPlanner } from '#domain/testing';
import { medianCostOf } from './step-costs.js';
import { NODES, TASKS_PER_NODE } from './waiting-work.js';

const TASKS = NODES * TASKS_PER_NODE;

const rig = new TestPlanner();
let chunks: string[] = [];

function* writing(): Generator {
  chunks = [];
  for (const chunk of new Snapshot(rig.cluster).chunks()) yield chunks.push(chunk);
}

function* restoring(): Generator {
  const cluster = emptyCluster();
  for (const chunk of chunks) yield restoreChunk(cluster, chunk);
}

function measure(name: string): void {
  rig.run();
  rig.events.length = 0;
  console.log(name);
  console.table({ writing: medianCostOf(writing), restoring: medianCostOf(restoring) });
}

for (let node = 0; node < NODES; node++) rig.join(`node-${node}`, { cpu: TASKS_PER_NODE });
for (let job = 0; job < TASKS / 100; job++) rig.submit({ cpu: 1, array: 100 });
measure('in arrays');
for (let job = 0; job < TASKS; job++) rig.submit({ cpu: 1 });
measure('and 100,000 separate jobs waiting');
