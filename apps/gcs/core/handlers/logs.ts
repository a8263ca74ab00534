import { LIMITS, type Checked, type Result } from '#contracts';
import { reject } from '#domain/cluster';
import type { Call, Handlers } from '../call.js';
import { endedJob, liveJob } from './jobs.js';

const MAX_LOG_WRITES = 64;

/** A job ends only after its output is stored, so its end is looked up before its output. */
async function readLogs({ job, task, after }: Checked<'job.logs'>, call: Call): Promise<Result<'job.logs'>> {
  const isLive = await call.read((cluster) => liveJob(call, cluster, job) !== undefined);
  if (!isLive) await endedJob(call, job);
  const { chunks, next } = await call.term.ports.logs.read({ job, task, after, maxBytes: LIMITS.pageBytes });
  // Asked after the read, so that what a pruning has left so far never passes for the whole.
  if (!isLive && (await call.term.ports.retention?.isPruned(job)))
    reject(
      'output-pruned',
      `the output of ${job} was pruned: the job ended longer ago than the cluster keeps output`,
    );
  return { chunks, next, done: !isLive && chunks.length === 0 };
}

export const logHandlers: Handlers<'job.logs' | 'logs.append'> = {
  async 'job.logs'(input, call) {
    if (!input.waitMs) return readLogs(input, call);
    // Listening starts before the read, so that output stored between the two is not slept through.
    const news = call.term.waiters.next(`job ${input.job}`, input.waitMs);
    try {
      const page = await readLogs(input, call);
      if (page.done || page.chunks.length > 0) return page;
      await news.arrived;
      return await readLogs(input, call);
    } finally {
      news.cancel();
    }
  },

  async 'logs.append'({ chunks }, { term }) {
    const { logWrites } = term;
    if (logWrites.activeCount + logWrites.pendingCount >= MAX_LOG_WRITES)
      reject('busy', 'too much output waits to be stored');
    await logWrites(() => term.ports.logs.append(chunks));
    for (const { job } of chunks) term.waiters.touch(`job ${job}`);
    term.waiters.wakeTouched();
    return {};
  },
};
