import { randomUUID } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BerthClient } from '#client';
import { fields, frame, readFrames, RELAY } from '#client/node';
import { BerthError, type JobSummary } from '#contracts';
import { EXIT, report } from '../output/errors.js';
import { note } from '../output/print.js';
import { InputWindow } from './input-window.js';
import { Keyboard, sendSizes } from './keyboard.js';
import { TerminalOutput } from './terminal-output.js';
import { isLost, openTunnel, reopenAfterMs, type OpenOptions, type Tunnel } from './tunnel.js';

const CTRL_C = 0x03;
/** A task's first output can arrive before the news of its start. A Ctrl-C in answer to it is for the task. */
const START_NEWS_MS = 500;
/** How long the keys before an escape may take to arrive. */
const LAST_KEYS_MS = 2000;
/** A tunnel that has lasted this long was no failure. */
const STEADY_MS = 10_000;
const QUIET_FAILURES = 3;
/** Node restores the terminal by itself only for SIGINT and SIGTERM. */
const FATAL_SIGNALS = ['SIGHUP', 'SIGQUIT', 'SIGUSR2', 'SIGALRM'] as const;

/**
 * Sends our keys and our size to the terminal of whichever attempt of a job runs, until `release`. It exits the process
 * on the escape, and if the cluster refuses it.
 */
export class HeldTerminal {
  readonly output: TerminalOutput;
  private readonly name = randomUUID();
  private readonly input = new InputWindow(process.stdin);
  private readonly released = new AbortController();
  private readonly keyboard: Keyboard;
  private tunnel?: Tunnel;
  private relay?: Duplex;
  /** The last that was sent keys. */
  private attempt?: string;
  /** When Ctrl-C was pressed, if no task has been reached since. */
  private interruptedAtMs?: number;

  constructor(
    private readonly client: BerthClient,
    private readonly job: string,
  ) {
    this.output = new TerminalOutput(client, job);
    this.keyboard = new Keyboard({
      keys: (keys) => this.type(keys),
      escape: () => void this.leave(),
      error: (error) => this.fail(error),
    });
    for (const signal of FATAL_SIGNALS) process.on(signal, this.die);
    this.follow().catch((error: unknown) => this.fail(error));
  }

  release(): void {
    this.released.abort();
    this.keyboard.release();
    for (const signal of FATAL_SIGNALS) process.off(signal, this.die);
    void this.tunnel?.close();
  }

  private type(keys: Buffer): void {
    this.input.add(keys);
    if (!process.stdin.isTTY || !keys.includes(CTRL_C)) return;
    if (!this.relay) this.interruptedAtMs ??= performance.now();
    if (process.stdout.isTTY) this.output.interrupt();
  }

  private async follow(): Promise<void> {
    const { signal } = this.released;
    const options: OpenOptions = {
      signal,
      retryForMs: Infinity,
      onWait: (_, job) => this.interruptIfAsked(job),
    };
    for (let failures = 0; ; failures++) {
      const tunnel = await openTunnel(this.client, { job: this.job, kind: 'terminal' }, options);
      this.tunnel = tunnel;
      const openedAtMs = performance.now();
      try {
        signal.throwIfAborted();
        await this.sendKeys(tunnel);
      } catch (error) {
        if (!isLost(error) && !(error instanceof BerthError && error.code === 'refused')) throw error;
        if (failures === QUIET_FAILURES)
          note(`keys do not reach ${this.job}: ${error.message}; still trying`);
      } finally {
        this.relay = undefined;
        void tunnel.close();
      }
      if (performance.now() - openedAtMs > STEADY_MS) failures = 0;
      await sleep(reopenAfterMs(failures), undefined, { signal });
    }
  }

  private async sendKeys(tunnel: Tunnel): Promise<void> {
    const relay = await tunnel.connect();
    tunnel.stale.throwIfAborted();
    tunnel.stale.addEventListener('abort', () => relay.destroy(tunnel.stale.reason as Error));
    this.relay = relay;
    this.interruptedAtMs = undefined;
    // An attempt can act on keys and end before it says that it has taken them. The next must not act on them again.
    if (this.attempt !== tunnel.opened.attempt) this.input.forgetSent();
    this.attempt = tunnel.opened.attempt;
    relay.write(frame(RELAY.start, fields(this.name, this.input.offset)));
    relay.once('close', sendSizes(relay));
    this.input.sendTo(relay);
    for await (const { kind, body } of readFrames(relay)) {
      if (kind === RELAY.taken) this.input.taken(Number(body.toString()));
      if (kind === RELAY.problem) throw new BerthError('refused', body.toString());
    }
  }

  /** With no task to take it, Ctrl-C does what it does without a terminal. One that is out of contact may come back. */
  private interruptIfAsked({ lost }: JobSummary): void {
    if (lost) this.interruptedAtMs = undefined;
    if (this.interruptedAtMs === undefined || performance.now() - this.interruptedAtMs < START_NEWS_MS)
      return;
    this.release();
    process.kill(process.pid, 'SIGINT');
  }

  private async leave(): Promise<void> {
    this.keyboard.abandon();
    const untilMs = performance.now() + LAST_KEYS_MS;
    while (!this.input.isEmpty && performance.now() < untilMs) await sleep(20);
    note(`left ${this.job}, which goes on; "berth attach ${this.job}" returns to it`);
    this.release();
    await this.tunnel?.close();
    process.exit(EXIT.failure);
  }

  /** Of the signal itself, as Node crashes if it exits in the ordinary way from a terminal that has hung up. */
  private readonly die = (signal: NodeJS.Signals): void => {
    this.keyboard.abandon();
    this.release();
    void Promise.resolve(this.tunnel?.close()).then(() => process.kill(process.pid, signal));
  };

  private fail(error: unknown): void {
    if (this.released.signal.aborted) return;
    if (error instanceof BerthError && error.code === 'job-ended') return this.release();
    this.keyboard.abandon();
    report(error);
    process.exit();
  }
}
