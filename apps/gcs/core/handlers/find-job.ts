// A reference stands for the jobs of the first of these steps that finds any in the caller's projects, live or ended:
//  1. the job with that id;
//  2. the jobs with that name, and the job with that number: `12`, `j12` and `j12-a` find j12-abcdef, and not j123-abcdef;
//  3. the jobs whose ids start with it.
// Each step takes one turn and at most two queries, however many references there are. The live state is read first, so
// that a job which ends meanwhile is seen twice, and not missed.
import {
  type BerthError,
  isWholeJobId,
  LISTED_CANDIDATES,
  numberedPrefix,
  numberOfJob,
  onlyJob,
  type Candidate,
  type Candidates,
} from '#contracts';
import { jobStateOf, type Cluster, type Job } from '#domain/cluster';
import { sees } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { first } from '../paging.js';

/** Of all the references of one call together, unless that leaves fewer than two for each. */
const READ_CANDIDATES = 10_000;

type Found = Candidate & { position: number };

interface Step {
  applies(reference: string): boolean;
  live(cluster: Cluster, references: string[]): Iterable<[reference: string, Job]>;
  /** What to look up among ended jobs. */
  ended: { by: 'key' | 'name' | 'keyPrefix'; valueOf(reference: string): string | undefined }[];
}

const itself = (reference: string): string => reference;

const STEPS: Step[] = [
  {
    applies: (reference) => numberedPrefix(reference) === reference,
    *live({ jobs }, references) {
      for (const reference of references) {
        const job = jobs.get(reference);
        if (job) yield [reference, job];
      }
    },
    ended: [{ by: 'key', valueOf: itself }],
  },
  {
    applies: (reference) => reference !== '' && !isWholeJobId(reference),
    *live({ jobIndex }, references) {
      for (const reference of references) {
        const prefix = numberedPrefix(reference);
        const numbered = prefix && jobIndex.at(numberOfJob(prefix));
        if (numbered && numbered.id.startsWith(prefix)) yield [reference, numbered];
        for (const job of jobIndex.named(reference).reverse()) yield [reference, job];
      }
    },
    ended: [
      { by: 'name', valueOf: itself },
      { by: 'keyPrefix', valueOf: numberedPrefix },
    ],
  },
  {
    applies: (reference) => /^j\d*$/.test(reference),
    *live({ jobs }, references) {
      const wanted = new Set(references);
      const lengths = new Set(references.map(({ length }) => length));
      for (const job of [...jobs.values()].reverse())
        for (const length of lengths)
          if (length < job.id.length && wanted.has(job.id.slice(0, length)))
            yield [job.id.slice(0, length), job];
    },
    ended: [{ by: 'keyPrefix', valueOf: itself }],
  },
];

function candidateOf(job: Job): Found {
  const { id, spec, owner, submittedAtMs, position } = job;
  return { id, name: spec.name, state: jobStateOf(job), owner, submittedAtMs, position };
}

/** For each reference, up to `limit` live jobs and as many ended ones of each lookup, by id. */
async function take(
  call: Call,
  step: Step,
  references: string[],
  limit: number,
): Promise<Map<string, Map<string, Found>>> {
  const found = new Map(references.map((reference) => [reference, new Map<string, Found>()]));
  await call.read((cluster) => {
    for (const [reference, job] of step.live(cluster, references)) {
      const jobs = found.get(reference);
      if (jobs && jobs.size < limit && sees(call.caller, job)) jobs.set(job.id, candidateOf(job));
    }
  });
  for (const { by, valueOf } of step.ended) {
    const values = [...new Set(references.flatMap((reference) => valueOf(reference) ?? []))];
    const ended = await call.term.readModel.jobsOfEach({ by, values, projects: call.caller.projects, limit });
    for (const [reference, jobs] of found)
      for (const { id, name, state, owner, submittedAtMs, position } of ended.get(valueOf(reference) ?? '') ??
        [])
        jobs.set(id, { id, name, state, owner, submittedAtMs, position });
  }
  return found;
}

/** A reference that stands for no job is left out. */
async function candidatesOf(call: Call, references: Iterable<string>): Promise<Map<string, Candidates>> {
  const open = new Set(references);
  const listed = Math.max(2, Math.min(LISTED_CANDIDATES, Math.floor(READ_CANDIDATES / open.size)));
  const candidates = new Map<string, Candidates>();
  for (const step of STEPS) {
    const asked = [...open].filter(step.applies);
    if (asked.length === 0) continue;
    for (const [reference, found] of await take(call, step, asked, listed + 1)) {
      if (found.size === 0) continue;
      const newest = [...found.values()].sort((a, b) => b.position - a.position);
      const jobs = first(newest, listed).map(({ position, ...candidate }) => candidate);
      candidates.set(reference, { jobs, more: found.size > listed });
      open.delete(reference);
    }
  }
  return candidates;
}

const NONE: Candidates = { jobs: [], more: false };

/** For each reference, the id of its job, or why it stands for none or for several. */
export async function findJobs(call: Call, references: string[]): Promise<Map<string, string | BerthError>> {
  const candidates = await candidatesOf(call, references);
  const nowMs = call.term.ports.host.clock.now();
  return new Map(references.map((it) => [it, onlyJob(it, candidates.get(it) ?? NONE, nowMs)]));
}

export const findJobHandlers: Handlers<'job.find'> = {
  async 'job.find'({ reference }, call) {
    await call.confirmLead();
    return (await candidatesOf(call, [reference])).get(reference) ?? NONE;
  },
};
