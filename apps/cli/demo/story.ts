import type { ChildProcess } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { print } from '../output/print.js';
import { PROJECT } from './cluster.js';
import { SPARE } from './spare-worker.js';
import type { Stage } from './stage.js';

const LINGER = 'echo "task $BERTH_TASK_INDEX is on $BERTH_NODE"; exec sleep 86400';
const NODE_TYPE = `kind: NodeType
name: burst
provider: local
resources: { cpu: 2, memory: 1Gi }
labels: { pool: burst }
price: 0.4
max: 2
idleTimeout: 3s
`;

async function gang(stage: Stage): Promise<void> {
  await stage.say('Three tasks get two GPUs each, on three nodes, all at once or not at all.');
  await stage.berth(
    `run --project ${PROJECT} --name train --gang 3 --strategy STRICT_SPREAD --cpu 4 --gpu 2 --shell`,
    'echo "rank $BERTH_TASK_INDEX on $BERTH_NODE has GPUs $CUDA_VISIBLE_DEVICES"; sleep 2',
  );
}

async function drain(stage: Stage): Promise<void> {
  await stage.say('Nothing more is placed on it. What still runs at the deadline moves to another node.');
  const job = await stage.berth(
    `run --detach --project ${PROJECT} --name notebooks --array 4 --cpu 2 --memory 256Mi --gpu 0.5 --shell`,
    LINGER,
  );
  const node = (await stage.running(job, 4)).find((name) => name !== SPARE) ?? 'local-1';
  await stage.berth(`drain ${node} --deadline 3s --grace 1s`);
  await stage.running(job, 4, node);
  await stage.berth(`why ${job}`);
}

async function repair(stage: Stage, spare: ChildProcess): Promise<void> {
  const [drained] = (await stage.client.query('node.list', { draining: true })).nodes;
  await stage.say('A group reserves a bundle on each of the three nodes that still take work.');
  await stage.berth(
    `group create serving --project ${PROJECT} --bundle cpu=2,memory=512Mi,gpu=1,count=3 --strategy STRICT_SPREAD --wait`,
  );
  await stage.berth(`undrain ${drained?.name}`);
  const job = await stage.berth(
    `run --detach --project ${PROJECT} --name replicas --group serving --array 3 --gpu 1 --allow-overlap --shell`,
    LINGER,
  );
  await stage.running(job, 3);
  await print(`\n   $ kill -9 ${spare.pid}    # the worker of ${SPARE}`);
  spare.kill('SIGKILL');
  await stage.running(job, 3, SPARE);
  await stage.berth('group show serving');
}

async function escalate(stage: Stage): Promise<void> {
  await stage.say('It reserves too little, is killed for that, and runs again with more.');
  const job = await stage.berth(
    `run --detach --project ${PROJECT} --name link --memory 64Mi --max-memory 1Gi --`,
    process.execPath,
    '-e',
    'b = Buffer.alloc(150e6, 1); setTimeout(() => console.log("linked"), 3000)',
  );
  await stage.berth(`wait ${job}`);
  await stage.berth(`why ${job}`);
}

async function scale(stage: Stage): Promise<void> {
  await stage.say('No node has the label that this array asks for, so the autoscaler launches two.');
  writeFileSync(stage.folder.at('burst.yaml'), NODE_TYPE);
  await stage.berth('apply -f burst.yaml');
  await stage.berth(
    `run --project ${PROJECT} --name build --array 2 --cpu 2 --selector pool=burst --shell`,
    'echo "built on $BERTH_NODE"; sleep 2',
  );
  await stage.until(
    'the idle instances to end',
    async () => (await stage.client.query('scale.status', {})).instances.length === 0,
  );
  await stage.berth('scale status');
}

async function audit(stage: Stage): Promise<void> {
  await stage.say('Every decision above is in the ledger. A separate checker replays it.');
  await stage.berth('audit verify');
}

export const STORY: [title: string, tell: (stage: Stage, spare: ChildProcess) => Promise<void>][] = [
  ['A gang starts', gang],
  ['A node is drained', drain],
  ['A node is killed, and its group repaired', repair],
  ['A task escalates its memory', escalate],
  ['The pool grows and shrinks', scale],
  ['The audit passes', audit],
];
