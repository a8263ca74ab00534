import { expect, it } from 'vitest';
import { sliceOf } from './allocator/testing/builders.js';
import { DeviceBooks } from './index.js';

const node = { name: 'n', labels: {} };
const grant = (device, more = {}) => ({
  claim: 'c',
  request: 'r',
  driver: 'd.example.com',
  pool: 'n',
  device,
  ...more,
});

function booksOf(...slices) {
  const books = new DeviceBooks();
  books.publish('n', slices, 1);
  return books;
}

it('refuses more of a device than is left, until it is released', () => {
  const books = booksOf(sliceOf([{}]));
  const held = [grant('d0', { shareMillis: 600 })];
  books.take(held);
  expect(books.refusal(node, [grant('d0', { shareMillis: 400 })])).toBeUndefined();
  expect(books.refusal(node, [grant('d0', { adminAccess: true })])).toBeUndefined();
  expect(books.refusal(node, held)).toContain('is in use');
  books.release(held);
  expect(books.refusal(node, [grant('d0')])).toBeUndefined();
  expect(books.refusal({ name: 'other', labels: {} }, held)).toContain('cannot reach');
});

it('finds a counter set in a slice of its own, once the pool is complete', () => {
  const counters = { memory: { value: 1 } };
  const partition = { consumesCounters: [{ counterSet: 'card', counters }] };
  const slices = [sliceOf([partition, partition]), sliceOf([], [{ name: 'card', counters }])];
  for (const { spec } of slices) spec.pool.resourceSliceCount = 2;
  expect(booksOf(slices[0]).inventoryOf(node)).toMatchObject({
    devices: [],
    faults: [expect.stringContaining('1 of 2')],
  });
  const books = booksOf(...slices);
  expect(books.refusal(node, [grant('d0')])).toBeUndefined();
  expect(books.refusal(node, [grant('d0')], [grant('d1')])).toContain('counter');
});

it('keeps a device held when its slice is published again', () => {
  const books = booksOf(sliceOf([{}]));
  const before = books.versionFor(node);
  books.take([grant('d0')]);
  books.publish('n', [sliceOf([{}, {}])], 2);
  expect(books.versionFor(node)).not.toBe(before);
  expect(books.refusal(node, [grant('d0')])).toContain('is in use');
});
