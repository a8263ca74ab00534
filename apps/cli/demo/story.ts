import type { ChildProcess } from 'node:child_process';
import { renameSync } from 'node:fs';
import { SIZE, WORKERS } from './cluster.js';
import { SPARE } from './spare-worker.js';
import type { Stage } from './stage.js';
import { GUARANTEED_GPUS, TEAMS } from './teams.js';

const ALL_GPUS = (WORKERS + 1) * SIZE.standInGpus;
const PROJECTS = TEAMS.map(
  (name) => `- { kind: Project, name: ${name}, guarantee: { gpu: ${GUARANTEED_GPUS} } }\n`,
).join('');
/** One is misnamed. */
const TRANSCRIPTS = {
  'de.txt': 'eins zwei drei\n',
  'en.txt': 'one two three four\n',
  'es.txt': 'uno dos\n',
  'fr.text': 'un deux trois quatre cinq\n',
};
const NODE_TYPE = `kind: NodeType
name: burst
provider: local
resources: { cpu: 2, memory: 1Gi }
labels: { pool: burst }
price: 0.4
max: 2
idleTimeout: 2s
`;
/** More than 32Mi and less than 64Mi, in a language that every worker has. */
const LOAD_INDEX = '$index = "x"; $index x= 40e6; sleep 86400';
const INDEX_BYTES = 40e6;

/**
 * The cluster keeps its default settings, two of which make it wait ten seconds: before it preempts a task that has
 * just started, and before it calls a node dead. The order of the scenes fills each wait with another scene.
 */
export class Story {
  readonly scenes: [title: string, tell: () => Promise<void>][] = [
    ['Two teams share the cluster', () => this.share()],
    ['A sweep fails, and is mended and retried', () => this.retry()],
    ['A gang takes borrowed GPUs back', () => this.preempt()],
    ['A node is drained', () => this.drain()],
    ['A worker is killed', () => this.kill()],
    ['The pool grows and shrinks', () => this.scale()],
    ['The group is repaired', () => this.repair()],
    ['A task gets more memory', () => this.escalate()],
    ['The audit passes', () => this.audit()],
  ];
  private search = '';
  private replicas = '';

  constructor(
    private readonly stage: Stage,
    private readonly spare: ChildProcess,
  ) {}

  private async share(): Promise<void> {
    const { stage } = this;
    await stage.say(
      `The teams vision and speech are each guaranteed ${GUARANTEED_GPUS} of the ${ALL_GPUS} GPUs.`,
      'What a team does not use is lent to the other.',
    );
    stage.write('projects.yaml', PROJECTS);
    await stage.berth('admin', 'apply -f projects.yaml');
    await stage.say('Vision submits a sweep of 24 long tasks, and a job that waits for them.');
    this.search = await stage.berth(
      'vision',
      'run --detach --name search --gpu 1 --grid lr=0.1,0.01,0.001 --grid seed=1..8 --shell',
      'echo training with lr {lr} and seed {seed}; exec sleep 3600',
    );
    await stage.berth('vision', `run --detach --name pick-best --after ${this.search} -- echo picked`);
    await stage.running(this.search, ALL_GPUS);
    await stage.say('Speech needs no GPU yet, so vision borrows them all.');
    await stage.berth('admin', 'shares');
  }

  private async retry(): Promise<void> {
    const { stage } = this;
    for (const [name, text] of Object.entries(TRANSCRIPTS)) stage.write(`transcripts/${name}`, text);
    await stage.say('Speech counts the words in four transcripts, and then makes a report.');
    const count = await stage.berth(
      'speech',
      'run --detach --name count --grid lang=de,en,es,fr --shell',
      'wc -w transcripts/{lang}.txt > {lang}.count',
    );
    const report = await stage.berth(
      'speech',
      `run --detach --name report --after ${count} --shell`,
      'cat *.count',
    );
    await stage.failingBerth('speech', `wait ${count} ${report}`);
    await stage.berth('speech', `tasks ${count}`);
    await stage.pause();
    await stage.say(
      'One file has the wrong name. Once that is mended, a retry runs only the failed task, and then the report.',
    );
    await stage.prompt('speech', 'mv transcripts/fr.text transcripts/fr.txt');
    renameSync(stage.at('transcripts/fr.text'), stage.at('transcripts/fr.txt'));
    const retried = await stage.berth('speech', `retry ${count}`);
    await stage.berth('speech', `logs --follow ${retried.split('\n').at(-1)}`);
  }

  private async preempt(): Promise<void> {
    const { stage } = this;
    await stage.say(
      'Speech now wants two GPUs on each of three nodes, all at once. Its guarantee covers them,',
      'so six tasks of the sweep are preempted as soon as they have run for ten seconds.',
    );
    await stage.berth(
      'speech',
      'run --name train --gang 3 --strategy STRICT_SPREAD --cpu 2 --gpu 2 --shell',
      'echo "rank $BERTH_TASK_INDEX on $BERTH_NODE has GPUs $CUDA_VISIBLE_DEVICES"',
    );
    await stage.say('The preempted tasks go back to the queue, and vision can see why.');
    await stage.berth('vision', `why ${this.search}`);
  }

  private async drain(): Promise<void> {
    const { stage } = this;
    await stage.say('Speech reserves a GPU on each of three nodes for a service, as a placement group.');
    await stage.berth(
      'speech',
      'group create serving --bundle cpu=2,memory=512Mi,gpu=1,count=3 --strategy STRICT_SPREAD --wait',
    );
    this.replicas = await stage.berth(
      'speech',
      'run --detach --name replicas --group serving --array 3 --gpu 1 --allow-overlap -- sleep 86400',
    );
    // With one of the other nodes drained, the group has to use the spare, which the next scene kills.
    const drained = (await stage.running(this.replicas, 3)).find((name) => name !== SPARE);
    await stage.say(
      `${drained} needs maintenance. At the deadline, its work moves or goes back to the queue.`,
    );
    await stage.berth('admin', `drain ${drained} --deadline 1s --grace 1s`);
    await stage.running(this.replicas, 3, ({ node }) => node !== drained);
    await stage.berth('speech', 'group show serving');
    await stage.berth('admin', `undrain ${drained}`);
  }

  private async kill(): Promise<void> {
    const { stage, spare } = this;
    await stage.prompt('admin', `kill -9 ${spare.pid}    # the worker of ${SPARE}`);
    spare.kill('SIGKILL');
    await stage.say('The cluster gives the worker ten seconds to come back. Other work goes on meanwhile.');
  }

  private async scale(): Promise<void> {
    const { stage } = this;
    await stage.say('No node has the label that this array asks for, so the autoscaler launches two.');
    stage.write('burst.yaml', NODE_TYPE);
    await stage.berth('admin', 'apply -f burst.yaml');
    await stage.berth(
      'vision',
      'run --name build --array 2 --cpu 2 --selector pool=burst --shell',
      'echo "built on $BERTH_NODE"; sleep 1',
    );
    await stage.say('When the new nodes have been idle for two seconds, the autoscaler ends them.');
    await stage.until(
      'the idle instances to end',
      async () => (await stage.client.query('scale.status', {})).instances.length === 0,
    );
    await stage.berth('admin', 'scale status');
  }

  private async repair(): Promise<void> {
    const { stage } = this;
    await stage.running(this.replicas, 3, ({ node }) => node !== SPARE);
    await stage.say(
      `${SPARE} is dead, and the replica that ran there has moved to another node.`,
      "The sweep's tasks on it wait out their lease first, so that none can run twice at once.",
    );
    await stage.berth('speech', 'group show serving');
    await stage.berth('admin', 'shares');
  }

  private async escalate(): Promise<void> {
    const { stage } = this;
    await stage.say('This task reserves too little memory, is killed for that, and runs again with more.');
    const job = await stage.berth(
      'speech',
      'run --detach --name index --memory 16Mi --max-memory 1Gi -- perl -e',
      LOAD_INDEX,
    );
    await stage.running(job, 1, ({ resources }) => resources.memoryBytes > INDEX_BYTES);
    await stage.berth('speech', `why ${job}`);
  }

  private async audit(): Promise<void> {
    await this.stage.say('Every decision above is in the ledger. A separate checker replays the ledger.');
    await this.stage.berth('admin', 'audit verify');
  }
}
