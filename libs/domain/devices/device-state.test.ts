import { expect, it } from 'vitest';
import { sliceOf } from './allocator/testing/builders.js';
import { DeviceState } from './index.js';

const node = { name: 'n', labels: {} };
const grant = (device, more = {}) => ({
  claim: 'c',
  request: 'r',
  driver: 'd.example.com',
  pool: 'n',
  device,
  ...more,
});

function stateOf(...slices) {
  const state = new DeviceState();
  state.publish('n', slices, 1);
  return state;
}

it('refuses more of a device than is left, until it is released', () => {
  const state = stateOf(sliceOf([{}]));
  const held = [grant('d0', { shareMillis: 600 })];
  state.take(held);
  expect(state.refusal(node, [grant('d0', { shareMillis: 400 })])).toBeUndefined();
  expect(state.refusal(node, [grant('d0', { adminAccess: true })])).toBeUndefined();
  expect(state.refusal(node, held)).toContain('is in use');
  state.release(held);
  expect(state.refusal(node, [grant('d0')])).toBeUndefined();
  expect(state.refusal({ name: 'other', labels: {} }, held)).toContain('cannot reach');
});

it('finds a counter set in a slice of its own, once the pool is complete', () => {
  const counters = { memory: { value: 1 } };
  const partition = { consumesCounters: [{ counterSet: 'card', counters }] };
  const slices = [sliceOf([partition, partition]), sliceOf([], [{ name: 'card', counters }])];
  for (const { spec } of slices) spec.pool.resourceSliceCount = 2;
  expect(stateOf(slices[0]).inventoryOf(node)).toMatchObject({
    devices: [],
    faults: [expect.stringContaining('1 of 2')],
  });
  const state = stateOf(...slices);
  expect(state.refusal(node, [grant('d0')])).toBeUndefined();
  expect(state.refusal(node, [grant('d0')], [grant('d1')])).toContain('counter');
});

it('keeps a device held when its slice is published again', () => {
  const state = stateOf(sliceOf([{}]));
  const before = state.versionFor(node);
  state.take([grant('d0')]);
  state.publish('n', [sliceOf([{}, {}])], 2);
  expect(state.versionFor(node)).not.toBe(before);
  expect(state.refusal(node, [grant('d0')])).toContain('is in use');
});
