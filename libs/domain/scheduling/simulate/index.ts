import type { Demand } from '#contracts';
import { type NodeInfo, NodeTransaction, placeAll, type Placement, requestOfTask } from '../../fit/index.js';
import { NodeIndex } from '../nodes/node-index.js';

export interface Simulation {
  /** For each task, where it went; undefined where it fitted nowhere. */
  readonly placements: (Placement | undefined)[];
  /** What each node has free at the end. */
  readonly nodes: ReadonlyMap<string, NodeInfo>;
}

/**
 * Places tasks as the planner does, by its filters, solver and score. Each arrives when the one before has
 * been placed or turned away, so the queue never holds two to order; and a placed task never leaves.
 */
export function simulate(nodes: readonly NodeInfo[], tasks: readonly Demand[]): Simulation {
  const index = new NodeIndex();
  for (const node of nodes) index.set(node.name, node);
  const source = index.source({ purpose: 'task' });
  const placements = tasks.map((demand) => {
    index.learn(demand, 1);
    const transaction = new NodeTransaction(source, [demand], { purpose: 'task' });
    placeAll(transaction, requestOfTask(demand));
    for (const [name, node] of transaction.changed) index.set(name, node);
    return transaction.placements[0];
  });
  return { placements, nodes: index.all };
}
