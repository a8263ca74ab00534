import { createRequire } from 'node:module';
import { Command } from 'commander';
import { registrations } from './commands/index.js';
import { EXIT } from './output/errors.js';
import { examples } from './help.js';

export function createProgram(version = packageVersion()): Command {
  const program = new Command('berth')
    .description('Run commands on a pool of shared GPU and build machines.')
    .version(version)
    .enablePositionalOptions()
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .configureOutput({ outputError: (message, write) => write(message.replace(/^error:/, 'berth:')) })
    .exitOverride((error) => process.exit(error.exitCode === 0 ? 0 : EXIT.usage))
    .addHelpText('after', examples('berth up --detach', 'berth run -- echo hello', 'berth help run'));
  for (const register of registrations) register(program);
  return program;
}

function packageVersion(): string {
  return (createRequire(import.meta.url)('../../../package.json') as { version: string }).version;
}
