import fc from 'fast-check';
import { expect, it } from 'vitest';
import { declineOf, isVetoed } from '../../admission/index.js';
import { TestLedger } from '../../testing/index.js';
import { nodeInfoOf } from '../node-info.js';

const GB = 1e9;

/** One worker, with the real rules at both ends and a bag of messages between them. */
function world({ admitsWhenIdle, freeGb, sizesGb, viewsReachScheduler }) {
  const ledger = new TestLedger();
  ledger.join('a', { admitsWhenIdle, maxTasks: 3, memoryGib: 8 });
  const node = ledger.cluster.nodes.get('a');
  const jobs = sizesGb.map((size) => ledger.submit({ cpu: 0, memory: size * GB }));
  const [inFlight, running] = [[], new Map()];
  let [version, lastView] = [0, undefined];
  const free = () => Math.max(0, freeGb * GB - [...running.values()].reduce((sum, bytes) => sum + bytes, 0));
  const send = (said) => inFlight.push(() => ledger.say('a', said));

  const dispatch = (attempt, neededBytes) => () => {
    const decline = declineOf(
      { shuttingDown: false, holding: running.size, maxTasks: 2, admitsWhenIdle },
      neededBytes,
      free,
    );
    if (decline)
      send({ kind: 'attempt', viewVersion: version, report: { kind: 'declined', attempt, ...decline } });
    else running.set(attempt, neededBytes);
  };
  const moves = {
    schedule() {
      for (const job of [...ledger.cluster.jobs.values()].filter(({ tasks }) => tasks.waitingCount > 0)) {
        const { memoryBytes } = job.spec.demand;
        if (isVetoed(nodeInfoOf(ledger.cluster.devices, node, lastView), memoryBytes)) continue;
        if (ledger.propose({ kind: 'tasks', job: job.id, task: 0, placements: [{ node: 'a' }] })) continue;
        inFlight.push(dispatch(ledger.last('attempt.placed').attempt, memoryBytes));
      }
    },
    deliver: (n) => inFlight.splice(n % inFlight.length, 1)[0]?.(),
    finish() {
      const [attempt] = running.keys();
      if (running.delete(attempt))
        send({
          kind: 'attempt',
          viewVersion: version,
          report: { kind: 'ended', attempt, reason: 'EXITED', exitCode: 0 },
        });
    },
    keepalive() {
      const view = { version: ++version, holding: running.size, freeBytes: free() };
      send({ kind: 'keepalive', view });
      if (viewsReachScheduler) inFlight.push(() => (lastView = { ...view, connection: 'a' }));
    },
  };
  const deliverAll = () => {
    while (inFlight.length > 0) moves.deliver(0);
  };
  const round = () => ['schedule', 'finish', 'keepalive'].forEach((move) => (moves[move](), deliverAll()));
  return { ledger, node, jobs, moves, round };
}

it('leaves no idle worker paused and bounces no task for ever, in any order of messages', () => {
  const setups = fc.record({
    admitsWhenIdle: fc.boolean(),
    viewsReachScheduler: fc.boolean(),
    freeGb: fc.integer({ min: 0, max: 5 }),
    sizesGb: fc.array(fc.integer({ min: 0, max: 6 }), { minLength: 1, maxLength: 5 }),
  });
  const orders = fc.array(
    fc.tuple(fc.constantFrom('schedule', 'deliver', 'deliver', 'finish', 'keepalive'), fc.nat(9)),
    { maxLength: 60, size: 'max' },
  );
  const property = fc.property(setups, orders, (setup, order) => {
    const { ledger, node, jobs, moves, round } = world(setup);
    for (const [move, n] of order) moves[move](n);
    for (let rounds = 0; rounds < 20; rounds++) round();

    expect(ledger.after(round)).toEqual([]);
    expect(node.pause).toBeUndefined();
    const tooLarge = jobs.filter((_, at) => !setup.admitsWhenIdle && setup.sizesGb[at] > setup.freeGb);
    expect([...ledger.cluster.jobs.keys()]).toEqual(tooLarge);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
