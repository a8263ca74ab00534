export { formatPage } from './page.js';
export { reportOf, type Replayed, type Report } from './report.js';
export { formatReport } from './text.js';
