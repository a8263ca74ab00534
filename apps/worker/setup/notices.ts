import { existsSync } from 'node:fs';
import { type Host, repeat } from '#runtime';
import type { Worker } from '../core/index.js';
import type { WorkerOptions } from './options.js';

const NOTICE_POLL_MS = 1000;

/** Turns signals and the preemption file into drains. */
export function heedNotices({ clock, log }: Host, worker: Worker, options: WorkerOptions): void {
  let terminated = false;
  const stop = (): void => {
    log.info({}, 'stopping tasks and leaving');
    worker.stop();
  };
  const terminate = (): void => {
    if (terminated) return stop();
    terminated = true;
    log.info({ deadlineMs: options.drainDeadline }, 'draining; signal again to stop tasks now');
    worker.drain('shutdown', options.drainDeadline);
  };
  const preempt = (): void => {
    log.warn({ deadlineMs: options.preemptionDeadline }, 'preemption notice; draining');
    worker.drain('preemption', options.preemptionDeadline);
  };
  process.on('SIGINT', stop).on('SIGTERM', terminate).on('SIGUSR2', preempt);

  const { preemptionFile } = options;
  if (preemptionFile === undefined) return;
  const stopWatching = repeat(clock, NOTICE_POLL_MS, () => {
    if (!existsSync(preemptionFile)) return;
    stopWatching();
    preempt();
  });
}
