import { parentPort } from 'node:worker_threads';
import { allocate } from '#domain/devices/allocator';
import { type SearchOrder, STOP_CAUSES } from './messages.js';

parentPort?.on('message', ({ problem, stop }: SearchOrder) => {
  parentPort?.postMessage(allocate(problem, { cause: () => STOP_CAUSES[Atomics.load(stop, 0)] }));
});
