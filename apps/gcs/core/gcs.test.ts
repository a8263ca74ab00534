import { afterEach, expect, it, onTestFinished, vi } from 'vitest';
import {
  GENESIS,
  jobInput,
  ledgerFormat,
  parse,
  parseEvent,
  type LedgerEntry,
  type OperationName,
  type Reply,
} from '#contracts';
import { emptyCluster, evolve, restoreCluster, startTimeline, submitJob } from '#domain/cluster';
import { liveStateOf } from '#domain/testing';
import { randomId, systemClock } from '#runtime';
import type { Call } from './call.js';
import { Gcs } from './gcs.js';
import { handlers } from './handlers/index.js';
import type { GcsSettings } from './ports.js';

const TOKEN = 'admin-token';
const JOB = { command: ['true'] };
const codeOf = (reply: Reply) => (reply.ok ? 'ok' : reply.error.code);
const slip = (): never => {
  throw new Error('a slip');
};

afterEach(() => void vi.restoreAllMocks());

/** A gcs on a store that keeps only events. */
async function start(settings: Partial<GcsSettings> = {}) {
  const entries: LedgerEntry[] = [];
  const store = {
    acquire: async () => ({ ...(entries.at(-1) ?? GENESIS), epoch: 1 }),
    renew: async () => true,
    resign: async () => undefined,
    append: async (_, batch) => entries.push(...batch.entries) >= 0,
    read: async (after) => entries.slice(after),
    findReplies: async () => [],
    saveSnapshot: vi.fn(),
    findSnapshot: async () => undefined,
    snapshotChunk: () => Promise.reject(new Error('connection refused')),
  };
  const log = { info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const gcs = new Gcs({
    host: { clock: systemClock, log, randomId },
    settings: { adminToken: TOKEN, serviceToken: 'service-token', ...settings },
    store,
    history: { latest: async () => [], deleteSome: async () => false, lastKept: async () => undefined },
    samples: { save: async () => undefined, extents: async () => [] },
    stored: {},
    termBegan: () => ({ committed: () => undefined }),
  });
  gcs.start();
  onTestFinished(() => gcs.stop());
  const send = (name: OperationName, input: object, key?: string) =>
    gcs.handle(name, { token: TOKEN, input, key });
  await vi.waitUntil(async () => (await send('whoami', {})).ok, 60_000);
  return {
    logged: log.error,
    send,
    store,
    entries,
    types: () => entries.map((entry) => parseEvent(entry).type),
  };
}

/** One in which `node.undrain` has this handler. */
function startWith(handler: (call: Call) => Promise<unknown>) {
  vi.spyOn(handlers, 'node.undrain').mockImplementation((_, call) => handler(call) as never);
  return start();
}

it.each<[string, (call: Call) => Promise<unknown>]>([
  ['at once', async () => slip()],
  ['in a read', (call) => call.read(slip)],
  ['after a read of its store', (call) => call.term.ports.store.findSnapshot().then(slip)],
  [
    'while it waits for the state',
    (call) => call.readWhen('events', 60_000, vi.fn(slip).mockReturnValueOnce(false as never), () => ({})),
  ],
  [
    'halfway through its decision',
    (call) =>
      call.decide(function* (context) {
        yield* startTimeline(context);
        slip();
      }),
  ],
  [
    'on a result that cannot be stored',
    (call) =>
      call.decide(function* (context) {
        yield* startTimeline(context);
        return { toJSON: slip };
      }),
  ],
])(
  'logs a handler that throws %s, stores nothing of it and serves the rest of its commit',
  async (_, handler) => {
    const { logged, send, types } = await startWith(handler);
    const before = types();
    const replies = [
      send('job.submit', JOB),
      send('node.undrain', { node: 'n' }, 'key'),
      send('job.submit', JOB),
    ];
    expect((await Promise.all(replies)).map(codeOf)).toEqual(['ok', 'internal', 'ok']);
    expect(types()).toEqual([...before, 'job.submitted', 'job.submitted']);
    expect(logged.mock.calls[0]![0]).toMatchObject({ err: { message: 'a slip' } });
  },
);

it('asks for a retry when it is the database that fails a handler', async () => {
  const { logged, send } = await startWith((call) => call.term.ports.store.snapshotChunk(1, 0));
  expect(await send('node.undrain', { node: 'n' })).toMatchObject({
    error: { retryable: true, message: expect.stringContaining('cannot use its database') },
  });
  expect(logged).not.toHaveBeenCalled();
});

it('lets timers run during a long decision, and shows nobody half of it', async () => {
  const EVENTS = 2000;
  let seenMeanwhile: Promise<Reply> | undefined;
  const { send, types } = await startWith((call) =>
    call.decide(function* (context) {
      setImmediate(() => (seenMeanwhile = send('job.list', { limit: 1, states: ['PENDING'] })));
      const request = parse(jobInput, JOB);
      for (let count = 0; count < EVENTS; count++) yield* submitJob(context, 'p', request);
      return { timerRan: seenMeanwhile !== undefined };
    }),
  );
  const last = types().length + EVENTS;
  expect(await send('node.undrain', { node: 'n' })).toMatchObject({ result: { timerRan: true } });
  expect(await seenMeanwhile).toMatchObject({ position: last, result: { jobs: [{ position: last }] } });
});

it('stores a snapshot of the state at its position, while decisions go on between the chunks', async () => {
  const JOBS = 100;
  const { send, store, entries } = await start({ snapshotEvery: JOBS });
  const large = { command: ['x'.repeat(20_000)], array: 4 };
  const replies = await Promise.all(Array.from({ length: JOBS }, () => send('job.submit', large)));
  const jobs = replies.map(({ result }) => result.job);
  let changes = 0;
  for (; store.saveSnapshot.mock.calls.length === 0; changes++)
    await Promise.all([send('job.cancel', { job: jobs.pop() }), send('job.hold', { job: jobs.at(-10) })]);

  const [{ position, hash }, chunks] = store.saveSnapshot.mock.calls[0]!;
  expect(changes).toBeGreaterThan(2);
  expect(hash).toBe(entries[position - 1]!.hash);
  const replayed = emptyCluster();
  for (const entry of entries.slice(0, position)) evolve(replayed, ledgerFormat.decode(entry));
  expect(replayed.jobs.size).toBe(JOBS);
  expect(liveStateOf(restoreCluster(chunks))).toEqual(liveStateOf(replayed));
});
