export { Auditor, ChainAuditor, type Violation } from './auditor.js';
