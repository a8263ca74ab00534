import { spawn } from 'node:child_process';
import { formatDuration, healthProblem } from '#contracts';
import { systemClock } from '#runtime';
import type { HealthCheck } from '../core/index.js';
import { signalAll } from './processes.js';

const KEPT_CHARACTERS = 8192;
/** A process that has left the command's group can hold its output open. */
const LAST_OUTPUT_MS = 200;

export interface HealthSettings {
  line: string;
  intervalMs: number;
  timeoutMs: number;
}

function problemOf(outcome: string, output: string): string {
  const lastLine = output
    .trim()
    .split(/[\r\n]/)
    .at(-1)
    ?.trim();
  return `the health command ${outcome}${lastLine ? `: ${lastLine}` : ''}`
    .slice(0, healthProblem.maxLength ?? undefined)
    .replace(/\p{Control}/gu, ' ')
    .replace(/\p{Surrogate}/gu, '?');
}

/** The operator's line for /bin/sh. Each run has a process group of its own, of which nothing outlives it. */
export class HealthCommand implements HealthCheck {
  readonly intervalMs: number;
  private group: number | undefined;

  constructor(private readonly settings: HealthSettings) {
    this.intervalMs = settings.intervalMs;
  }

  run(): Promise<string | undefined> {
    return this.runOnce().catch((error: Error) => problemOf('cannot start', error.message));
  }

  kill(): void {
    if (this.group !== undefined) signalAll([-this.group], 'SIGKILL');
    this.group = undefined;
  }

  private runOnce(): Promise<string | undefined> {
    const { line, timeoutMs } = this.settings;
    return new Promise((resolve, reject) => {
      // One pipe for both streams keeps their order.
      const child = spawn('/bin/sh', ['-c', 'exec /bin/sh -c "$0" 2>&1', line], {
        detached: true,
        stdio: ['ignore', 'pipe', 'ignore'],
      });
      child.on('error', reject);
      if (child.pid === undefined) return;
      this.group = child.pid;
      let output = '';
      child.stdout
        .setEncoding('utf8')
        .on('data', (text: string) => (output = (output + text).slice(-KEPT_CHARACTERS)));
      const outputEnded = new Promise((ended) => child.stdout.on('close', ended));
      const finish = (failure: string | undefined): void => {
        cancelTimeout();
        child.removeAllListeners('exit');
        this.kill();
        setTimeout(() => child.stdout.destroy(), LAST_OUTPUT_MS);
        void outputEnded.then(() => resolve(failure && problemOf(failure, output)));
      };
      // It does not wait for the exit: a process that hangs in a driver outlasts SIGKILL.
      const cancelTimeout = systemClock.after(timeoutMs, () =>
        finish(`ran past its timeout of ${formatDuration(timeoutMs)}`),
      );
      child.on('exit', (code, signal) => {
        if (code === 0) finish(undefined);
        else finish(signal ? `was killed by ${signal}` : `exited with ${code}`);
      });
    });
  }
}
