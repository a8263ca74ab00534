import { hasEnded, type BerthClient } from '#client';
import { BerthError, formatLost, formatPulling, type Explanation, type JobDetail } from '#contracts';
import { note, plain } from '../output/print.js';
import { canRedraw, type Screen } from '../output/screen.js';
import { formatProgress } from './progress.js';

/** A job that starts within this time needs no explanation. */
export const MOMENT_MS = 2000;
export const EXPLAIN_INTERVAL_MS = 30_000;
const FRAME_MS = 250;

/** Nothing if no one can say just now. */
export async function askWhy(client: BerthClient, of: string): Promise<Explanation | undefined> {
  try {
    return await client.query('why', { of, brief: true }, { retryForMs: 0 });
  } catch (error) {
    if (error instanceof BerthError) return undefined;
    throw error;
  }
}

/** Why work waits, or nothing if it does not. */
export async function whyWaiting(client: BerthClient, of: string): Promise<string | undefined> {
  const why = await askWhy(client, of);
  return !why || why.prospect === 'fits' || hasEnded(why as Pick<JobDetail, 'state'>)
    ? undefined
    : why.summary;
}

/** Waits for a job to end, showing its progress, the first pull of its image, the loss of any task, and why it waits whenever none of it runs. */
export async function watch(
  client: BerthClient,
  id: string,
  screen: Screen,
  signal?: AbortSignal,
): Promise<JobDetail> {
  let explainAtMs = performance.now() + MOMENT_MS;
  let told: string | undefined;
  let waitMs = FRAME_MS;
  let toldLost = 0;
  let toldPull: string | undefined;
  for (let finished = 0; ;) {
    const job = await client.query('job.get', { job: id, waitMs }, { retryForMs: Infinity, signal });
    if (hasEnded(job)) {
      screen.show('job', []);
      return job;
    }
    const { lost = 0 } = job;
    if (lost > toldLost) note(`${id}: ${formatLost(lost)}`);
    toldLost = lost;
    if (!toldPull && (toldPull = formatPulling(job))) note(plain(`${id}: ${toldPull}`));
    const { total, running, waiting } = job.tasks;
    const showsProgress = total > 1 && canRedraw('stderr');
    if (showsProgress) screen.show('job', [formatProgress(job.tasks)]);
    waitMs = showsProgress ? FRAME_MS : MOMENT_MS;
    if (running > 0 || total - waiting > finished) explainAtMs = performance.now() + 2 * MOMENT_MS;
    finished = total - waiting - running;
    if (performance.now() < explainAtMs) continue;
    const reason = await whyWaiting(client, id);
    explainAtMs = performance.now() + (reason ? EXPLAIN_INTERVAL_MS : MOMENT_MS);
    if (!reason || reason === told) continue;
    told = reason;
    note(plain(`${id}: ${reason}`));
  }
}
