import { readFileSync } from 'node:fs';
import type { Command } from 'commander';
import { BerthError } from '#contracts';
import type { NatsTeam } from '#runtime';
import { repeated, splitPair } from '../flags.js';
import { examples } from '../help.js';
import { print } from '../output/print.js';

/** Passwords come from files and the environment, since every user of a machine can read a command line. */
function teamOf(typed: string): NatsTeam {
  const [project, file] = splitPair('--team', typed);
  const password = readFileSync(file, 'utf8').trim();
  if (!password) throw new BerthError('invalid', `--team: ${file} holds no password`);
  return { project, user: project, password };
}

export function register(program: Command): void {
  program
    .command('nats-config')
    .summary("Print a NATS server's accounts for the services and for teams")
    .description(
      "Print the accounts block of a NATS server's configuration: one for the services, from BERTH_NATS_USER " +
        '(default: berth) and BERTH_NATS_PASSWORD, and one for each team. Needs no cluster.',
    )
    .option(
      '--team <project=file>',
      'a user named after the project, and the file with its password (repeatable)',
      repeated,
    )
    .addHelpText(
      'after',
      examples('(umask 077; berth nats-config --team vision=vision.password > accounts.conf)'),
    )
    .action(async ({ team = [] }: { team?: string[] }) => {
      const { BERTH_NATS_USER: user, BERTH_NATS_PASSWORD: password } = process.env;
      if (!password)
        throw new BerthError('invalid', "BERTH_NATS_PASSWORD: is required; it is the services' password");
      const { natsAccounts } = await import('#runtime');
      const accounts = natsAccounts({
        services: { user: user || 'berth', password },
        teams: team.map(teamOf),
      });
      await print(`accounts: ${JSON.stringify(accounts, undefined, 2)}`);
    });
}
