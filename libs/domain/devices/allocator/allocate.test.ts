import { describe, expect, it } from 'vitest';
import { deviceGrant, GPU_DRIVER, gpuSlice } from '#contracts';
import { DeviceState, refusalWithin } from '../index.js';
import { allocate, deviceProblem, selectorProblems } from './index.js';
import { sliceOf, times, where } from './testing/builders.js';
import { SUBSET_SUM_CLAIM, SUBSET_SUM_CLASS, subsetSumSlice } from './testing/index.js';

const node = { name: 'n', labels: {} };
const classes = new Map([
  ['subset-sum', SUBSET_SUM_CLASS],
  ['any', { spec: {} }],
]);
const gpu = (count, shareMillis = 1000, more = {}) => ({ gpu: { count, shareMillis, ...more } });
const claims = (exactly) => ({ claims: [{ name: 'c', devices: { requests: [{ name: 'r', exactly }] } }] });
const indexes = ({ grants }) => grants.map(({ gpuIndex }) => gpuIndex);

function on(slice) {
  const state = new DeviceState();
  state.publish('n', [slice], 1);
  const ask = (demand, options, limits) =>
    allocate(structuredClone(deviceProblem(state, classes, node, demand, options)), limits);
  const take = (demand, options) => {
    const outcome = ask(demand, options);
    expect(
      state.refusal(
        node,
        outcome.grants.map((it) => deviceGrant.parse(it)),
      ),
    ).toBeUndefined();
    state.take(outcome.grants);
    return outcome;
  };
  return { ask, take };
}

const gpus = (...models) =>
  on(
    gpuSlice(
      'n',
      models.map((model, index) => ({ uuid: `u${index}`, index, model })),
    ),
  );

describe('the GPU request', () => {
  it('takes the preferred GPU, and otherwise the fullest with room', () => {
    const { take } = gpus('A100', 'A100', 'A100');
    expect(indexes(take(gpu(1, 500), { preferGpus: [2] }))).toEqual([2]);
    expect(take(gpu(1, 250)).grants).toMatchObject([{ gpuIndex: 2, shareMillis: 250, gpuModel: 'A100' }]);
    expect(indexes(take(gpu(1, 500), { preferGpus: [2] }))).toEqual([0]);
  });

  it('counts proposals in flight, and what is held', () => {
    const { ask, take } = gpus('A100', 'A100', 'T4');
    const [one, both] = [1, 2].map((count) => gpu(count, 1000, { models: ['a100'] }));
    expect(indexes(ask(one, { alsoTaken: ask(one).grants }))).toEqual([1]);
    take(one);
    expect(ask(both).reason).toBe('needs 2 GPUs: 2 suitable, 1 with room');
  });

  it('leaves to a claim the GPU that only it can use', () => {
    const picky = claims({
      deviceClassName: GPU_DRIVER,
      ...where('device.attributes[device.driver].model == "H100"'),
    });
    expect(indexes(gpus('H100', 'T4').take({ ...gpu(1, 500), ...picky }, { preferGpus: [0] }))).toEqual([
      0, 1,
    ]);
  });
});

describe('within a bundle', () => {
  it('takes only from what the bundle holds and its attempts leave', () => {
    const { ask, take } = gpus('T4', 'T4', 'T4');
    const held = take(gpu(2), { preferGpus: [1, 2] }).grants;
    const inUse = ask(gpu(1, 600), { within: { held, inUse: [] } }).grants;
    const next = ask(claims({ deviceClassName: GPU_DRIVER }), { within: { held, inUse } });
    expect(indexes(next)).toEqual([2]);
    expect(refusalWithin(held, inUse, next.grants)).toBeUndefined();
    expect(ask(gpu(1, 600), { within: { held, inUse }, alsoTaken: next.grants }).verdict).toBe(
      'unschedulable',
    );
  });

  it("shares out the bundle's part of a capacity", () => {
    const { ask, take } = on(
      sliceOf([{ allowMultipleAllocations: true, capacity: { rate: { value: '100G' } } }]),
    );
    const rate = (amount) => claims({ deviceClassName: 'any', capacity: { requests: { rate: amount } } });
    const held = take(rate('40G')).grants;
    const inUse = ask(rate('30G'), { within: { held, inUse: [] } }).grants;
    expect(ask(rate('10G'), { within: { held, inUse } }).grants).toMatchObject([
      { consumed: { rate: '10G' } },
    ]);
    expect(ask(rate('11G'), { within: { held, inUse } }).verdict).toBe('unschedulable');
    expect(['60G', '61G'].map((it) => ask(rate(it)).verdict)).toEqual(['allocated', 'unschedulable']);
  });
});

describe('a search that explodes', () => {
  const demand = { claims: [SUBSET_SUM_CLAIM] };

  it.each(['timed-out', 'enough-nodes', 'cancelled'])('stops when told: %s', (cause) => {
    let polls = 0;
    const limits = { cause: () => (++polls > 50 ? cause : undefined) };
    expect(on(subsetSumSlice('n', 'explosive')).ask(demand, {}, limits)).toMatchObject({
      verdict: 'stopped',
      cause,
    });
  });

  it('stops at its step budget, which the easy slice does not reach', () => {
    const outcome = (mode) => on(subsetSumSlice('n', mode)).ask(demand, {}, { maxSteps: 200_000 });
    expect(outcome('explosive')).toMatchObject({ verdict: 'stopped', cause: 'out-of-steps' });
    expect(outcome('easy').grants).toHaveLength(24);
  });
});

describe('a budget that calls share', () => {
  const { ask } = on(sliceOf(times(4, () => ({}))));
  const demandFor = (expression) => claims({ deviceClassName: 'any', ...where(expression) });
  function stepsOf(demand) {
    const budget = { stepsLeft: 1_000_000 };
    expect(ask(demand, {}, { budget }).verdict).toBe('allocated');
    return 1_000_000 - budget.stepsLeft;
  }

  it('stops the call that overdraws it', () => {
    const demand = demandFor('true');
    const budget = { stepsLeft: 2 * stepsOf(demand) };
    expect(times(2, () => ask(demand, {}, { budget }).verdict)).toEqual(['allocated', 'allocated']);
    expect(budget.stepsLeft).toBe(0);
    expect(ask(demand, {}, { budget })).toMatchObject({ verdict: 'stopped', cause: 'out-of-steps' });
  });

  it('pays for selectors', () => {
    const loop = demandFor('lists.range(1000).all(i, i >= 0)');
    expect(stepsOf(loop)).toBeGreaterThan(stepsOf(demandFor('true')) + 4 * 1000);
  });
});

it('says which request cannot be met', () => {
  const { ask } = on(sliceOf([...times(2, () => ({})), { taints: [{ key: 'hot', effect: 'NoSchedule' }] }]));
  expect(ask(claims({ deviceClassName: 'any', count: 3 })).reason).toBe(
    'claim c, request r needs 3 devices of class any: 3 matching, 1 tainted, 2 free',
  );
  expect(ask(claims({ deviceClassName: 'nic' })).reason).toBe(
    'claim c, request r: no DeviceClass is named nic',
  );
});

it('names the field of a bad selector', () => {
  const [claim] = claims({ deviceClassName: 'any', ...where('device.driver') }).claims;
  expect(selectorProblems(claim)).toEqual([
    'devices.requests[0].exactly.selectors[0].cel.expression: must give true or false, but gives a string',
  ]);
  expect(selectorProblems(SUBSET_SUM_CLASS)).toEqual([]);
});
