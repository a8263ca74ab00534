export { type Candidate, PackingIndex } from './packing-index.js';
export { type Room, roomAfter, type RoomGpu } from './room.js';
export { type Shape, shapeKey, WHOLE_GPU_MILLIS } from './shape.js';
export { simulate, type Simulation } from './simulate.js';
