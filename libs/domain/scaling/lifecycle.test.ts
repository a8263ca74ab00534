import { describe, expect, it } from 'vitest';
import {
  about,
  callFailed,
  giveUp,
  hasEnded,
  nextStep,
  nodeFactsOf,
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
const lost = { state: 'DEAD', holdsWork: true };
const drained = (reason, holdsWork = false) => ({ state: 'DRAINING', drain: { reason }, holdsWork });
const IDLE = ['draining', { cause: 'idle', reason: 'idle' }];
const NOTICE = ['draining', { cause: 'notice', reason: 'notice', deadlineAtMs: 2e6 }];

it('ends no machine that has the only copy of some results, alive or dead, until their time is over', () => {
  const { pool, instance, happen, step } = requested();
  const next = () => step(nodeFactsOf(pool.cluster, instance, false, pool.nowMs));
  pool.boot(instance);
  const [attempt] = pool.start(pool.submit(), instance.id);
  pool.release(attempt);
  pool.drain(instance.id, { reason: 'preemption', deadline: '1h' });
  happen(...NOTICE);
  expect(next()).toBe('wait');
  pool.end(attempt, { exitCode: 0, results: { kept: { path: '/kept', forMs: 1000, cause: 'too large' } } });
  expect(next()).toBe('wait');
  pool.cutOff(instance.id);
  expect(next()).toBe('inquire');
  pool.wait(1000);
  expect(next()).toBe('dismiss');
});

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
    ['one that holds lost tasks is asked about', [['running']], lost, 'inquire'],
    ['also if it died before it was seen to join', [], lost, 'inquire'],
    ['and is dismissed once its machine is gone', [['running']], { ...lost, gone: true }, 'dismiss'],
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

describe('a termination', () => {
  const REFUSED = ['failed', { step: 'launch', reason: 'sold out' }];
  const FAILED = ['failed', { step: 'launch', reason: 'timeout', retryAtMs: 1 }];

  it.each([
    ['is over when the machine is gone', [], 'gone', 0, true],
    ['is not over while it shuts down', [], 'ending', 1e9, false],
    ['is not over when the provider has yet to find it', [], 'not-found', 4999, false],
    ['is over when the provider should have found it', [], 'not-found', 5000, true],
    ['is over at once if the launch was refused', [REFUSED], 'not-found', 0, true],
    ['unless an earlier launch may have gone through', [FAILED, REFUSED], 'not-found', 0, false],
  ])('%s', (_, history, answer, afterMs, expected) => {
    const { instance, happen } = requested();
    for (const event of history) happen(...event);
    happen('terminating', { reason: 'idle' });
    expect(hasEnded(instance, answer, 5000, afterMs)).toBe(expected);
  });
});

describe('listings', () => {
  const machine = { instance: 'one-1', providerId: 'i' };
  function outcomes(pool, listings, listLagMs = 0) {
    let mismatches = new Map();
    return listings.map((listing) => {
      const found = reconcileListing(
        pool.fleet,
        { name: 'cloud', listLagMs },
        listing,
        mismatches,
        pool.nowMs,
      );
      mismatches = found.mismatches;
      pool.recordScaling(...found.facts);
      return [...found.facts.map(({ type }) => type), ...found.lingering.map(({ id }) => id)].join();
    });
  }

  it('find a launch whose answer was lost, and miss it only after three omissions in a row', () => {
    const seen = outcomes(requested().pool, [[machine], [], [], [machine], [], [], []]);
    expect(seen).toEqual(['instance.allocated', '', '', '', '', '', 'instance.failed']);
  });

  it('miss a new machine only once they have had time to show it', () => {
    const { pool, happen } = requested();
    happen('allocated', { providerId: 'i' });
    expect(outcomes(pool, Array(9).fill([]), 5000).join('')).toBe('');
    pool.nowMs += 5000;
    expect(outcomes(pool, Array(3).fill([]), 5000)).toEqual(['', '', 'instance.failed']);
  });

  it('give up at once a booting machine that is gone, and never end it twice', () => {
    const { pool, happen } = requested();
    const gone = [{ ...machine, gone: true }];
    expect(outcomes(pool, [[machine], gone], 5000)).toEqual(['instance.allocated', 'instance.failed']);
    happen('terminated');
    expect(outcomes(pool, Array(5).fill(gone)).join('')).toBe('');
  });

  it.each([
    ['left out', [], []],
    ['said to be gone', [{ ...machine, gone: true }], ['one-1']],
    ['gone, beside a twin that runs', [machine, { ...machine, providerId: 'j', gone: true }], []],
  ])('give their word on a machine that is %s, or do not', (_, listing, gone) => {
    const { pool } = requested();
    const found = reconcileListing(
      pool.fleet,
      { name: 'cloud', listLagMs: 0 },
      listing,
      new Map(),
      pool.nowMs,
    );
    expect([...found.gone]).toEqual(gone);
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
