import { afterEach, expect, it, onTestFinished, vi } from 'vitest';
import {
  GENESIS,
  jobInput,
  parse,
  parseEvent,
  type LedgerEntry,
  type OperationName,
  type Reply,
} from '#contracts';
import { startTimeline, submitJob } from '#domain/cluster';
import { randomId, systemClock } from '#runtime';
import type { Call } from './call.js';
import { Gcs } from './gcs.js';
import { handlers } from './handlers/index.js';

const TOKEN = 'admin-token';
const JOB = { command: ['true'] };
const codeOf = (reply: Reply) => (reply.ok ? 'ok' : reply.error.code);
const slip = (): never => {
  throw new Error('a slip');
};

afterEach(() => void vi.restoreAllMocks());

/** A gcs in which `node.undrain` has this handler, on a store that keeps only events. */
async function start(handler: (call: Call) => Promise<unknown>) {
  vi.spyOn(handlers, 'node.undrain').mockImplementation((_, call) => handler(call) as never);
  const entries: LedgerEntry[] = [];
  const store = {
    acquire: async () => ({ ...(entries.at(-1) ?? GENESIS), epoch: 1 }),
    renew: async () => true,
    resign: async () => undefined,
    append: async (_, batch) => entries.push(...batch.entries) >= 0,
    read: async (after) => entries.slice(after),
    findReplies: async () => [],
    findSnapshot: async () => undefined,
    snapshotChunk: () => Promise.reject(new Error('connection refused')),
  };
  const log = { info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const gcs = new Gcs({
    host: { clock: systemClock, log, randomId },
    settings: { adminToken: TOKEN, serviceToken: 'service-token' },
    store,
    history: { latest: async () => [], deleteSome: async () => false, lastKept: async () => undefined },
    stored: {},
    termBegan: () => ({ committed: () => undefined }),
  });
  gcs.start();
  onTestFinished(() => gcs.stop());
  const send = (name: OperationName, input: object, key?: string) =>
    gcs.handle(name, { token: TOKEN, input, key });
  await vi.waitUntil(async () => (await send('whoami', {})).ok, 60_000);
  return { logged: log.error, send, types: () => entries.map((entry) => parseEvent(entry).type) };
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
    const { logged, send, types } = await start(handler);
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
  const { logged, send } = await start((call) => call.term.ports.store.snapshotChunk(1, 0));
  expect(await send('node.undrain', { node: 'n' })).toMatchObject({
    error: { retryable: true, message: expect.stringContaining('cannot use its database') },
  });
  expect(logged).not.toHaveBeenCalled();
});

it('lets timers run during a long decision, and shows nobody half of it', async () => {
  const EVENTS = 2000;
  let seenMeanwhile: Promise<Reply> | undefined;
  const { send, types } = await start((call) =>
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
