export type { FreeCapacity } from './equivalence-classes.js';
export { PackingIndex } from './packing-index.js';
export { type Shape, shapeKey } from './shape.js';
