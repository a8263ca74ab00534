import { own } from '#contracts';
import { leaveTerminalModeToPager } from '../output/terminal-mode.js';
import { COMMANDS } from './commands.js';
import { prepareStreams, reportFailure } from './messages.js';

const [name = '', ...words] = process.argv.slice(2);
// Node would open its debugger, to anyone on the machine.
process.on('SIGUSR1', () => undefined);
leaveTerminalModeToPager();
prepareStreams(name);
try {
  const load = own(COMMANDS, name) ?? (async () => (await import('./node/prolog.js')).prolog);
  process.exitCode = await (await load())(words);
} catch (error) {
  process.exitCode = reportFailure(error);
}
// An ordinary exit takes down the signal handlers some time before the process is gone.
process.exit();
