import pLimit, { type LimitFunction } from 'p-limit';
import { BerthError, fileKeys, type Checked } from '#contracts';
import { reject, retryJobs, type KnownJob, type RetryFindings } from '#domain/cluster';
import type { Call, Handlers } from '../call.js';
import type { Term } from '../term.js';
import { RetrySearch } from './retry-search.js';
import { noticesOnJobs } from './notices.js';
import { checkDemands } from './validation.js';

const QUEUED_RETRIES = 1000;

/**
 * A retry reads before its turn, and another one in between could run the same tasks. Only this handler adds to a line,
 * and only a term's own writer commits. So a term takes its retries one at a time, and none has to start over.
 */
const queues = new WeakMap<Term, LimitFunction>();

function inTurn<T>(term: Term, retry: () => Promise<T>): Promise<T> {
  const queue = queues.get(term) ?? pLimit(1);
  queues.set(term, queue);
  if (queue.pendingCount >= QUEUED_RETRIES) reject('busy', 'too many retries are queued; try again soon');
  return queue(retry);
}

/** The stored files that the caller needs to submit the job, each with what to say if it is not there. */
function* filesOf({ owner, spec }: KnownJob, actor: string): Generator<[key: string, missing: BerthError]> {
  const gone = (code: string, what: string): BerthError =>
    new BerthError(code, `the cluster no longer keeps its ${what}; submit it anew`);
  if (spec.workdir) yield [fileKeys.workdir(spec.workdir), gone('unknown-workdir', 'shipped folder')];
  if (spec.parameters)
    yield [fileKeys.parameters(spec.parameters.digest), gone('unknown-parameters', 'parameters')];
  if (!spec.environment) return;
  yield [
    fileKeys.environment(actor, spec.environment),
    owner === actor
      ? gone('unknown-environment', 'exported environment')
      : new BerthError('forbidden', `it carries the environment of ${owner}, who alone can retry it`),
  ];
}

async function find(call: Call, request: Checked<'job.retry'>): Promise<RetryFindings> {
  const { actor, role, session } = call.caller;
  const { stored } = call.term.ports;
  const search = new RetrySearch(call);
  const unsuccessful = await search.run(request.job, request.downstream);
  const isStored = new Map<string, boolean>();
  const missing = new Map<string, BerthError>();
  for (const job of search.candidates) {
    for (const [key, refusal] of filesOf(job, actor)) {
      if (!isStored.has(key)) isStored.set(key, await stored.hasFile(key));
      if (!isStored.get(key)) missing.set(job.id, refusal);
    }
  }
  const readers = [...search.candidates].flatMap(({ id, spec }) => (spec.stdin ? id : []));
  const hadInput = readers.length > 0 ? await stored.hadInput(readers) : new Map<string, boolean>();
  return {
    jobs: search.jobs,
    unsuccessful,
    missing,
    hadInput,
    isAdministrator: role === 'administrator',
    onlyOwn: session !== undefined,
  };
}

export const retryHandlers: Handlers<'job.retry'> = {
  'job.retry'(request, call) {
    checkDemands(call.caller, [request]);
    return inTurn(call.term, async () => {
      // A refusal is left for the decision, so that a command that is sent again gets its first reply.
      const found = await find(call, request).catch((error: unknown) => {
        if (error instanceof BerthError && error.code === 'too-large') return error;
        throw error;
      });
      const result = await call.decide((context) =>
        found instanceof BerthError ? reject(found.code, found.message) : retryJobs(context, request, found),
      );
      const jobs = [...result.retries.map(({ job }) => job), ...result.downstream];
      return { ...result, notices: [...result.notices, ...noticesOnJobs(call, jobs)] };
    });
  },
};
