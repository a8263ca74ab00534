import fc from 'fast-check';
import { beforeEach, describe, expect, it } from 'vitest';
import { shareRow } from '#contracts';
import { TestLedger } from '../../testing/index.js';
import { restoreCluster, snapshotOf } from '../snapshot.js';
import { ShareRows, type ShareView } from './share-rows.js';
import { type Share, ShareSurvey } from './survey.js';

let ledger: TestLedger;
beforeEach(() => {
  ledger = new TestLedger();
  ledger.join('n', {
    cpu: 120,
    memoryGib: 1200,
    gpus: [...Array(8).fill('NVIDIA H100'), ...Array(4).fill('T4')],
  });
});

const apply = (...projects: object[]) => ledger.apply(...projects.map((it) => ({ kind: 'Project', ...it })));
const GPUS = { gpu: 1, array: 1000 };
const CORES = { array: 1000 };

function want(project: string, job: object, owner = 'ann'): string {
  ledger.actor = owner;
  return ledger.submit({ project, ...job });
}

function surveyed(): ShareSurvey {
  const survey = new ShareSurvey(ledger.cluster, ledger.nowMs);
  Array.from(survey.steps());
  return survey;
}

const rowsOf = (view: ShareView = {}) =>
  [...new ShareRows(surveyed(), view).all()].map(([, row]) => shareRow.parse(row));
const labelOf = ({ kind, project, owner }) => owner ?? (kind === 'project' ? project : kind);

function entitled(field = 'gpuMillis'): Record<string, number> {
  return Object.fromEntries(rowsOf().map((row) => [labelOf(row), (row.entitled[field] ?? 0) / 1000]));
}

describe('entitlement to 12 GPUs', () => {
  it.each([
    ['is equal with no set-up', [{}, {}, {}], [4, 4, 4]],
    ['follows the weights', [{ weight: 3 }, { weight: 2 }, {}], [6, 4, 2]],
    ['stops at a limit', [{ limit: { gpu: 2 } }, {}, {}], [2, 5, 5]],
    ['stops at a limit of cores', [{ limit: { cpu: 2 } }, {}, {}], [2, 5, 5]],
    ['stops at the limits of models', [{ limit: { gpu: { H100: 0, T4: 1 } } }, {}], [1, 11]],
    ["stops at an owner's limit", [{ ownerLimit: { gpu: 1 } }, {}], [1, 11]],
    ['is nothing under a limit of 0', [{ limit: { gpu: 0 } }, {}], [0, 12]],
    ['is at least the guarantee', [{ guarantee: { gpu: 8 } }, {}, {}], [8, 2, 2]],
    ['counts the guarantee toward the share', [{ guarantee: { gpu: 2 } }, {}, {}], [4, 4, 4]],
    [
      'cuts guarantees that exceed the nodes',
      [{ guarantee: { gpu: 9 } }, { guarantee: { gpu: 9 } }, {}],
      [6, 6, 0],
    ],
    ['is what is left for weight 0', [{ weight: 0 }, { weight: 0 }, { limit: { gpu: 2 } }], [5, 5, 2]],
    ['is only the guarantee for weight 0', [{ weight: 0, guarantee: { gpu: 3 } }, {}], [3, 9]],
    [
      'bears extreme weights',
      [{ weight: 1e12, limit: { gpu: 3 } }, { weight: 1e-12 }, { weight: 2e-12 }],
      [3, 3, 6],
    ],
  ])('%s', (_, projects, expected) => {
    apply(...projects.map((terms, at) => ({ name: `p${at}`, ...terms })));
    for (const at of projects.keys()) want(`p${at}`, GPUS);
    expect(Object.values(entitled())).toEqual(expected);
  });

  it('lends what a project does not ask for, guaranteed or not', () => {
    apply({ name: 'a', guarantee: { gpu: 10 } }, { name: 'idle', guarantee: { gpu: 2 } });
    want('a', { gpu: 1 });
    want('b', GPUS);
    expect(entitled()).toEqual({ a: 1, b: 11, idle: 0 });
  });

  it("goes down the tree, with a parent's own work as one more child", () => {
    apply({ name: 'lab', weight: 3 }, { name: 'a', parent: 'lab', weight: 2 });
    for (const project of ['lab', 'a', 'x']) want(project, GPUS);
    expect(entitled()).toEqual({ lab: 9, own: 3, a: 6, x: 3 });
  });

  it('keeps a guarantee that lies under a parent of little weight', () => {
    apply(
      { name: 'lab', weight: 0.01 },
      { name: 'a', parent: 'lab', guarantee: { gpu: 5 } },
      { name: 'b', parent: 'lab' },
    );
    for (const project of ['a', 'b', 'x']) want(project, GPUS);
    expect(entitled()).toEqual({ lab: 5, a: 5, b: 0, x: 7 });
  });

  it('evens out dominant shares', () => {
    want('gpus', { gpu: 1, cpu: 5, array: 1000 });
    want('cores', CORES);
    expect(entitled()).toEqual({ gpus: 8, cores: 0 });
    expect(entitled('cpuMillis')).toEqual({ gpus: 40, cores: 80 });
  });

  it('gives cores to work that needs no GPU, beside work that is out of them', () => {
    apply({ name: 'lab', limit: { gpu: 2 } }, { name: 'a', parent: 'lab' }, { name: 'b', parent: 'lab' });
    want('a', GPUS);
    want('b', CORES);
    want('x', CORES);
    want('x', { gpu: 1, gpuModel: 'T4', cpu: 0, array: 1000 });
    expect(entitled()).toMatchObject({ lab: 2, a: 2, x: 4 });
    expect(entitled('cpuMillis')).toEqual({ lab: 60, a: 2, b: 58, x: 60 });
  });

  it("gives all of a limit on GPUs, and all the cores that the project's other work asks for", () => {
    apply({ name: 'lab', limit: { gpu: 4 } });
    want('lab', { gpu: 1, array: 11 });
    want('lab', { cpu: 8, array: 5 }, 'bob');
    expect(entitled()).toEqual({ lab: 4 });
    expect(entitled('cpuMillis')).toEqual({ lab: 44 });
  });

  it('does not cut the share of cores for GPUs that are asked for beyond a limit', () => {
    apply({ name: 'lab', limit: { gpu: 10 } });
    want('lab', { gpu: 1, array: 28 });
    want('lab', { array: 100 }, 'bob');
    want('x', CORES);
    expect(entitled('cpuMillis')).toEqual({ lab: 60, x: 60 });
  });

  it('leaves out work that could not start even alone', () => {
    apply({ name: 'capped', limit: { gpu: 2 } });
    want('capped', { gpu: 4 });
    want('huge', { gpu: 8, gang: 2 });
    want('odd', { gpu: 1, gpuModel: 'B200' });
    want('x', GPUS);
    expect(entitled()).toEqual({ capped: 0, huge: 0, odd: 0, x: 12 });
  });
});

describe('the figures', () => {
  it('count what runs, and what waits only for room', () => {
    const job = want('default', { array: 1_000_000, cpu: 2, memory: '1Gi' });
    ledger.start(job, 'n');
    want('default', { hold: true });
    want('default', { after: [job] });
    want('default', { array: 100, maxRunning: 3 });
    ledger.createGroup({ name: 'placed', bundles: [{ cpu: 4 }] });
    ledger.placeGroup('placed', 'n');
    ledger.createGroup({ name: 'waits', bundles: [{ cpu: 5, count: 2 }] });
    want('default', { group: 'placed', array: 50 });
    ledger.wait(86_400_000);
    expect(rowsOf()).toMatchObject([
      {
        held: { cpuMillis: 6000, memoryBytes: 2 ** 30 },
        recent: { cpuMillis: 3000 },
        waiting: { cpuMillis: 1000 * (999_999 * 2 + 3 + 10) },
        waitingTasks: 999_999 + 3 + 2,
        entitled: { cpuMillis: 120_000 },
      },
    ]);
  });

  it('stay a tree when projects trade places while they are taken', () => {
    apply({ name: 'a' }, { name: 'b', parent: 'a' });
    const job = want('b', CORES);
    const survey = new ShareSurvey(ledger.cluster, ledger.nowMs);
    const steps = survey.steps();
    steps.next();
    apply({ name: 'a', parent: 'b' }, { name: 'b' });
    ledger.cancel(job);
    Array.from(steps);
    expect([...new ShareRows(survey, {}).all()].map(([key]) => key)).toEqual(['a', 'a b']);
  });
});

describe('the rows', () => {
  const outline = (view: ShareView) =>
    rowsOf(view)
      .map((row) => '.'.repeat(row.depth) + labelOf(row))
      .join(' ');
  beforeEach(() => {
    const under = (name: string, parent: string) => ({ name, parent, maxPriority: 5 });
    apply({ name: 'lab', ownerLimit: { gpu: 9 } }, under('a', 'lab'), under('b', 'lab'), under('sub', 'a'));
    apply({ name: 'lab-2', weight: 2 }, { name: 'idle', weight: 7 });
    for (const project of ['lab', 'a', 'b', 'sub', 'lab-2']) want(project, GPUS, `${project}-owner`);
    want('x', { gpu: 1, gpuModel: 'secret', resources: { secret: 1 } }, 'x-owner');
  });

  it.each([
    [{}, 'idle lab .own .a ..own ..sub .b lab-2 x'],
    [{ project: 'a' }, 'lab .a ..own ..sub .others others'],
    [{ project: 'b', owners: true }, 'lab .b ..b-owner .others others'],
    [{ project: 'default' }, 'default others'],
    [{ projects: ['a'], owners: true }, 'lab .a ..own ...a-owner ..others .others others'],
    [{ projects: ['sub', 'new', 'x'] }, 'lab .a ..sub ..others .others new x others'],
    [{ projects: ['lab', 'sub', 'x'], project: 'lab' }, 'lab .own .a ..sub ..others .others others'],
    [
      { projects: ['lab', 'sub'], project: 'sub', owners: true },
      'lab .a ..sub ...sub-owner ..others .others others',
    ],
  ])('for %j are %s', (view, expected) => {
    expect(outline(view)).toBe(expected);
  });

  it('tell of hidden projects only sums', () => {
    const rows = rowsOf({ projects: ['b'], owners: true });
    expect(JSON.stringify(rows)).not.toMatch(/secret|"a"|sub|lab-|idle|"x/);
    expect(rows.map(({ terms }) => terms)).toEqual([
      undefined,
      { ownerLimit: { gpuMillis: 9000 }, maxPriority: 5 },
      ...Array(3).fill(undefined),
    ]);
    expect(rows.at(-1)).toMatchObject({
      kind: 'others',
      weight: 3,
      waitingTasks: 1001,
      entitled: { gpuMillis: 8000 },
    });
  });

  it.each([{ owners: true }, { projects: ['a', 'lab-2'], owners: true }])(
    'go on after any key, for %j',
    (view) => {
      const survey = surveyed();
      const keysAfter = (after?: string) =>
        [...new ShareRows(survey, { ...view, after }).all()].map(([key]) => key);
      const keys = keysAfter();
      for (const [at, key] of keys.entries()) expect(keysAfter(key)).toEqual(keys.slice(at + 1));
    },
  );
});

it('keeps within limits and capacity, and leaves no work short that could have more, on random trees', () => {
  const amount = fc.option(fc.integer({ min: 0, max: 12 }), { nil: undefined });
  const job = fc.record({
    gpu: fc.nat(1),
    cpu: fc.integer({ min: 1, max: 15 }),
    array: fc.integer({ min: 1, max: 40 }),
  });
  const project = fc.record({
    above: fc.nat(6),
    weight: fc.nat(3),
    gpu: amount,
    jobs: fc.array(job, { maxLength: 2 }),
  });
  const empty = snapshotOf(ledger.cluster);
  fc.assert(
    fc.property(fc.array(project, { minLength: 1, maxLength: 7 }), (projects) => {
      ledger.cluster = restoreCluster(empty);
      for (const [at, { above, weight, gpu, jobs }] of projects.entries()) {
        apply({ name: `p${at}`, parent: above < at ? `p${above}` : undefined, weight, limit: { gpu } });
        for (const [owner, fields] of jobs.entries()) want(`p${at}`, fields, `o${owner}`);
      }
      const { top, capacity } = surveyed();
      const visit = (share: Share, isStopped: (resource: string) => boolean): void => {
        const bounds = share === top ? capacity : share.limit;
        const roomOf = (resource: string) =>
          (bounds.get(resource) ?? Infinity) - (share.entitled.get(resource) ?? 0);
        const isFull = (resource: string) =>
          isStopped(resource) || roomOf(resource) <= 1 + (bounds.get(resource) ?? 0) / 100;
        for (const resource of bounds.keys()) expect(roomOf(resource)).toBeGreaterThan(-1);
        for (const demand of share.demands) {
          const short = demand.get('cpu') - (share.entitled.get('cpu') ?? 0);
          expect(short).toBeGreaterThan(-1);
          if (short > 50) expect([...demand.keys()].some(isFull)).toBe(true);
        }
        for (const child of share.children) visit(child, isFull);
      };
      visit(top, () => false);
    }),
    { seed: 1, numRuns: 200 },
  );
});
