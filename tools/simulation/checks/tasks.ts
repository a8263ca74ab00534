import type { EventData, SignalName } from '#contracts';
import { holdsRoom } from '#domain/cluster';
import type { MachineObserver, Task } from '../cluster/machine.js';
import { scriptOf } from '../cluster/script.js';
import type { World } from '../world/world.js';
import { AccountCheck } from './accounts.js';
import { taskOf, type CopyCheck } from './copies.js';
import type { DeliveryCheck } from './delivery.js';
import { ImageCheck } from './images.js';
import { SignalCheck } from './signals.js';
import type { Witness } from './witness.js';

/** The hardware that a device stands for. The FPGA is offered whole and as its two halves. */
function partsOf(device: string): string[] {
  return device.endsWith('/whole')
    ? [0, 1].map((half) => device.replace(/whole$/, `half-${half}`))
    : [device];
}

/** Compares what the machines really ran with their hardware and with the ledger. */
export class TaskCheck implements MachineObserver {
  pauses = 0;
  resumes = 0;
  readonly accounts: AccountCheck;
  readonly images: ImageCheck;
  private readonly signals: SignalCheck;
  private readonly succeeded = new Set<string>();
  /** Each is a task, and a node whose defect ended it. */
  private readonly spoiled = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly witness: Witness,
    private readonly copies: CopyCheck,
    private readonly delivery: DeliveryCheck,
  ) {
    this.accounts = new AccountCheck(world, witness);
    this.images = new ImageCheck(world, witness);
    this.signals = new SignalCheck(world, witness);
  }

  started(task: Task): void {
    const { attempt, fixedEnv } = task.launch;
    this.world.note(task.machine.name, `starts ${attempt} on [${fixedEnv.BERTH_DEVICES}]`);
    this.copies.started(task);
    this.delivery.started(task);
    this.images.started(task);
    this.accounts.started(task);
    this.checkRoom(task);
    const { offer, live } = task.machine;
    if (offer.isolation === 'exclusive' && live.some(({ launch }) => launch.project !== task.launch.project))
      this.world.fail(`${attempt} starts beside a live process of another project, on an exclusive machine`);
    const usedMillis = new Map<string, number>();
    for (const { launch, script } of task.machine.live) {
      for (const part of launch.fixedEnv.BERTH_DEVICES?.split(',').filter(Boolean).flatMap(partsOf) ?? []) {
        const used = (usedMillis.get(part) ?? 0) + (script.shareMillis ?? 1000);
        usedMillis.set(part, used);
        if (used > 1000)
          this.world.fail(`with ${attempt}, live processes use ${used} thousandths of ${part}`);
      }
    }
  }

  /** Whichever of its queue the worker has got to, no more of a job's tasks run on a node than the ledger has room for. */
  private checkRoom({ launch, machine }: Task): void {
    const { attempts } = this.witness.cluster;
    const attempt = attempts.get(launch.attempt);
    if (!attempt || this.witness.restores > 0) return;
    const { job, node } = attempt;
    const running = machine.live.filter((it) => attempts.get(it.launch.attempt)?.job === job).length;
    const room = [...node.attempts].filter((it) => it.job === job && holdsRoom(it)).length;
    if (running > room)
      this.world.fail(`with ${launch.attempt}, ${running} tasks of ${job.id} run in the room of ${room}`);
  }

  runs(task: Task): void {
    this.copies.runs(task);
  }

  paused({ launch, machine }: Task): void {
    this.pauses++;
    this.world.note(machine.name, `pauses ${launch.attempt}`);
  }

  resumed({ launch, machine }: Task): void {
    this.resumes++;
    this.world.note(machine.name, `resumes ${launch.attempt}`);
  }

  signalled(task: Task, signal: SignalName): void {
    this.signals.delivered(task, signal);
  }

  ended(task: Task): void {
    const { launch, machine, defect, end } = task;
    if (defect) this.spoiled.add(`${taskOf(task)} ${launch.fixedEnv.BERTH_NODE}`);
    this.world.note(machine.name, `${launch.attempt} is gone: ${JSON.stringify(end)}`);
    if (end?.exitCode === 0) this.succeeded.add(launch.attempt);
  }

  end(): void {
    const { world, witness } = this;
    const submitted = new Map<string, EventData<'job.submitted'>['spec']>();
    const timed = new Set<string>();
    for (const { type, data } of witness.events) {
      if (type === 'job.submitted') {
        submitted.set(data.job, data.spec);
      } else if (type === 'job.updated' && data.timeoutMs) {
        timed.add(data.job);
      } else if (type === 'attempt.ended' && data.exitCode === 0 && !this.succeeded.has(data.attempt)) {
        world.fail(`the ledger says that ${data.attempt} succeeded, but no process did`);
      } else if (type === 'job.ended' && data.state === 'FAILED') {
        const spec = submitted.get(data.job);
        const isLate = data.failure?.reason === 'TIMEOUT' && (spec?.timeoutMs || timed.has(data.job));
        const mayFail = spec && (spec.atMostOnce || isLate || scriptOf(spec.command).exitCode);
        if (!mayFail && !this.spoiled.has(`${data.job}/${data.failure?.task} ${data.failure?.node}`))
          world.fail(`job ${data.job} failed through no fault of its own: ${JSON.stringify(data.failure)}`);
      }
    }
  }
}
