export { Auditor, booksVersion, ChainAuditor, type Violation } from './auditor.js';
export type { Books } from './books.js';
