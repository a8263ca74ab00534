import { exitOnClosedPipe, report } from './output/errors.js';
import { createProgram } from './program.js';

exitOnClosedPipe();
await createProgram().parseAsync().catch(report);
