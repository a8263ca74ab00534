import type { Command } from 'commander';
import { role, tokenInput } from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, choice, listed } from '../flags.js';
import { examples } from '../help.js';
import { ago } from '../output/format.js';
import { printListing } from '../output/listing.js';
import { note, print, printJson } from '../output/print.js';

async function create(
  name: string,
  flags: { role: string; project?: string[]; node?: string; json?: boolean },
): Promise<void> {
  const grant = {
    name,
    role: choice('--role', flags.role, role.options),
    projects: flags.project,
    node: flags.node,
  };
  checkFlags(tokenInput, { ...grant, digest: '0'.repeat(64) }, { name: 'the name', projects: '--project' });
  const { id, secret } = await (await connect()).createToken(grant);
  if (flags.json) return printJson({ id, ...grant, token: secret });
  await print(secret);
  if (process.stdout.isTTY) note('keep this token now; it cannot be shown again');
}

async function list({ json }: { json?: boolean }): Promise<void> {
  await printListing((await connect()).tokens(), {
    json,
    whenEmpty: 'no tokens',
    columns: {
      ID: (token) => token.id,
      NAME: (token) => token.name,
      ROLE: (token) => token.role,
      PROJECTS: (token) => token.projects?.join(),
      NODE: (token) => token.node,
      CREATED: (token) => ago(token.createdAtMs),
    },
  });
}

export function register(program: Command): void {
  const token = program
    .command('token')
    .description('Create, list and revoke tokens')
    .addHelpText(
      'after',
      examples('berth token create ci --role submitter --project builds', 'berth token revoke ci'),
    );
  token
    .command('create')
    .description('Make a token and print it, this once')
    .argument('<name>', 'who the token speaks for; the ledger shows it as the actor')
    .requiredOption('--role <role>', role.options.join(', '))
    .option('--project <project>', 'for a submitter or reader (repeatable)', listed)
    .option('--node <node>', 'for a worker: the node that it may join as')
    .option('--json', 'print JSON')
    .addHelpText(
      'after',
      examples(
        'berth token create ci --role submitter --project builds',
        '(umask 077; berth token create gpu-7 --role worker --node gpu-7 > gpu-7.token)',
      ),
    )
    .action(create);
  token
    .command('list')
    .description('List the tokens in force')
    .option('--json', 'print a JSON array')
    .addHelpText('after', examples('berth token list'))
    .action(list);
  token
    .command('revoke')
    .description('Stop a token from working')
    .argument('<token>', "the token's id or name")
    .addHelpText('after', examples('berth token revoke ci'))
    .action(async (name: string) => {
      await (await connect()).command('token.revoke', { token: name });
      await print(`${name} is revoked`);
    });
}
