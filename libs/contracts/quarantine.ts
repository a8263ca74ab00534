import { z } from 'zod';
import { ending } from './attempt.js';
import { count, instantMs } from './names.js';

/** Why a job is kept off a node. */
export const exclusionReason = z.enum(['cannot-start', 'keeps-failing']);
export type ExclusionReason = z.infer<typeof exclusionReason>;

/** A job's latest failure on a node. */
const strike = ending
  .pick({ reason: true, exitCode: true, signal: true, message: true, noImage: true })
  .extend({
    job: z.string(),
    project: z.string(),
    owner: z.string(),
    /** Of the event that recorded the failure. */
    position: count,
    placedAtMs: instantMs,
    endedAtMs: instantMs,
    /** The job has done on another node what it failed to do on this one. */
    confirmed: z.boolean(),
  });
export type Strike = z.infer<typeof strike>;

/** Tells a node's quarantines apart. */
export const quarantineScope = z.strictObject({
  reason: z.enum(['failures', 'health']),
  /** Present when it keeps away only this owner's work, since the evidence is all theirs. */
  owner: z.string().optional(),
});
export type QuarantineScope = z.infer<typeof quarantineScope>;

export const quarantine = quarantineScope.extend({
  /** What the worker's health command found. */
  problem: z.string().optional(),
  strikes: z.array(strike).optional(),
  /** When a quarantine for failures is next looked at. */
  untilMs: instantMs.optional(),
  /** The one attempt with which the node is being tried, and how many such there have been. */
  probe: z.strictObject({ attempt: z.string(), number: count }).optional(),
});

/** On probation it lets one task of each owner through. */
export const quarantineState = quarantine.extend({ probation: z.literal(true).optional() });
export type Quarantine = z.infer<typeof quarantineState>;

const SHOWN_STRIKES = 3;

function formatStrike({ job, reason, exitCode, signal }: Strike): string {
  if (reason !== 'EXITED') return `${job} ${reason === 'TIMEOUT' ? 'timed out' : 'could not start'}`;
  return `${job} ${signal ? `got ${signal}` : `exited ${exitCode}`}`;
}

export function formatQuarantine({ owner, problem, strikes = [], probation }: Quarantine): string {
  const state = `${probation ? 'on probation' : 'quarantined'}${owner ? ` for ${owner}` : ''}`;
  const failures = strikes.slice(-SHOWN_STRIKES).map(formatStrike).join(', ') || 'jobs kept failing';
  return `${state}: ${problem ?? failures}`;
}
