import type { Command } from 'commander';
import { commands, role, tokenInput } from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, choice, listed } from '../flags.js';
import { examples } from '../help.js';
import { ago } from '../output/format.js';
import { printListing } from '../output/listing.js';
import { note, print, printJson } from '../output/print.js';

async function create(
  name: string,
  flags: { role: string; project?: string[]; node?: string; account?: string; json?: boolean },
): Promise<void> {
  const grant = {
    name,
    role: choice('--role', flags.role, role.options),
    projects: flags.project,
    node: flags.node,
    account: flags.account,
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
      ACCOUNT: (token) => token.account,
      CREATED: (token) => ago(token.createdAtMs),
    },
  });
}

const EARLIER_JOBS = 'the jobs that it has already submitted stay as they are';

async function bind(token: string, account: string, { json }: { json?: boolean }): Promise<void> {
  checkFlags(
    commands['token.bind'].input,
    { token, account },
    { token: 'the token', account: 'the account' },
  );
  await (await connect()).command('token.bind', { token, account });
  if (json) return printJson({ token, account });
  await print(`${token} is bound to the Unix account ${account}; ${EARLIER_JOBS}`);
}

async function unbind(token: string, { json }: { json?: boolean }): Promise<void> {
  checkFlags(commands['token.unbind'].input, { token }, { token: 'the token' });
  await (await connect()).command('token.unbind', { token });
  await (json ? printJson({ token }) : print(`${token} is bound to no Unix account; ${EARLIER_JOBS}`));
}

export function register(program: Command): void {
  const token = program
    .command('token')
    .description('Create, list, bind and revoke tokens')
    .addHelpText(
      'after',
      examples('berth token create ci --role submitter --project builds', 'berth token revoke ci'),
    );
  token
    .command('create')
    .description('Make a token and print its secret, which cannot be shown again')
    .argument('<name>', 'the name of its holder, which the ledger shows as the actor')
    .requiredOption('--role <role>', role.options.join(', '))
    .option('--project <project>', 'for a submitter or reader (repeatable)', listed)
    .option('--node <node>', 'for a worker: the node that it may join as')
    .option('--account <login>', 'for a submitter or administrator: the Unix account for its jobs')
    .option('--json', 'print JSON')
    .addHelpText(
      'after',
      examples(
        'berth token create ci --role submitter --project builds',
        'berth token create alice --role submitter --project vision --account alice',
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
    .command('bind')
    .summary("Run a token's jobs under a Unix account")
    .description(
      'Run the jobs that a token submits from now on under a Unix account, on workers that have --allow-accounts. Its secret stays the same.',
    )
    .argument('<token>', "the token's id or name")
    .argument('<login>', "the account's name, which is not root or another system account")
    .option('--json', 'print JSON')
    .addHelpText('after', examples('berth token bind alice alice'))
    .action(bind);
  token
    .command('unbind')
    .description("Run the jobs that a token submits from now on under their project's account")
    .argument('<token>', "the token's id or name")
    .option('--json', 'print JSON')
    .addHelpText('after', examples('berth token unbind alice'))
    .action(unbind);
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
