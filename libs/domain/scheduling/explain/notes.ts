// The figures behind a verdict on nodes or bundles.
import { counted, formatBytes, titleOfWork } from '#contracts';
import { type Group, isJob, type Job, tellKeptOff, tellWhen } from '../../cluster/index.js';
import type { Verdict } from '../../fit/index.js';
import type { Entry } from '../queue/entry.js';
import type { Reservation } from '../reservations/reservation.js';
import type { Inquiry } from './inquiry.js';

const MAX_NOTES = 5;
const PAUSES = {
  'shutting-down': 'it was shutting down',
  'task-limit': 'it was at its task limit',
  unacknowledged: 'it did not answer a dispatch',
  load: 'it had too little free memory',
};

function noteOnWorker(
  { state: { cluster }, nowMs }: Inquiry,
  { node, cause }: Verdict,
  work: Job | Group,
): string | undefined {
  const { name, withheldBytes = 0, reportedBytes = 0, drainsAtMs = 0 } = node;
  if (cause === 'quarantined' || cause === 'excluded')
    return cluster.nodes.has(name) ? tellKeptOff(cluster, work, name) : undefined;
  if (cause === 'maintenance') return `${name} is due for maintenance at ${tellWhen(drainsAtMs, nowMs)}`;
  if (cause === 'other-project') {
    const remedy =
      cluster.nodes.get(name)?.offer.version === undefined
        ? 'upgrade Berth there'
        : 'run its worker as root with --user, or with --allow-mixed-projects';
    return `${name} cannot keep projects apart; its operator can ${remedy}`;
  }
  const pause = cluster.nodes.get(name)?.pause;
  if (cause === 'paused' && pause) {
    const { reason, neededBytes, freeBytes } = pause;
    const figures =
      neededBytes === undefined || freeBytes === undefined
        ? ''
        : ` (${formatBytes(neededBytes)} needed, ${formatBytes(freeBytes)} free)`;
    return `${name} is paused: ${PAUSES[reason]}${figures}`;
  }
  if (cause === 'withheld')
    return `${name} gets no reservation of ${formatBytes(withheldBytes)} or more until it reports that much free`;
  return cause === 'veto' ? `${name} last reported ${formatBytes(reportedBytes)} of free memory` : undefined;
}

/** Of the first few maintenance windows, quarantines, pauses, exclusive nodes, withheld sizes and vetoes. */
export function workerNotes(inquiry: Inquiry, verdicts: readonly Verdict[], work: Job | Group): string[] {
  const notes = new Set<string>();
  for (const verdict of verdicts) {
    const note = noteOnWorker(inquiry, verdict, work);
    if (note !== undefined && notes.add(note).size === MAX_NOTES) break;
  }
  return [...notes];
}

export function entryNotes({ pending: { owner, request }, requestClass }: Entry): string[] {
  const notes = [];
  const memoryBytes = request.demands[0]?.memoryBytes ?? 0;
  if (isJob(owner) && memoryBytes !== owner.spec.demand.memoryBytes)
    notes.push(`its memory was raised to ${formatBytes(memoryBytes)} after it ran out`);
  if (requestClass.obstacle === 'gave-up')
    notes.push('the search for an arrangement gave up; it runs again when room frees');
  return notes;
}

/** The entry's own reservation, and those of others that keep room from it. */
export function reservationNotes(inquiry: Inquiry, entry: Entry, others: readonly Reservation[]): string[] {
  const { owner } = entry.pending;
  const own = inquiry.state.reservations.of(entry.subqueue);
  return [...(own ? [own] : []), ...others].flatMap(({ nodes, bundles, entry: { pending } }) => {
    if (nodes.size + bundles.size === 0) return [];
    const where =
      nodes.size > 0 ? `on ${counted(nodes.size, 'node')}` : `in ${counted(bundles.size, 'bundle')}`;
    const whom =
      pending.owner === owner ? 'it' : titleOfWork(inquiry.referenceTo(pending.owner), owner.project);
    return `room ${where} is reserved for ${whom} as it frees`;
  });
}
