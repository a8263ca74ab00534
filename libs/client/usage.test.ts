import { expect, it } from 'vitest';
import { gpuSlice } from '#contracts';
import { TestLedger } from '#domain/testing';
import { UsageMeter } from './usage-meter.js';
import { readUsage } from './usage.js';

const HOUR_MS = 3_600_000;

function totals({ events, nowMs }, query = {}) {
  const meter = new UsageMeter({ by: ['project'], ...query });
  for (const event of events) meter.see(event);
  return meter.finish(nowMs);
}

function ledgerWithNodes() {
  const ledger = new TestLedger();
  ledger.join('a', { cpu: 16, gpus: ['A100', 'H100'] });
  ledger.join('b', { cpu: 16 });
  return ledger;
}

/** Runs a job of one task on node a, whose worker measures it. */
function run(ledger, job, hours, cpuHours, target = 'a') {
  const [attempt] = ledger.start(ledger.submit(job), target);
  const startedAtMs = ledger.nowMs;
  ledger.wait(hours * HOUR_MS);
  ledger.end(attempt, { exitCode: 0, startedAtMs, endedAtMs: ledger.nowMs, cpuMs: cpuHours * HOUR_MS });
}

it('gives a row for each combination of keys, in their order', () => {
  const ledger = ledgerWithNodes();
  for (const [actor, project, name] of [
    ['bob', 'vision', 'train'],
    ['ann', 'vision', undefined],
    ['bob', 'speech', 'train'],
    ['bob', 'vision', 'train'],
  ]) {
    ledger.actor = actor;
    run(ledger, { project, name, cpu: 2 }, 1, 0.5);
  }
  expect(totals(ledger, { by: ['project', 'owner', 'name'] })).toMatchObject([
    { project: 'speech', owner: 'bob', name: 'train', attempts: 1, cpuHours: 2 },
    { project: 'vision', owner: 'ann', name: null, attempts: 1, cpuHours: 2 },
    { project: 'vision', owner: 'bob', name: 'train', attempts: 2, cpuHours: 4, usedCpuHours: 1 },
  ]);
  expect(totals(ledger, { by: [], project: 'vision', owner: 'bob' })).toMatchObject([{ cpuHours: 4 }]);
});

it("stops counting a group's bundles when it is preempted", () => {
  const ledger = ledgerWithNodes();
  ledger.apply({ kind: 'Project', name: 'owed', guarantee: { cpu: 16 } });
  ledger.createGroup({ name: 'g', bundles: [{ cpu: 2 }] });
  ledger.placeGroup('g', 'a');
  ledger.wait(HOUR_MS);
  const work = {
    kind: 'tasks',
    job: ledger.submit({ project: 'owed', cpu: 16 }),
    task: 0,
    placements: [{ node: 'a' }],
  };
  ledger.propose({ kind: 'preempt', work, victims: [{ group: 'g', id: ledger.cluster.groups.get('g').id }] });
  ledger.wait(HOUR_MS);
  expect(totals(ledger)).toMatchObject([{ project: 'default', reservedCpuHours: 2 }]);
});

it('divides an attempt between the days and months that it ran in', () => {
  const ledger = ledgerWithNodes();
  ledger.nowMs = Date.UTC(2030, 0, 30, 18);
  run(ledger, { cpu: 1 }, 36, 18);
  expect(totals(ledger, { by: ['day'] })).toMatchObject([
    { day: '2030-01-30', cpuHours: 6, usedCpuHours: 3 },
    { day: '2030-01-31', cpuHours: 24, usedCpuHours: 12 },
    { day: '2030-02-01', cpuHours: 6, usedCpuHours: 3 },
  ]);
  expect(totals(ledger, { by: ['month'], fromMs: Date.UTC(2030, 0, 31) })).toMatchObject([
    { month: '2030-01', attempts: 1, cpuHours: 24, usedCpuPercent: 50 },
    { month: '2030-02', attempts: 1, cpuHours: 6, usedCpuPercent: 50 },
  ]);
});

it('counts a share of a GPU as that share, under its model', () => {
  const ledger = ledgerWithNodes();
  const { driver, pool } = gpuSlice('a', []).spec;
  const device = { claim: 'gpu', request: 'gpu', driver, pool: pool.name, device: 'gpu-1', shareMillis: 250 };
  const inventory = ledger.cluster.devices.inventoryOf(ledger.cluster.nodes.get('a')).version;
  const target = { node: 'a', inventory, devices: [{ ...device, gpuIndex: 1, gpuModel: 'H100' }] };
  run(ledger, { gpu: 0.25 }, 2, 0, target);
  run(ledger, {}, 1, 0);
  expect(totals(ledger, { by: ['gpu'] })).toMatchObject([
    { gpu: null, gpuHours: 0 },
    { gpu: 'H100', gpuHours: 0.5 },
  ]);
});

it('does not take an attempt that was not measured for one that used nothing', () => {
  const ledger = ledgerWithNodes();
  ledger.start(ledger.submit({ cpu: 4 }), 'b');
  run(ledger, { cpu: 2 }, 1, 1);
  expect(totals(ledger, { by: ['node'] })).toMatchObject([
    { node: 'a', usedCpuHours: 1, usedCpuPercent: 50 },
    { node: 'b', cpuHours: 4, usedCpuHours: null, usedCpuPercent: null },
  ]);
  expect(totals(ledger)).toMatchObject([{ cpuHours: 6, usedCpuHours: 1, usedCpuPercent: 50 }]);
});

it('counts each bundle until it is released, and again once it is placed anew', () => {
  const ledger = ledgerWithNodes();
  ledger.createGroup({ name: 'g', strategy: 'SPREAD', bundles: [{ cpu: 1 }, { cpu: 2 }] });
  ledger.placeGroup('g', 'a', 'b');
  ledger.nowMs += HOUR_MS;
  ledger.lose('b');
  ledger.nowMs += HOUR_MS;
  ledger.placeGroup('g', 'a');
  ledger.nowMs += HOUR_MS;
  expect(totals(ledger, { by: ['node', 'group', 'job'] })).toMatchObject([
    { node: 'a', group: 'g', job: null, attempts: 0, reservedCpuHours: 5 },
    { node: 'b', group: 'g', job: null, attempts: 0, reservedCpuHours: 2 },
  ]);
});

it.each([
  ['it still uploads', () => undefined],
  ['it ends', ({ ledger, attempt }) => ledger.end(attempt)],
  ['its node is lost under it', ({ ledger }) => (ledger.cutOff('a'), ledger.wait(HOUR_MS))],
  [
    'the worker counts it in',
    ({ ledger, attempt }) => ledger.end(attempt, { exitCode: 0, startedAtMs: 0, endedAtMs: 2 * HOUR_MS }),
  ],
])('does not bill the upload of a released attempt when %s', (_, then) => {
  const ledger = ledgerWithNodes();
  const [attempt] = ledger.start(ledger.submit(), 'a');
  ledger.wait(HOUR_MS);
  ledger.release(attempt);
  ledger.wait(HOUR_MS);
  then({ ledger, attempt });
  expect(totals(ledger)).toMatchObject([{ cpuHours: 1 }]);
});

it("gives a project the same figures from its own events as from the whole ledger's", () => {
  const ledger = ledgerWithNodes();
  ledger.join('c', { cpu: 16 });
  ledger.createGroup({ name: 'g', strategy: 'PACK', bundles: [{ cpu: 3 }] });
  ledger.placeGroup('g', 'a');
  for (const project of ['default', 'other']) {
    run(ledger, { project, cpu: 2 }, 1, 1);
    ledger.start(ledger.submit({ project }), 'b');
    ledger.start(ledger.submit({ project }), 'c');
    ledger.release(ledger.start(ledger.submit({ project }), 'a')[0]);
  }
  ledger.cutOff('c');
  ledger.wait(HOUR_MS);

  const by = ['project', 'node'];
  const events = ledger.events.filter(({ data }) => data.project === 'default');
  const own = totals({ events, nowMs: ledger.nowMs }, { by });
  expect(own).toMatchObject([
    { node: 'a', attempts: 2, cpuHours: 2, reservedCpuHours: 9 },
    { node: 'b', attempts: 1, cpuHours: 2 },
    { node: 'c', attempts: 1, cpuHours: 2 },
  ]);
  expect(own).toEqual(totals(ledger, { by, project: 'default' }));
});

it.each([
  [{ by: ['node', 'node'] }, 'by: must not name a key twice'],
  [{ by: ['colour'] }, 'by[0]'],
  [{ by: [], fromMs: 5, toMs: 5 }, 'fromMs: must be before the end of the period'],
])('refuses %j without a request', async (query, message) => {
  await expect(readUsage({}, query, {})).rejects.toThrow(message);
});
