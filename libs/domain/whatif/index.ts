export * from './history.js';
export * from './outcome.js';
export * from './scenario.js';
export * from './figures/index.js';
export { type NodeOutline, offerOf } from './fleet.js';
export { recordedOutcome } from './outcomes.js';
export { cutToPeriod } from './period.js';
export { outcomeOf, replay } from './replay.js';
export { LedgerHistory } from './ledger/ledger-history.js';
