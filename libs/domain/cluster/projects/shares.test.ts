import { beforeEach, describe, expect, it } from 'vitest';
import { liveStateOf, TestLedger } from '../../testing/index.js';
import { deleteObject } from '../objects/apply.js';
import { amountsOfRequest } from './amounts.js';
import { barredModelsOf, excessOf, tellExcess } from './quotas.js';

const DAY_MS = 86_400_000;

let ledger: TestLedger;
beforeEach(() => {
  ledger = new TestLedger();
  ledger.join('n', { cpu: 64, custom: { licence: 8000 }, gpus: ['NVIDIA H100 80GB HBM3', 'Tesla T4'] });
});

const apply = (...projects: object[]) => ledger.apply(...projects.map((it) => ({ kind: 'Project', ...it })));
const accountOf = (project: string) => ledger.cluster.shares.accountOf(project);
const coresOf = (project: string) => (accountOf(project)?.held.get('cpu') ?? 0) / 1000;
const recentOf = (project: string) => ledger.cluster.shares.recentOf(accountOf(project), 'cpu', ledger.nowMs);

function run(project: string, fields: object = {}, owner = 'ann'): string {
  ledger.actor = owner;
  const job = ledger.submit({ project, ...fields });
  ledger.start(job, 'n');
  return job;
}

function excessFor(project: string, fields: object, owner = 'ann'): string | undefined {
  ledger.actor = owner;
  const { account, spec } = ledger.job(ledger.submit({ project, ...fields }));
  const excess = excessOf(account, amountsOfRequest({ demands: [spec.demand] }));
  return excess && tellExcess(excess);
}

function expectSameAfterRestart(): void {
  const before = liveStateOf(ledger.cluster);
  ledger.restart();
  expect(liveStateOf(ledger.cluster)).toEqual(before);
}

describe('accounts', () => {
  it('move with what they hold and have used, and come under the limits of their new parent', () => {
    apply({ name: 'old' }, { name: 'new', ownerLimit: { cpu: 3 } }, { name: 'team', parent: 'old' });
    apply({ name: 'sub', parent: 'team' });
    const job = run('sub', { cpu: 3 });
    ledger.wait(DAY_MS);
    const used = recentOf('old');

    apply({ name: 'team', parent: 'new' });
    expect([accountOf('old'), coresOf('new'), recentOf('new')]).toEqual([undefined, 3, used]);
    expect(excessFor('sub', {})).toBe('ann in project sub is at its limit of 3 cores');
    expectSameAfterRestart();
    ledger.finish(job);
    expect(coresOf('new')).toBe(0);
  });

  it('go to the top, without terms, when their project is deleted', () => {
    apply(
      { name: 'lab', ownerLimit: { cpu: 2 } },
      { name: 'a', parent: 'lab', weight: 5, limit: { cpu: 2 } },
    );
    run('lab');
    run('a', { cpu: 2 });
    ledger.decide((context) => deleteObject(context, { kind: 'Project', name: 'a' }, 'default'));
    expect([coresOf('lab'), coresOf('a'), accountOf('a').weight]).toEqual([1, 2, 1]);
    expect(excessFor('a', { cpu: 9 })).toBeUndefined();
    expectSameAfterRestart();
  });

  it('halve their use in each half-life, and are forgotten after ten', () => {
    const job = run('a');
    ledger.wait(DAY_MS);
    ledger.finish(job);
    const used = recentOf('a');
    ledger.wait(DAY_MS);
    expect(recentOf('a') / used).toBeCloseTo(0.5);

    const lasting = run('b');
    ledger.wait(9 * DAY_MS);
    expectSameAfterRestart();
    ledger.finish(run('c'));
    expect(['a', 'b', 'c'].map((name) => !!accountOf(name))).toEqual([false, true, true]);
    expect(ledger.job(lasting).account.parent.parent).toBe(accountOf('b'));
  });

  it('count a group by its bundles, and the tasks in it no more', () => {
    ledger.createGroup({ name: 'g', bundles: [{ cpu: 4 }] });
    ledger.placeGroup('g', 'n');
    ledger.start(ledger.submit({ group: 'g' }), { node: 'n', bundle: 0 });
    expect(coresOf('default')).toBe(4);
  });
});

describe('limits', () => {
  it.each([
    [{ gpu: 0 }, { gpu: 0.5 }, 'it needs 0.5 GPUs, and the limit of project a is 0 GPUs'],
    [{ gpu: 0 }, { cpu: 8 }, undefined],
    [
      { gpu: { h100: 0 } },
      { gpuModel: 'H100' },
      'it needs 1 h100 GPU, and the limit of project a is 0 h100 GPUs',
    ],
    [{ gpu: { H100: 0 } }, { gpuModel: ['H100', 'T4'] }, undefined],
    [{ cpu: 3 }, { cpu: 2 }, 'it needs 2 cores, and project a has 1 core left of its limit of 3 cores'],
    [{ licence: 1 }, { resources: { licence: 1 } }, 'project a is at its limit of 1 of licence'],
    [
      { cpu: 1, licence: 2 },
      { resources: { licence: 3 } },
      'it needs 3 of licence, and the limit of project a is 2 of licence',
    ],
  ])('of %j judge %j', (limit, job, message) => {
    run('a', { cpu: 2, resources: { licence: 1 } });
    apply({ name: 'a', limit });
    expect(excessFor('a', job)).toBe(message);
  });

  it('bar only the model that is used up', () => {
    apply({ name: 'a', limit: { gpu: { H100: 1, T4: 2 } } });
    const { account } = ledger.job(run('a'));
    expect([1000, 2000].map((millis) => barredModelsOf(account, millis))).toEqual([[], ['H100']]);
  });

  it('of a parent hold for its projects together, at commit', () => {
    apply({ name: 'lab', limit: { cpu: 3 } }, { name: 'a', parent: 'lab' }, { name: 'b', parent: 'lab' });
    run('a', { cpu: 2 });
    const job = ledger.submit({ project: 'b', cpu: 2 });
    expect(ledger.rejection(() => ledger.place(job, 'n'))).toBe('over-limit');
  });

  it('for owners take the least from above, hold for each apart, and follow a change', () => {
    apply({ name: 'lab', ownerLimit: { cpu: 2 } }, { name: 'a', parent: 'lab', ownerLimit: { cpu: 8 } });
    run('a', { cpu: 2 });
    expect(excessFor('a', {})).toBe('ann in project a is at its limit of 2 cores');
    expect(excessFor('a', {}, 'bob')).toBeUndefined();
    apply({ name: 'lab' });
    expect(excessFor('a', {})).toBeUndefined();
  });
});
