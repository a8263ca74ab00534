import { describe, expect, it } from 'vitest';
import {
  about,
  callFailed,
  giveUp,
  nextStep,
  reconcileListing,
  restoreFleet,
  snapshotFleet,
} from './index.js';
import { TestFleet } from '../testing/fleet/index.js';

function requested(count = 1) {
  const pool = new TestFleet().type('one', { cpu: 1 }, { joinTimeout: '1m', min: count });
  pool.launch();
  const instance = pool.fleet.instances.get('one-1');
  const happen = (type, data = {}) =>
    pool.recordScaling({ type: `instance.${type}`, data: { ...about(instance), ...data } });
  const step = (node?) => {
    const next = nextStep(pool.fleet, instance, node, pool.nowMs);
    return next.do === 'record' ? next.fact.type : next.do;
  };
  return { pool, instance, happen, step };
}

const alive = { state: 'ALIVE', holdsWork: false };
const drained = (reason, holdsWork = false) => ({ state: 'DRAINING', drain: { reason }, holdsWork });
const IDLE = ['draining', { cause: 'idle', reason: 'idle' }];
const NOTICE = ['draining', { cause: 'notice', reason: 'notice', deadlineAtMs: 2e6 }];

describe('the next step', () => {
  it.each([
    ['a request is launched', [], undefined, 'launch'],
    ['a booting machine is awaited', [['allocated', { providerId: 'i' }]], undefined, 'wait'],
    ['a node may join before its launch is answered', [], alive, 'instance.running'],
    [
      'one that was given up is kept if it joins after all',
      [['failed', { step: 'join', reason: 'late' }]],
      alive,
      'instance.running',
    ],
    ['a dead node is dismissed', [['running']], { state: 'DEAD' }, 'dismiss'],
    ['a node in maintenance is left alone', [['running']], drained('maintenance'), 'wait'],
    ['an idle node is drained first', [['running'], IDLE], alive, 'drain'],
    [
      'a job that came first keeps the node',
      [['running'], IDLE],
      { ...alive, holdsWork: true },
      'instance.kept',
    ],
    [
      'an operator who came first keeps the node',
      [['running'], IDLE],
      drained('maintenance'),
      'instance.kept',
    ],
    ['a drained node is dismissed', [['running'], IDLE], drained('idle'), 'dismiss'],
    ['a notice drains a busy node', [['running'], NOTICE], { ...alive, holdsWork: true }, 'drain'],
    [
      'a preempted node keeps its work to the end',
      [['running'], NOTICE],
      drained('preemption', true),
      'wait',
    ],
    [
      "a worker's own preemption is recorded",
      [['running']],
      drained('preemption', true),
      'instance.draining',
    ],
    [
      'only a dismissed instance is terminated',
      [['terminating', { reason: 'idle' }]],
      undefined,
      'terminate',
    ],
  ])('%s', (_, history, node, expected) => {
    const { happen, step } = requested();
    for (const event of history) happen(...event);
    expect(step(node)).toBe(expected);
  });

  it('gives up an instance that never joins', () => {
    const { pool, instance, happen, step } = requested();
    happen('allocated', { providerId: 'i' });
    pool.nowMs += 60_000;
    pool.recordScaling(nextStep(pool.fleet, instance, undefined, pool.nowMs).fact);
    expect([instance.givenUp, step()]).toEqual(['it did not join within 60 s', 'dismiss']);
  });
});

describe('failures', () => {
  it('repeats a launch twice before it gives up', () => {
    const { pool, instance, step } = requested();
    const steps = [1, 2, 3].flatMap(() => {
      pool.recordScaling(callFailed(pool.fleet, instance, 'launch', 'garbage', pool.nowMs));
      const atOnce = step();
      pool.nowMs += 2000;
      return [atOnce, step()];
    });
    expect(steps).toEqual(['wait', 'launch', 'wait', 'launch', 'dismiss', 'dismiss']);
  });

  it('never gives up a termination', () => {
    const { pool, instance, happen, step } = requested();
    happen('terminating', { reason: 'idle' });
    for (let failures = 0; failures < 2000; failures++)
      pool.recordScaling(callFailed(pool.fleet, instance, 'terminate', 'down', pool.nowMs));
    pool.nowMs += 600_000;
    expect(step()).toBe('terminate');
  });

  it('doubles the backoff once for each round of failures', () => {
    const { pool } = requested(3);
    const pauses = [1, 2, 3].map(() => {
      for (const one of pool.fleet.instances.values())
        pool.recordScaling(giveUp(pool.fleet, one, 'launch', 'sold out', pool.nowMs));
      const pauseMs = pool.fleet.backoffs.get('one').untilMs - pool.nowMs;
      pool.nowMs += pauseMs;
      return pauseMs;
    });
    expect(pauses).toEqual([10_000, 20_000, 40_000]);
  });
});

describe('listings', () => {
  const machine = { instance: 'one-1', providerId: 'i' };
  function outcomes(pool, listings) {
    let mismatches = new Map();
    return listings.map((listing) => {
      const found = reconcileListing(pool.fleet, 'cloud', listing, mismatches, pool.nowMs);
      mismatches = found.mismatches;
      pool.recordScaling(...found.facts);
      return [...found.facts.map(({ type }) => type), ...found.lingering.map(({ id }) => id)].join();
    });
  }

  it('find a launch whose answer was lost, and miss it only after three omissions in a row', () => {
    const seen = outcomes(requested().pool, [[machine], [], [], [machine], [], [], []]);
    expect(seen).toEqual(['instance.allocated', '', '', '', '', '', 'instance.failed']);
  });

  it('never end a node that has joined, nor look at a stranger', () => {
    const { pool, happen } = requested();
    happen('running');
    expect(outcomes(pool, Array(5).fill([{ instance: 'one-2', providerId: 'x' }])).join('')).toBe('');
  });

  it('show a launch that went through after its termination', () => {
    const { pool, happen } = requested();
    happen('terminated');
    expect(outcomes(pool, Array(3).fill([machine]))).toEqual(['', '', 'one-1']);
  });
});

it('keeps a bounded fleet, which a snapshot restores', () => {
  const { pool } = requested(100);
  for (let round = 0; round < 25; round++) {
    for (const one of [...pool.fleet.instances.values()])
      pool.recordScaling({ type: 'instance.terminated', data: about(one) });
    pool.launch();
  }
  const { instances, ended, decisions } = pool.fleet;
  expect([instances.size, ended.size, decisions.length]).toEqual([100, 2000, 50]);
  expect(restoreFleet(snapshotFleet(pool.fleet))).toEqual(pool.fleet);
});
