import { GPU_DRIVER, gpuSlice } from '#contracts';
import { expect, it } from 'vitest';
import { openTunnel } from '../cluster/index.js';
import { audit, TestLedger } from '../testing/index.js';

const draws = [{ counterSet: 'card', counters: { memory: { value: '30Gi' } } }];
const devices = [
  { name: 'left', consumesCounters: draws },
  { name: 'right', consumesCounters: draws },
  { name: 'link', allowMultipleAllocations: true, capacity: { bandwidth: { value: '10' } } },
];
const sharedCounters = [{ name: 'card', counters: { memory: { value: '40Gi' } } }];
const other = {
  spec: {
    driver: 'x',
    nodeName: 'a',
    pool: { name: 'a', generation: 0, resourceSliceCount: 1 },
    devices,
    sharedCounters,
  },
};
const grant = (device, terms) => ({
  claim: 'c',
  request: 'r',
  driver: device.startsWith('gpu') ? GPU_DRIVER : 'x',
  pool: 'a',
  device,
  ...terms,
});

/** A lawful ledger: two tasks on a, a spread gang, and a group with a task inside. */
function lawful() {
  const ledger = new TestLedger();
  ledger.join('a', { slices: [gpuSlice('a', [{ uuid: 'u', index: 0, model: 'A100' }]), other] });
  for (const node of ['b', 'draining', 'dead']) ledger.join(node);
  ledger.drain('draining');
  ledger.lose('dead');
  const array = ledger.submit({ array: 2, cpu: 0.5 });
  const [[first]] = [ledger.place(array, 'a'), ledger.place(array, 'a')];
  ledger.place(ledger.submit({ gang: 2, strategy: 'STRICT_SPREAD' }), 'a', 'b');
  ledger.createGroup({ name: 'g', bundles: [{ cpu: 1, count: 2 }] });
  ledger.placeGroup('g', 'b', 'b');
  ledger.place(ledger.submit({ group: 'g' }), { node: 'b', bundle: 0 });
  ledger.end(first);
  const of = (type) => ledger.events.filter((event) => event.type === type);
  return { ledger, events: ledger.events, placed: of('attempt.placed'), bundles: of('bundle.placed'), of };
}

const set = (event, data) => (Object.assign(event.data, data), event);
const both =
  (one, two) =>
  ({ placed }) => (set(placed[0], { devices: [one] }), set(placed[1], { devices: [two] }));
/** Gives the event that takes its place. */
const drop = (events, { position }) => (events.splice(position - 1, 1), events[position - 1]);
const repeat = (events, event) => events[events.push(structuredClone(event)) - 1];

it('passes a lawful ledger, with devices that are shared within their means', () => {
  const given = lawful();
  const share = [grant('gpu-0', { shareMillis: 500 }), grant('link', { consumed: { bandwidth: '5' } })];
  set(given.placed[0], { devices: [...share, grant('left')] });
  set(given.placed[1], { devices: [...share, grant('right', { adminAccess: true })] });
  expect(audit(given.events).violations).toEqual([]);
});

it.each([
  [
    'node a is given 4.5 cores of 4',
    ({ placed }) => set(placed[1], { resources: { cpuMillis: 4000, memoryBytes: 0 } }),
  ],
  [
    'is given 1 licence of 0',
    ({ placed }) =>
      set(placed[0], { resources: { cpuMillis: 500, memoryBytes: 0, custom: { licence: 1000 } } }),
  ],
  [
    'bundle 0 of g is given 2 cores of 1',
    ({ placed }) => set(placed[4], { resources: { cpuMillis: 2000, memoryBytes: 0 } }),
  ],
  ['more of device', ({ placed }) => set(placed[4], { devices: [grant('gpu-0')] })],
  [
    'is given out more than once',
    both(grant('gpu-0', { shareMillis: 600 }), grant('gpu-0', { shareMillis: 600 })),
  ],
  [
    'is given more bandwidth',
    both(grant('link', { consumed: { bandwidth: '6' } }), grant('link', { consumed: { bandwidth: '6' } })),
  ],
  ['overdraws the shared counter card/memory', both(grant('left'), grant('right'))],
  ['does not exist', ({ placed }) => set(placed[0], { devices: [grant('gpu-7')] })],
  ['is not on b', ({ placed }) => set(placed[3], { devices: [grant('gpu-0')] })],
  ['which is draining', ({ placed }) => set(placed[1], { node: 'draining' })],
  ['which is dead', ({ bundles }) => set(bundles[1], { node: 'dead' })],
  ['against STRICT_SPREAD', ({ events, placed }) => events[set(placed[3], { node: 'a' }).position]],
  ['is placed in part: 1 of 2', ({ events, placed }) => drop(events, placed[3])],
  ['group g is placed in part', ({ events, bundles }) => drop(events, bundles[1])],
  ['is placed while it is live', ({ placed }) => set(placed[1], { task: 0 })],
  ['is placed while it is SUCCEEDED', ({ events, placed }) => repeat(events, placed[0])],
  ['ends, but is not live', ({ events, of }) => repeat(events, of('attempt.ended')[0])],
  [
    'acted twice',
    ({ of }) =>
      of('job.submitted')
        .slice(0, 2)
        .map((event) => Object.assign(event, { cause: { command: 'job.submit', key: 'k' } }))[1],
  ],
  ['is malformed', ({ placed }) => set(placed[0], { resources: null })],
])('names the position where a rewritten ledger shows "%s"', (message, tamper) => {
  const given = lawful();
  const culprit = tamper(given);
  const position = given.events.indexOf(culprit) + 1;
  expect(audit(given.events).violations[0]).toEqual({ position, message: expect.stringContaining(message) });
});

/** A lawful ledger in which one attempt is found, and another ends when its lease has lapsed. */
function leased() {
  const ledger = new TestLedger();
  for (const node of 'ab') ledger.join(node, {}, { lock: node.repeat(2) });
  const [[found]] = [...'ab'].map((node) => ledger.start(ledger.submit(), node));
  ledger.join('a', {}, { lock: 'aa', active: [found] });
  for (const node of 'ab') ledger.cutOff(node);
  ledger.join('a', {}, { lock: 'aa', active: [found] });
  ledger.wait(125_000);
  const of = (type) => ledger.events.filter((event) => event.type === type);
  return { events: ledger.events, ended: of('attempt.ended')[0], of };
}

it.each([
  ['may still run', ({ ended, of }) => Object.assign(ended, { time: of('attempt.lost')[0].time })],
  ['may still run', ({ ended }) => set(ended, { evidence: undefined })],
  ['may still run', ({ ended }) => set(ended, { evidence: 'goodbye' })],
  ['may still run', ({ ended }) => set(ended, { reason: 'EXITED', evidence: undefined })],
  ['a second worker registers as node a', ({ of }) => set(of('node.registered')[2], { lock: 'copy' })],
  [
    'is found by another worker',
    ({ of }) => (set(of('node.registered')[3], { lock: 'copy' }), of('attempt.found')[0]),
  ],
])('sees that two copies of a task could run: %s, case %#', (message, tamper) => {
  const given = leased();
  expect(audit(given.events).violations).toEqual([]);
  const { position } = tamper(given);
  expect(audit(given.events).violations[0]).toEqual({ position, message: expect.stringContaining(message) });
});

/** A lawful ledger in which half of a node and its GPU pass on at a release, and half of it after the end. */
function released() {
  const ledger = new TestLedger();
  ledger.join('a', { gpus: ['A100'] });
  const job = ledger.submit({ array: 4, cpu: 2 });
  const [[first], [second]] = [ledger.start(job, 'a'), ledger.start(job, 'a')];
  ledger.decide((context) => openTunnel(context, ledger.cluster.jobs.get(job), { task: 0, kind: 'exec' }));
  ledger.release(first);
  const [third] = ledger.start(job, 'a');
  ledger.end(first, { exitCode: 0, results: { kept: { path: '/kept', forMs: 1000, cause: 'too large' } } });
  ledger.end(second);
  const [fourth] = ledger.start(job, 'a');
  ledger.end(third);
  ledger.release(fourth);
  ledger.lose('a');
  ledger.cancel(job);
  ledger.wait(1000);
  ledger.drain('a', { reason: 'idle' });
  const of = (type) => ledger.events.filter((event) => event.type === type);
  const placed = of('attempt.placed');
  for (const at of [0, 2]) set(placed[at], { devices: [grant('gpu-0')] });
  const insertAfter = ({ position }, event) => {
    ledger.events.splice(position, 0, structuredClone(event));
    return ledger.events[position];
  };
  return { events: ledger.events, placed, releases: of('attempt.released'), of, insertAfter };
}

it.each([
  ['is given 6 cores of 4', ({ events, releases }) => drop(events, releases[0])],
  [
    'is given 5 cores of 4',
    ({ placed }) => set(placed[3], { resources: { cpuMillis: 3000, memoryBytes: 0 } }),
  ],
  ['is given out more than once', ({ placed }) => set(placed[3], { devices: [grant('gpu-0')] })],
  ['is placed while it is live', ({ placed }) => set(placed[2], { task: 0 })],
  [
    'attempt.released follows the release',
    ({ releases, insertAfter }) => insertAfter(releases[0], releases[0]),
  ],
  ['is not live', ({ of, releases, insertAfter }) => insertAfter(of('attempt.ended')[0], releases[0])],
  ['is not live', ({ of, insertAfter }) => insertAfter(of('attempt.ended')[0], of('tunnel.opened')[0])],
  [
    'tunnel.opened follows the release',
    ({ of, releases, insertAfter }) => insertAfter(releases[0], of('tunnel.opened')[0]),
  ],
  ['as another than was placed', ({ of }) => set(of('tunnel.opened')[0], { node: 'b' })],
  [
    'is released while it may still run',
    ({ events, of, releases, insertAfter }) => {
      const late = insertAfter(of('node.died')[0], releases[1]);
      drop(events, releases[1]);
      return late;
    },
  ],
  [
    'while it keeps results',
    ({ of }) => Object.assign(of('node.draining')[0], { time: of('node.died')[0].time }),
  ],
])('keeps its own books of releases and tunnels: %s, case %#', (message, tamper) => {
  const given = released();
  expect(audit(given.events).violations).toEqual([]);
  const position = given.events.indexOf(tamper(given)) + 1;
  expect(audit(given.events).violations[0]).toEqual({ position, message: expect.stringContaining(message) });
});

it.each([
  [{ version: 99 }, 'the event is attempt.placed version 99'],
  [{ type: 'attempt.teleported' }, 'the event is attempt.teleported version 1'],
  [{ data: 'words' }, 'the text is not an event'],
])('says once that it cannot read %j, and draws nothing from what follows', (change, message) => {
  const { events, placed } = lawful();
  const { position } = Object.assign(placed[3], change);
  const { violations, head } = audit(events);
  expect(violations).toEqual([{ position, message: expect.stringMatching(`${message}.*upgrade`) }]);
  expect(head.position).toBe(events.length);
});

it('tells what is unsettled: an idle worker that is paused, and a task that fits', () => {
  const ledger = new TestLedger();
  ledger.join('a');
  const job = ledger.submit();
  ledger.submit({ cpu: 5 });
  ledger.report({ kind: 'declined', attempt: ledger.place(job, 'a')[0], reason: 'task-limit', idle: true });
  expect(audit(ledger.events).unsettled()).toEqual([
    'node a is idle and paused',
    `job ${job} waits, though it fits on a`,
  ]);
  ledger.say('a', { kind: 'keepalive', view: { version: 2, holding: 0 } });
  ledger.place(job, 'a');
  expect(audit(ledger.events).unsettled()).toEqual([]);
});
