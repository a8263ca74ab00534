import { Command, type ErrorOptions } from 'commander';
import { registrations } from './commands/index.js';
import { EXIT } from './output/errors.js';
import { plain } from './output/print.js';
import { examples } from './help.js';
import { reword } from './usage-errors.js';
import { packageVersion } from './version.js';

/** Commander has no other hook that knows which command a complaint is about. */
class BerthCommand extends Command {
  override createCommand(name?: string): Command {
    return new BerthCommand(name);
  }

  override error(message: string, options?: ErrorOptions): never {
    return super.error(`berth: ${plain(reword(this, message))}`, options);
  }
}

export function createProgram(version = packageVersion()): Command {
  const program = new BerthCommand('berth')
    .description('Run commands on a pool of shared GPU and build machines.')
    .version(version)
    .showSuggestionAfterError(false)
    .enablePositionalOptions()
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .exitOverride((error) => process.exit(error.exitCode === 0 ? 0 : EXIT.usage))
    .addHelpText(
      'after',
      examples(
        'berth login https://berth.example.com',
        'berth up --detach',
        'berth run -- echo hello',
        'berth help run',
      ),
    );
  for (const [heading, group] of Object.entries(registrations)) {
    program.commandsGroup(`${heading}:`);
    for (const register of group) register(program);
  }
  return program.helpCommand('help [command]', "Show a command's flags and examples");
}
