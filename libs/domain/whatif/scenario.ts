import type { ManifestObject } from '#contracts';
import type { PastNode } from './history.js';

/** What is to be different, for the whole period. The empty scenario is the history under Berth's default policy. */
export interface Scenario {
  /** `easy` is first come, first served, with backfill around one reservation. */
  policy?: 'fair' | 'easy';
  /** Nodes besides those of the history. */
  addNodes?: PastNode[];
  /** The names of nodes of the history that are left out. */
  removeNodes?: string[];
  /** Applied at the start, as by `berth apply`. Each takes the place of the history's object of that kind and name. */
  objects?: ManifestObject[];
  /** By project. All else about the project stays as the history has it. */
  weights?: Map<string, number>;
  /** The projects whose jobs all become preemptible, but for at-most-once work. */
  preemptible?: string[];
}
