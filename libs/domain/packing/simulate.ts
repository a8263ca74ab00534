import { type Candidate, PackingIndex } from './packing-index.js';
import { type Room, roomAfter } from './room.js';
import type { Shape } from './shape.js';

export interface Simulation {
  /** For each task, where it went; undefined where it fitted nowhere. */
  readonly placements: (Candidate | undefined)[];
  /** What each node has free at the end. */
  readonly rooms: ReadonlyMap<string, Room>;
}

/** Offers tasks one at a time, knowing only those before. A placed task never leaves. */
export function simulate(nodes: ReadonlyMap<string, Room>, tasks: readonly Shape[]): Simulation {
  const index = new PackingIndex();
  const rooms = new Map(nodes);
  for (const [node, room] of rooms) index.set(node, { ...room, idle: true });
  const placements = tasks.map((shape) => {
    index.learn(shape);
    const [best] = index.ranked(shape);
    const room = best && rooms.get(best.node);
    if (!room) return undefined;
    const left = roomAfter(room, shape, best.gpus);
    rooms.set(best.node, left);
    index.set(best.node, left);
    return best;
  });
  return { placements, rooms };
}
