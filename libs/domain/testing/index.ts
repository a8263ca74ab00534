export { audit } from './audit.js';
export { BusyLedger } from './busy-ledger.js';
export { gpuClaims, MIXED_DEMANDS } from './demands.js';
export { liveStateOf } from './live-state.js';
export { type NodeShape, TestLedger } from './test-ledger.js';
export { TestPlanner } from './test-planner.js';
