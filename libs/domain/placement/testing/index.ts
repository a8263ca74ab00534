export { PlannerRig } from './planner-rig.js';
export { type NodeShape, TestLedger } from './test-ledger.js';
