import { expect, it } from 'vitest';
import { TestFleet } from '../../testing/fleet/index.js';

/** A pool whose only node is filled by a job that runs. */
function poolWith(parent) {
  const pool = new TestFleet().type('small', { cpu: 1 }).type('gpu', { cpu: 1, gpu: 1 }, { price: 9 });
  pool.join('own', { cpu: 2 });
  const id = pool.submit(parent);
  return { pool, id, attempts: Array.from({ length: parent.array ?? 1 }, () => pool.start(id, 'own')[0]) };
}

it.each(['after', 'afterAny', 'afterFailed'])('launches nothing until %s is met', (condition) => {
  const { pool, id, attempts } = poolWith({});
  pool.submit({ gpu: 1, array: 3, [condition]: id });
  expect(pool.launch()).toEqual({});
  pool.end(attempts[0], { exitCode: condition === 'afterFailed' ? 1 : 0 });
  expect(pool.launch()).toEqual({ gpu: 3 });
});

it('launches only for the tasks that afterEach has let go', () => {
  const { pool, id, attempts } = poolWith({ array: 2 });
  pool.submit({ gpu: 1, array: 2, afterEach: id });
  expect(pool.launch()).toEqual({});
  pool.end(attempts[1]);
  expect(pool.launch()).toEqual({ gpu: 1 });
});

it('launches nothing for a held job until it is released', () => {
  const { pool } = poolWith({});
  const job = pool.submit({ gpu: 1, hold: true });
  expect(pool.launch()).toEqual({});
  pool.record({ type: 'job.released', data: { job, project: pool.job(job).project } });
  expect(pool.launch()).toEqual({ gpu: 1 });
});
