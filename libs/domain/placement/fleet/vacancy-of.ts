import type { NodeView } from '#contracts';
import { isEmpty, type Node } from '../../cluster/index.js';
import type { DeviceBooks } from '../../devices/index.js';
import { remainder, type Vacancy } from '../nodes/vacancy.js';
import type { RoomGpu } from '../../packing/index.js';

export function gpusOf(books: DeviceBooks, node: Node): RoomGpu[] {
  return books
    .gpusOn(node)
    .map(({ index, model, memoryBytes = 0, freeMillis }) => ({ index, model, memoryBytes, freeMillis }));
}

/** All that a view adds to the ledger is the veto, and only a view from the node's current connection. */
export function vacancyOf(books: DeviceBooks, node: Node, view?: NodeView): Vacancy {
  return {
    node: node.name,
    labels: node.labels,
    free: remainder(node.offer.resources, node.used),
    freeTasks: node.offer.maxTasks - node.attempts.size,
    gpus: gpusOf(books, node),
    inventory: books.versionFor(node),
    spent: books.isSpent(node),
    empty: isEmpty(node),
    draining: node.drain !== undefined,
    paused: node.pause !== undefined,
    withheldBytes: node.withheldBytes,
    reportedBytes: view?.connection === node.registration.connection ? view.freeBytes : undefined,
    admitsAny: node.offer.admitsWhenIdle === true && node.attempts.size === 0,
  };
}
