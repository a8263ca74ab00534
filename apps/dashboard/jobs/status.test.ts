import { expect, it } from 'vitest';
import type { JobSummary, TaskSummary } from '#contracts';
import { statusOfJob, statusOfTask } from './status.js';

const cancellation = { reason: 'requested' };

it.each([
  [{ cancellation }, 'STOPPING'],
  [{ cancellation: { ...cancellation, partial: true } }, 'RUNNING'],
  [{ cancellation, state: 'CANCELLED', held: true }, 'CANCELLED'],
  [{ state: 'PENDING', held: true }, 'HELD'],
  [{ lost: 1 }, 'RUNNING'],
  [{ lost: 2 }, 'LOST'],
])('shows a job of two tasks with %j as %s', (fields, status) => {
  expect(statusOfJob({ state: 'RUNNING', tasks: { running: 2 }, ...fields } as JobSummary)).toBe(status);
});

it.each([
  [{ cancellation }, 'STOPPING'],
  [{ preempted: {}, state: 'PENDING' }, 'PENDING'],
  [{ lapsesAtMs: 1 }, 'LOST'],
])('shows a task with %j as %s', (fields, status) => {
  expect(statusOfTask({ state: 'RUNNING', ...fields } as TaskSummary)).toBe(status);
});
