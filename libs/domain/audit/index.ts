export { Auditor } from './auditor.js';
export { ChainCheck, type Violation } from './chain.js';
