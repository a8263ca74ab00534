import { exitOnClosedPipe, report } from './output/errors.js';
import { leaveTerminalModeToPager } from './output/terminal-mode.js';
import { createProgram } from './program.js';

exitOnClosedPipe();
leaveTerminalModeToPager();
await createProgram().parseAsync().catch(report);
