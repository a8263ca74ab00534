import type { Resources } from '#contracts';
import { addTo, nothingUsed, remainder } from './demands.js';

/** What some work takes of one node. */
export interface Load {
  readonly resources: Resources;
  tasks: number;
}

export const noLoad = (): Load => ({ resources: nothingUsed(), tasks: 0 });

/** Leaves in `peak` the larger amount of each resource. */
export function raisePeak(peak: Load, { resources, tasks }: Readonly<Load>): void {
  addTo(peak.resources, remainder(resources, peak.resources));
  peak.tasks = Math.max(peak.tasks, tasks);
}
