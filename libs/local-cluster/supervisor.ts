import { createHash } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { BerthError } from '#contracts';
import { isAlive, kill, launch, logTail, rotateLog, terminate, type Program } from '#servers';
import type { ClusterFolder, RunningProcess } from './folder.js';
import { isOfEarlierRelease, RELEASE } from './release.js';

const CHECK_INTERVAL_MS = 100;
/** A process that ends sooner than this is restarted more slowly each time. */
const STEADY_MS = 10_000;
const LONGEST_BACKOFF_MS = 5000;
const FAILURES_TO_REPORT = 3;
export const STOP_GRACE_MS = 15_000;

export interface Supervised extends Program {
  /** Settings that it gets when it starts, but that are not worth a restart. */
  startEnv?: Record<string, string>;
  /** It takes over the tasks of a predecessor that was killed, as a worker does. */
  adoptsTasks?: boolean;
}

interface Slot {
  wanted?: Supervised;
  running?: RunningProcess;
  /** The start or stop in progress. */
  step?: Promise<void>;
  startedAtMs: number;
  notBeforeMs: number;
  failures: number;
}

function fingerprintOf({ command, args, env }: Program): string {
  return createHash('sha256')
    .update(JSON.stringify([command, args, env]))
    .digest('hex');
}

/** Keeps a set of programs running. It takes over those that an earlier supervisor left alive. */
export class Supervisor {
  private readonly slots = new Map<string, Slot>();
  private timer?: NodeJS.Timeout;
  private halted = false;
  /** Names of processes that are left as they are, dead or alive. */
  readonly held = new Set<string>();

  constructor(private readonly folder: ClusterFolder) {
    for (const running of folder.read('processes')?.running ?? [])
      if (isAlive(running)) this.slot(running.name).running = running;
  }

  /** Starts what is new, restarts what has changed and stops what is not listed. */
  want(programs: Supervised[]): void {
    for (const slot of this.slots.values()) slot.wanted = undefined;
    for (const wanted of programs) this.slot(wanted.name).wanted = wanted;
    this.forgive();
    this.timer ??= setInterval(() => this.check(), CHECK_INTERVAL_MS);
    this.check();
  }

  /** Forgets earlier failures, so that what is dead starts without delay. */
  forgive(): void {
    for (const slot of this.slots.values()) Object.assign(slot, { failures: 0, notBeforeMs: 0 });
  }

  running(name: string): RunningProcess | undefined {
    const running = this.slots.get(name)?.running;
    return running && isAlive(running) ? running : undefined;
  }

  all(): RunningProcess[] {
    return [...this.slots.keys()].flatMap((name) => this.running(name) ?? []);
  }

  /**
   * The first process that is not as wanted and ready. Throws about one that keeps failing or has halted.
   * Given its last answer, it asks that one first, and so leaves the others in peace while that one starts.
   */
  async awaited(
    names = [...this.slots.keys()].filter((name) => !this.held.has(name)),
    last?: string,
  ): Promise<string | undefined> {
    const failing = names.find(
      (name) => this.slot(name).failures >= FAILURES_TO_REPORT && !this.running(name),
    );
    if (failing) throw this.startFailure(failing);
    for (const name of names.toSorted((a, b) => Number(b === last) - Number(a === last))) {
      const { wanted, step } = this.slot(name);
      if (step || this.running(name)?.fingerprint !== (wanted && fingerprintOf(wanted))) return name;
      const ready = await wanted?.isReady().catch((error: Error) => {
        throw error instanceof BerthError && error.code === 'halted' ? this.startFailure(name) : error;
      });
      if (ready === false) return name;
      // It does start, whatever ended it before.
      this.slot(name).failures = 0;
    }
    return undefined;
  }

  /** Starts nothing more, and returns what is running. */
  async halt(): Promise<RunningProcess[]> {
    this.halted = true;
    clearInterval(this.timer);
    await Promise.all([...this.slots.values()].map(({ step }) => step));
    return this.all();
  }

  private startFailure(name: string): BerthError {
    const file = this.folder.logFile(name);
    return new BerthError('start-failed', `${name} does not start. The end of ${file}:\n${logTail(file)}`);
  }

  private slot(name: string): Slot {
    const slot = this.slots.get(name) ?? { startedAtMs: -Infinity, notBeforeMs: 0, failures: 0 };
    this.slots.set(name, slot);
    return slot;
  }

  private check(): void {
    for (const [name, slot] of this.slots) {
      if (this.halted || slot.step || this.held.has(name)) continue;
      slot.step = this.mend(name, slot)
        ?.catch((error: Error) => this.failed(name, slot, error.message))
        .finally(() => (slot.step = undefined));
    }
  }

  private mend(name: string, slot: Slot): Promise<void> | undefined {
    const { wanted, running } = slot;
    if (running && !isAlive(running)) {
      slot.running = undefined;
      if (performance.now() - slot.startedAtMs > STEADY_MS) slot.failures = 0;
      this.failed(name, slot, `process ${running.pid} ended`);
    } else if (running && wanted?.adoptsTasks && isOfEarlierRelease(running)) {
      return this.handOver(slot, running, wanted);
    } else if (running && running.fingerprint !== (wanted && fingerprintOf(wanted))) {
      return terminate(running, running.stopSignal, STOP_GRACE_MS).then(() => (slot.running = undefined));
    } else if (running) {
      quietly(() => rotateLog(this.folder.logFile(name)));
    }
    return !slot.running && wanted && performance.now() >= slot.notBeforeMs
      ? this.start(slot, wanted)
      : undefined;
  }

  /** Tasks outlive their worker only briefly, so the successor is prepared first. */
  private async handOver(slot: Slot, running: RunningProcess, successor: Supervised): Promise<void> {
    await successor.prepare?.();
    if (this.halted) return;
    await kill(running);
    slot.running = undefined;
  }

  private async start(slot: Slot, program: Supervised): Promise<void> {
    const { name, stopSignal } = program;
    await program.prepare?.();
    if (this.halted || this.held.has(name) || slot.wanted !== program) return;
    quietly(() => rotateLog(this.folder.logFile(name)));
    slot.startedAtMs = performance.now();
    const env = { ...program.startEnv, ...program.env };
    const id = await launch({ ...program, env }, this.folder.logFile(name));
    if (!id) throw new Error('it ended at once');
    slot.running = { ...id, name, stopSignal, fingerprint: fingerprintOf(program), release: RELEASE };
    this.folder.write('processes', { running: this.all() });
  }

  private failed(name: string, slot: Slot, cause: string): void {
    if (this.halted) return;
    slot.notBeforeMs = performance.now() + Math.min(100 * (2 ** slot.failures++ - 1), LONGEST_BACKOFF_MS);
    const line = JSON.stringify({ time: Date.now(), name: 'supervisor', msg: `${name}: ${cause}` });
    quietly(() => appendFileSync(this.folder.logFile(name), `${line}\n`, { mode: 0o600 }));
  }
}

/** A full disk must not stop the supervisor, and there is nowhere to log that a log failed. */
function quietly(writeLog: () => void): void {
  try {
    writeLog();
  } catch {
    // Nothing else depends on it.
  }
}
