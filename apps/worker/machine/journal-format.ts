import { z } from 'zod';
import { attemptReport, BerthError, count, id, imageDigest, warning } from '#contracts';
import type { JournalEntry } from '../core/index.js';
import { decodeAs } from './read-text.js';

export const VERSION = 1;

const processIdentity = z.object({ pid: z.int().positive(), ticks: count, boot: z.string() });
const stopCause = z.enum(['STOPPED', 'TIMEOUT']);
export type StopCause = z.infer<typeof stopCause>;

/** When it was handed to its keeper, by the wall clock and by the boot's. */
const launched = z.object({ atMs: count, uptimeMs: z.number() });

/** What the machine needs in order to find an attempt's processes again, and to tell how it ended. */
const processNote = z.object({
  keeper: processIdentity.optional(),
  leader: processIdentity.optional(),
  /** Those that lead another process group than the leader's. */
  groupLeaders: z.array(processIdentity).optional(),
  /** Release 0.1.0 did not note it. */
  launched: launched.optional(),
  /** What it reserved. Older releases did not note it. */
  cpuMillis: count.optional(),
  /** Why it was signalled. */
  stopping: stopCause.optional(),
  /** The most memory that it had been seen with. */
  peakBytes: count.optional(),
  /** The peak at which the worker killed it. */
  oomBytes: count.optional(),
  gpus: z.array(z.object({ uuid: z.string(), shared: z.boolean().optional() })).optional(),
  /** For how long its GPUs were sampled, how much of that they were busy, and the most memory that it had on them. */
  gpuTally: z
    .object({
      sampledMs: z.number(),
      busyMs: z.number(),
      shared: z.boolean().optional(),
      peakBytes: count.optional(),
    })
    .optional(),
  /** Why the worker killed it as a start that failed. */
  failure: z.string().optional(),
  /** The free port that it was given. */
  port: count.optional(),
});
export type ProcessNote = z.infer<typeof processNote>;

const journalEntry = z.object({
  attempt: id,
  memoryBytes: count,
  graceMs: count,
  timeoutMs: count.optional(),
  warning: warning.optional(),
  leaseMs: count.optional(),
  imageDigest: imageDigest.optional(),
  startedAtMs: count,
  ended: attemptReport.options[3].optional(),
}) satisfies z.ZodType<JournalEntry>;

/** What a keeper holds for the next worker, whose journal may be gone. */
export const memo = z.object({
  entry: journalEntry,
  launched,
  port: count.optional(),
  cpuMillis: count.optional(),
});
export type Memo = z.infer<typeof memo>;

const header = z.object({
  version: z.literal(VERSION),
  id,
  /** The boot in which writes that were never synced may have followed. Absent after an orderly close. */
  boot: z.string().optional(),
  /** Where it was last opened, and how many reboots its lock had outlasted by then. */
  opened: z.object({ boot: z.string(), lock: z.string(), reboots: count.optional() }).optional(),
  /** How many entries it had ever had, less those that follow this line. */
  starts: count.optional(),
});
export type Header = z.infer<typeof header>;

/** Each line of the file. Later ones override earlier ones. */
const line = z.union([
  z.object({ header }),
  // Release 0.1.0 kept `stopping` here.
  z.object({ put: journalEntry.extend({ stopping: stopCause.optional() }) }),
  z.object({ note: processNote, attempt: id }),
  z.object({ remove: id }),
]);
export type Line = z.infer<typeof line>;

const laterHeader = z.object({ header: z.object({ version: z.int().gt(VERSION) }) });

export function encodeLines(lines: Line[]): Buffer {
  return Buffer.from(lines.map((each) => `${JSON.stringify(each)}\n`).join(''));
}

/** A damaged line is undefined. A last line without its end was cut short, and nothing was done on its word. */
export function decodeLines(text: string, path: string): (Line | undefined)[] {
  const texts = text.split('\n').slice(0, -1);
  const later = decodeAs(laterHeader, texts[0] ?? '');
  if (later)
    throw new BerthError(
      'invalid',
      `${path} is of version ${later.header.version}; this worker reads ${VERSION}`,
    );
  return texts.map((each) => decodeAs(line, each));
}
