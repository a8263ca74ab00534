export type { FreeCapacity } from './equivalence-classes.js';
export { type Candidate, PackingIndex } from './packing-index.js';
export { type Shape, shapeKey } from './shape.js';
