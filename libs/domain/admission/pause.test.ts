import { expect, it } from 'vitest';
import { afterKeepalive, isVetoed } from './pause.js';

const declined = (terms) => ({
  connection: 'c',
  viewVersion: 5,
  idle: false,
  reason: 'load',
  neededBytes: 100,
  ...terms,
});
const busy = { admitsWhenIdle: false, idle: false };
const view = (terms) => ({ version: 6, holding: 1, freeBytes: 10, ...terms });
const STAYS = undefined;

it.each([
  [
    'stays for a keepalive that is not newer',
    { ...busy, pause: declined({ reason: 'task-limit' }) },
    view({ version: 5 }),
    STAYS,
  ],
  [
    'lifts for any keepalive of a later connection',
    { ...busy, pause: declined({ reason: 'task-limit', connection: 'b' }) },
    view({ version: 1 }),
    {},
  ],
  ['lifts after a decline for capacity', { ...busy, pause: declined({ reason: 'task-limit' }) }, view(), {}],
  [
    'lifts after an unacknowledged dispatch',
    { ...busy, pause: declined({ reason: 'unacknowledged' }) },
    view(),
    {},
  ],
  ['stays while a busy worker lacks room', { ...busy, pause: declined() }, view({ freeBytes: 99 }), STAYS],
  [
    'stays while a busy worker that admits when idle lacks room',
    { ...busy, admitsWhenIdle: true, pause: declined() },
    view(),
    STAYS,
  ],
  [
    'stays while only the ledger shows a sharing worker idle',
    { ...busy, idle: true, pause: declined() },
    view(),
    STAYS,
  ],
  ['lifts when a busy worker has room', { ...busy, pause: declined() }, view({ freeBytes: 100 }), {}],
  [
    'lifts when a busy worker can no longer read its memory',
    { ...busy, pause: declined() },
    view({ freeBytes: undefined }),
    {},
  ],
  ['lifts when a busy worker becomes idle', { ...busy, pause: declined() }, view({ holding: 0 }), {}],
  [
    'lifts for a worker that admits when idle and is only finishing an upload',
    { admitsWhenIdle: true, idle: true, pause: declined() },
    view(),
    {},
  ],
  [
    'becomes a withheld size if the worker declined while idle',
    { ...busy, pause: declined({ idle: true }) },
    view({ holding: 0 }),
    { withheldBytes: 100 },
  ],
  [
    'withholds nothing if there is room by then',
    { ...busy, pause: declined({ idle: true }) },
    view({ freeBytes: 100 }),
    {},
  ],
  [
    'keeps the smaller of two withheld sizes',
    { ...busy, withheldBytes: 50, pause: declined({ idle: true }) },
    view(),
    { withheldBytes: 50 },
  ],
  [
    'keeps a withheld size through another pause',
    { ...busy, withheldBytes: 50, pause: declined({ reason: 'task-limit' }) },
    view(),
    { withheldBytes: 50 },
  ],
  ['keeps withholding below the size', { ...busy, withheldBytes: 100 }, view({ freeBytes: 99 }), STAYS],
  ['stops withholding at the size', { ...busy, withheldBytes: 100 }, view({ freeBytes: 100 }), {}],
  [
    'stops withholding once the worker admits when idle',
    { ...busy, admitsWhenIdle: true, withheldBytes: 100 },
    view(),
    {},
  ],
  ['changes nothing for a worker that is not paused', busy, view(), STAYS],
])('a pause %s', (_, worker, keepalive, outcome) => {
  expect(afterKeepalive(worker, 'c', keepalive)).toEqual(outcome);
});

it.each([
  ['keeps a task from a worker that reported too little', busy, view(), true],
  ['does so for an idle worker that shares its limit', { ...busy, idle: true }, view(), true],
  ['does so for a busy worker that admits when idle', { ...busy, admitsWhenIdle: true }, view(), true],
  ['spares an idle worker that admits when idle', { admitsWhenIdle: true, idle: true }, view(), false],
  ['spares a worker that reported enough', busy, view({ freeBytes: 100 }), false],
  ['spares a worker that has not reported', busy, undefined, false],
])('the veto %s', (_, worker, last, vetoed) => {
  expect(
    isVetoed({ admitsAny: worker.admitsWhenIdle && worker.idle, reportedBytes: last?.freeBytes }, 100),
  ).toBe(vetoed);
});
