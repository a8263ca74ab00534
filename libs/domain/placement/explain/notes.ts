import { formatBytes } from '#contracts';
import type { Cluster } from '../../cluster/index.js';
import type { Cause } from '../nodes/causes.js';
import type { Vacancy } from '../nodes/vacancy.js';
import { isJob, type Work } from '../queue/work.js';

const MAX_NOTES = 5;

const PAUSES = {
  'shutting-down': 'it was shutting down',
  'task-limit': 'it was at its task limit',
  unacknowledged: 'it did not answer a dispatch',
  load: 'it had too little free memory',
};

function noteOn(cluster: Cluster, vacancy: Vacancy, cause: Cause | undefined): string | undefined {
  const { node, withheldBytes = 0, reportedBytes = 0 } = vacancy;
  const pause = cluster.nodes.get(node)?.pause;
  if (cause === 'paused' && pause) {
    const { reason, neededBytes, freeBytes } = pause;
    const figures =
      neededBytes === undefined || freeBytes === undefined
        ? ''
        : ` (${formatBytes(neededBytes)} needed, ${formatBytes(freeBytes)} free)`;
    return `${node} is paused: ${PAUSES[reason]}${figures}`;
  }
  if (cause === 'withheld')
    return `${node} gets no reservation of ${formatBytes(withheldBytes)} or more until it reports that much free`;
  return cause === 'veto' ? `${node} last reported ${formatBytes(reportedBytes)} of free memory` : undefined;
}

/** The figures behind the first few pauses, withheld sizes and vetoes. */
export function workerNotes(
  cluster: Cluster,
  verdicts: readonly (readonly [Vacancy, Cause | undefined])[],
): string[] {
  return [...new Set(verdicts.flatMap(([vacancy, cause]) => noteOn(cluster, vacancy, cause) ?? []))].slice(
    0,
    MAX_NOTES,
  );
}

export function workNotes({ of, lane: { ask, obstacle } }: Work): string[] {
  const memoryBytes = ask.demands[0]?.memoryBytes ?? 0;
  const isRaised = isJob(of) && memoryBytes !== of.spec.demand.memoryBytes;
  return [
    ...(isRaised ? [`its memory was raised to ${formatBytes(memoryBytes)} after it ran out`] : []),
    ...(obstacle === 'gave-up'
      ? ['the search for an arrangement gave up; it runs again when room frees']
      : []),
  ];
}

export const TOO_LARGE =
  'its seats and devices do not fit in one message; split it, or ask for fewer devices';
