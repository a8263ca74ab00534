import type { LedgerEvent } from '#contracts';

/** When the event makes something due. gcs looks for that several times a second, which a replay cannot afford. */
export function deadlinesIn({ type, data }: LedgerEvent): (number | undefined)[] | undefined {
  switch (type) {
    case 'node.draining':
      return data.deadlineAtMs === undefined ? [] : [data.deadlineAtMs - data.graceMs, data.deadlineAtMs];
    case 'node.maintenance':
      return [data.atMs];
    case 'attempt.preempted':
      return [data.killAtMs];
    case 'attempt.ended':
    case 'gang.settled':
      return [data.verdict?.notBeforeMs];
    case 'job.excluded':
    case 'node.quarantined':
    case 'node.probation':
    case 'preemption.reserved':
      return [data.untilMs];
    default:
      return undefined;
  }
}
