import type { EventData } from '#contracts';
import type { MachineObserver, Task } from '../cluster/machine.js';
import { scriptOf } from '../cluster/script.js';
import type { World } from '../world/world.js';
import type { Witness } from './witness.js';

/** The hardware that a device stands for. The FPGA is offered whole and as its two halves. */
function partsOf(device: string): string[] {
  return device.endsWith('/whole')
    ? [0, 1].map((half) => device.replace(/whole$/, `half-${half}`))
    : [device];
}

const taskOf = ({ launch: { fixedEnv } }: Task): string =>
  `${fixedEnv.BERTH_JOB_ID}/${fixedEnv.BERTH_TASK_INDEX}`;

/** Compares what the machines really ran with their hardware and with the ledger. */
export class TaskCheck implements MachineObserver {
  private readonly starts = new Map<string, number>();
  private readonly succeeded = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly witness: Witness,
  ) {}

  started(task: Task, live: Task[]): void {
    const { attempt, fixedEnv } = task.launch;
    this.world.note(fixedEnv.BERTH_NODE ?? '', `starts ${attempt} on [${fixedEnv.BERTH_DEVICES}]`);
    this.starts.set(taskOf(task), (this.starts.get(taskOf(task)) ?? 0) + 1);
    const usedMillis = new Map<string, number>();
    for (const { launch, script } of live) {
      for (const part of launch.fixedEnv.BERTH_DEVICES?.split(',').filter(Boolean).flatMap(partsOf) ?? []) {
        const used = (usedMillis.get(part) ?? 0) + (script.shareMillis ?? 1000);
        usedMillis.set(part, used);
        if (used > 1000)
          this.world.fail(`with ${attempt}, live processes use ${used} thousandths of ${part}`);
      }
    }
  }

  ended({ launch, end }: Task): void {
    this.world.note(launch.fixedEnv.BERTH_NODE ?? '', `${launch.attempt} is gone: ${JSON.stringify(end)}`);
    if (end?.exitCode === 0) this.succeeded.add(launch.attempt);
  }

  end(): void {
    const { world, witness } = this;
    const submitted = new Map<string, EventData<'job.submitted'>['spec']>();
    for (const { type, data } of witness.events) {
      if (type === 'job.submitted') {
        submitted.set(data.job, data.spec);
        if (data.spec.atMostOnce) this.checkStarts(data);
      } else if (type === 'attempt.ended' && data.exitCode === 0 && !this.succeeded.has(data.attempt)) {
        world.fail(`the ledger says that ${data.attempt} succeeded, but no process did`);
      } else if (type === 'job.ended' && data.state === 'FAILED') {
        const spec = submitted.get(data.job);
        const mayFail = spec && (spec.atMostOnce || spec.timeoutMs || scriptOf(spec.command).exitCode);
        if (!mayFail)
          world.fail(`job ${data.job} failed through no fault of its own: ${JSON.stringify(data.failure)}`);
      }
    }
  }

  private checkStarts({ job, spec }: EventData<'job.submitted'>): void {
    if (this.witness.lost.some(({ type, data }) => type === 'attempt.cleared' && data.job === job)) return;
    for (let task = 0; task < spec.tasks; task++)
      if ((this.starts.get(`${job}/${task}`) ?? 0) > 1)
        this.world.fail(`the at-most-once task ${job}/${task} started more than once`);
  }
}
