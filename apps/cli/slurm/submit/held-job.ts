import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasEnded, toolchainOf, type BerthClient } from '#client';
import { numberOfJob } from '#contracts';
import { describeOutcome } from '../../jobs/outcome.js';
import { RemoteCommand } from '../../tunnels/remote-command.js';
import { readAllocation } from '../allocation.js';
import { refuse, say } from '../messages.js';
import type { Options } from '../options/getopt.js';
import { patienceMs } from '../options/values.js';
import { requestOf, submitRequest } from './request.js';
import { defined, type Variables } from './variables.js';

const INTERRUPTS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
const [FIRST_POLL_MS, LAST_POLL_MS] = [20, 1000];
const QUIET_MS = 1000;
const RELEASE_MS = 10_000;
const PATIENCE = { retryForMs: Infinity };
/** job.bash makes the pipe a moment after it has started. */
const RELEASE =
  'end=$TMPDIR/slurm-end-$BERTH_JOB_ID-0; until [ -p "$end" ]; do sleep 0.05; done; echo "$0" >"$end"';

/** A job that runs nothing by itself, and holds its nodes for the steps of salloc or of an srun outside any job. */
export class HeldJob {
  /** Ours, with the job's SLURM_ variables. */
  environment: Variables = {};
  private readonly folder = mkdtempSync(join(tmpdir(), 'slurm-'));
  private readonly leaving = new AbortController();
  private releasing?: Promise<void>;

  private constructor(
    private readonly client: BerthClient,
    readonly id: string,
  ) {}

  /** Returns once it runs. If it never does, or we are interrupted, it is cancelled. */
  static async start(client: BerthClient, options: Options, name: string, words: string[]): Promise<HeldJob> {
    const request = {
      ...(await requestOf(client, options, name, words)),
      atMostOnce: true,
      toolchain: toolchainOf(process.env),
    };
    const withinMs = options.read('immediate', patienceMs) ?? Infinity;
    const interrupted = new AbortController();
    const interrupt = (): void => interrupted.abort();
    for (const signal of INTERRUPTS) process.once(signal, interrupt);
    const job = new HeldJob(client, await submitRequest(client, options, request));
    try {
      await job.awaitStart(withinMs, interrupted.signal, options.has('quiet'));
      const { allocation, variables } = await readAllocation(client, job.id);
      const outer = Object.entries(process.env).filter(
        ([variable]) => !process.env.SLURM_JOB_ID || !/^SLURMD?_/.test(variable),
      );
      const SLURM_BRIDGE_ALLOCATION = JSON.stringify({ ...allocation, stepLog: join(job.folder, 'steps') });
      job.environment = defined({ ...Object.fromEntries(outer), ...variables, SLURM_BRIDGE_ALLOCATION });
      if (interrupted.signal.aborted) refuse(`job ${numberOfJob(job.id)} was given up`);
      return job;
    } catch (error) {
      job.leave();
      await client.command('job.cancel', { job: job.id });
      throw error;
    } finally {
      for (const signal of INTERRUPTS) process.off(signal, interrupt);
    }
  }

  /** The job ends with the exit code of the work, which is also returned. */
  async use(work: () => Promise<number>): Promise<number> {
    let exitCode = 1;
    try {
      return (exitCode = await work());
    } finally {
      await this.release(exitCode);
    }
  }

  /** Told if the job ends before it is released. */
  onRevoked(tell: () => void): void {
    this.client.wait(this.id, { signal: this.leaving.signal }).then(tell, () => undefined);
  }

  release(exitCode: number): Promise<void> {
    return (this.releasing ??= this.end(exitCode));
  }

  /** The job goes on. */
  leave(): void {
    this.leaving.abort();
    rmSync(this.folder, { recursive: true, force: true });
  }

  private async awaitStart(withinMs: number, interrupted: AbortSignal, isQuiet: boolean): Promise<void> {
    const [job, number, startedAtMs] = [this.id, numberOfJob(this.id), performance.now()];
    let hasTold = isQuiet;
    for (let waitMs = FIRST_POLL_MS; ; waitMs = Math.min(Math.ceil(waitMs * 1.5), LAST_POLL_MS)) {
      const found = await this.client.query('job.get', { job, waitMs }, PATIENCE);
      if (hasEnded(found)) refuse(describeOutcome(found));
      const { tasks } = await this.client.query('task.list', { job, limit: 1 }, PATIENCE);
      if (found.state === 'RUNNING' && tasks[0]?.address && tasks[0].startedAtMs !== undefined) return;
      const waitedMs = performance.now() - startedAtMs;
      if (interrupted.aborted) refuse(`job ${number} was given up`);
      if (waitedMs > withinMs && found.state === 'PENDING') refuse('--immediate: the nodes are busy');
      if (hasTold || waitedMs < QUIET_MS) continue;
      hasTold = true;
      say(`job ${number} queued and waiting for resources; "berth why ${number}" tells why`);
    }
  }

  private async end(exitCode: number): Promise<void> {
    const { client, id: job } = this;
    this.leave();
    const command = new RemoteCommand(client, {
      job,
      task: 0,
      command: ['/bin/sh', '-c', RELEASE, String(exitCode)],
    });
    // An outage is waited out, or the job would keep its nodes. Ctrl-C ends that wait.
    for (const signal of INTERRUPTS) process.removeAllListeners(signal);
    const told = command.start(PATIENCE).then(() => sleep(RELEASE_MS, undefined, { ref: false }));
    const ended = await Promise.race([client.wait(job), told]).catch(() => undefined);
    await command.close();
    if (!ended) await client.command('job.cancel', { job }, PATIENCE);
  }
}
