// The sentences of `berth why` about a job's output and results, and what it used.
import {
  counted,
  formatBytes,
  formatJobUsage,
  type EndedAttemptSummary,
  type JobSummary,
  type OutputStream,
} from '#contracts';
import { formatInstant } from './explain.js';

/** What the limit on stored output has cut from one stream of an attempt. */
export interface OutputGap {
  task: number;
  number: number;
  stream: OutputStream;
  offset: number;
  bytes: number;
}

const STREAMS = { stdout: 'standard output', stderr: 'standard error' };

export function tellGaps(gaps: readonly OutputGap[], limit: number): string[] {
  if (gaps.length === 0) return [];
  const shown = gaps.slice(0, limit).map(({ task, number, stream, offset, bytes }) => {
    const cut = `bytes ${offset} to ${offset + bytes - 1} (${formatBytes(bytes)})`;
    return `Task ${task}, attempt ${number}: ${cut} of its ${STREAMS[stream]} are not stored.`;
  });
  const more = gaps.length > limit ? 'More gaps are left out. ' : '';
  return [
    ...shown,
    `${more}Past the setting BERTH_OUTPUT_LIMIT of gcs, only a stream's start and end are stored.`,
  ];
}

/** What the attempt left that did not reach the cluster. */
export function tellUnstored(ended: EndedAttemptSummary, nowMs: number): string[] {
  const { task, number, node, lostOutputBytes, results: { kept, lost } = {} } = ended;
  const title = `Task ${task}, attempt ${number}:`;
  const sentences = [];
  if (lostOutputBytes)
    sentences.push(`${title} ${node} could not keep ${formatBytes(lostOutputBytes)} of its output.`);
  if (lost !== undefined) sentences.push(`${title} its results are lost (${lost}).`);
  if (kept) {
    const untilMs = (ended.endedAtMs ?? ended.recordedAtMs) + kept.forMs;
    const until = formatInstant(untilMs);
    const where = `${untilMs > nowMs ? 'stay' : 'stayed'} in ${kept.path} on ${node} until ${until}`;
    sentences.push(`${title} its results were not stored (${kept.cause}), and ${where}.`);
  }
  return sentences;
}

/** The sums say nothing of a single task that its attempts do not, but for what there is to fetch. */
export function tellDelivery({ id, tasks, delivery = {} }: JobSummary): string[] {
  const {
    resultTasks,
    resultFiles = 0,
    resultBytes = 0,
    keptTasks,
    lostResultTasks,
    lostOutputBytes,
  } = delivery;
  const sentences = [];
  if (tasks.total > 1) {
    if (lostOutputBytes)
      sentences.push(`In all, nodes could not keep ${formatBytes(lostOutputBytes)} of output.`);
    if (keptTasks) sentences.push(`The results of ${counted(keptTasks, 'task')} were left on nodes.`);
    if (lostResultTasks) sentences.push(`The results of ${counted(lostResultTasks, 'task')} are lost.`);
  }
  if (resultTasks) {
    const from = tasks.total > 1 ? ` from ${counted(resultTasks, 'task')}` : '';
    const size = `${counted(resultFiles, 'file')} (${formatBytes(resultBytes)})`;
    sentences.push(`Results: ${size}${from}. Get them with "berth fetch ${id}".`);
  }
  return sentences;
}

export function tellUsage({ usage, tasks, endedAtMs }: JobSummary): string[] {
  if (!usage) return [];
  const subject = endedAtMs === undefined ? 'Attempts that have ended' : tasks.total > 1 ? 'Its tasks' : 'It';
  return [`${subject} used ${formatJobUsage(usage)}.`];
}
