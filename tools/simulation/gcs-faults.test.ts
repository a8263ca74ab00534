import { afterEach, expect, it, vi } from 'vitest';
import type { OperationName, Reply } from '#contracts';
import { startTimeline } from '#domain/cluster';
import type { Call } from '../../apps/gcs/core/call.js';
import { handlers } from '../../apps/gcs/core/handlers/index.js';
import { ADMIN_TOKEN } from './cluster/settings.js';
import { SimulatedCluster } from './cluster/simulated-cluster.js';
import { World } from './world/world.js';

const JOB = { command: ['true'] };
const codeOf = (reply: Reply) => (reply.ok ? 'ok' : reply.error.code);
const slip = (): never => {
  throw new Error('a slip');
};

afterEach(() => void vi.restoreAllMocks());

/** A cluster in which `node.undrain` has this handler. */
async function start(handler: (call: Call) => Promise<unknown>) {
  vi.spyOn(handlers, 'node.undrain').mockImplementation((_, call) => handler(call) as never);
  const world = new World(1);
  const cluster = new SimulatedCluster(world);
  await world.runFor(500);
  const leader = cluster.services.requests.responders[0]!;
  const logged = vi.spyOn(leader.process.host.log, 'error').mockReturnValue();
  const send = (name: OperationName, input: object, key?: string) =>
    leader.handle(name, { token: ADMIN_TOKEN, input, key });
  const types = () => cluster.witness.events.map(({ type }) => type);
  return { world, logged, send, types };
}

it.each<[string, (call: Call) => Promise<unknown>]>([
  ['at once', async () => slip()],
  ['in a read', (call) => call.read(slip)],
  ['after a read of its store', (call) => call.term.ports.store.findSnapshot().then(slip)],
  [
    'while it waits for the state',
    (call) => call.readWhen('events', 1000, vi.fn(slip).mockReturnValueOnce(false as never), () => ({})),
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
    const { world, logged, send, types } = await start(handler);
    const before = types();
    const complaints = vi.spyOn(world, 'fail').mockReturnValue(undefined as never);
    const replies = [
      send('job.submit', JOB),
      send('node.undrain', { node: 'n' }, 'key'),
      send('job.submit', JOB),
    ];
    expect((await world.finish(Promise.all(replies))).map(codeOf)).toEqual(['ok', 'internal', 'ok']);
    expect(types()).toEqual([...before, 'job.submitted', 'job.submitted']);
    expect(logged.mock.calls[0]![0]).toMatchObject({ err: { message: 'a slip' } });
    expect(complaints.mock.calls).toEqual([[expect.stringContaining('node.undrain was refused')]]);
  },
);

it('asks for a retry when it is the database that fails a handler', async () => {
  const { world, logged, send } = await start((call) => call.term.ports.store.findSnapshot());
  world.partition('ledger', 'store', 100);
  expect(await world.finish(send('node.undrain', { node: 'n' }))).toMatchObject({
    error: { retryable: true, message: expect.stringContaining('cannot use its database') },
  });
  expect(logged).not.toHaveBeenCalled();
});
