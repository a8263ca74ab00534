import { createReadStream } from 'node:fs';
import type { Command } from 'commander';
import { addressesOf, BerthClient } from '#client';
import { nodeFetch } from '#client/node';
import { BerthError, isLoopbackHost } from '#contracts';
import { readNamedFile } from '../connect.js';
import { examples } from '../help.js';
import { promptForToken, readToken } from '../login/ask-token.js';
import { loginFor } from '../login/destination.js';
import {
  loginFile,
  loginIfReadable,
  readLogin,
  removeLogin,
  writeLogin,
  type Login,
} from '../login/login-file.js';
import { describeCaller } from '../output/format.js';
import { note, print, printJson } from '../output/print.js';

interface Flags {
  tokenFile?: string;
  ca?: string;
  json?: boolean;
}

/** Someone is waiting, and a mistyped address is likelier than an outage. */
const RETRY_FOR_MS = 3000;
const CERTIFICATES = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

function authorityOf({ ca }: Flags): string | undefined {
  const name = ca === undefined ? 'BERTH_TLS_CA' : '--ca';
  const pem = readNamedFile(name, ca ?? process.env.BERTH_TLS_CA);
  // The file may hold a private key too, which has no place in ours.
  const certificates = pem?.match(CERTIFICATES)?.join('\n');
  if (pem !== undefined && !certificates)
    throw new BerthError('invalid', `${name}: holds no PEM certificate`);
  return certificates;
}

async function tokenFor(url: string, { tokenFile = '-' }: Flags): Promise<string> {
  const token = await (tokenFile !== '-'
    ? readToken(createReadStream(tokenFile), `--token-file ${tokenFile}`)
    : process.stdin.isTTY
      ? promptForToken(url)
      : readToken(process.stdin, 'standard input'));
  if (token) return token;
  throw new BerthError(
    'invalid',
    'no token is given: type it at the prompt, pipe it in, or name its file with --token-file',
  );
}

async function loginOf(typed: string | undefined, flags: Flags): Promise<Login> {
  const url = typed === undefined ? readLogin()?.url : addressesOf(typed).join();
  if (!url) throw new BerthError('invalid', 'name the cluster, as in: berth login https://berth.example.com');
  const earlier = loginFor(url);
  const ca = authorityOf(flags) ?? earlier?.ca;
  const addresses = url.split(',').map((address) => new URL(address));
  if (addresses.some(({ protocol, hostname }) => protocol === 'http:' && !isLoopbackHost(hostname)))
    note('without https://, anyone on the network between here and the cluster can read the token');
  const isReturn = typed === undefined && flags.tokenFile === undefined;
  return { url, token: isReturn && earlier ? earlier.token : await tokenFor(url, flags), ca };
}

async function logIn(typed: string | undefined, flags: Flags): Promise<void> {
  const login = await loginOf(typed, flags);
  const { url, token, ca } = login;
  const client = new BerthClient({ url, token, fetch: nodeFetch(ca), retryForMs: RETRY_FOR_MS });
  const caller = await client.query('whoami', {});
  const replaced = loginIfReadable()?.url ?? url;
  await writeLogin(login);
  if (flags.json) await printJson({ ...caller, url, file: loginFile() });
  else await print(`Logged in to ${url} as ${describeCaller(caller)}. The token is kept in ${loginFile()}.`);
  if (replaced !== url) note(`this replaces your login to ${replaced}`);
  for (const variable of ['BERTH_URL', 'BERTH_DIR', 'BERTH_TOKEN', 'BERTH_TOKEN_FILE'])
    if (process.env[variable]) note(`${variable} is set, and comes before the login until you unset it`);
}

export function register(program: Command): void {
  program
    .command('login')
    .summary("Keep a cluster's address and your token")
    .description(
      'Check a token against a cluster, and keep both in a private file. Later commands go there, unless BERTH_URL or BERTH_DIR is set or you run "berth up". The command asks for the token, or reads it from standard input.',
    )
    .argument(
      '[url]',
      "the cluster's address, or several joined by commas (default: return to the kept login)",
    )
    .option('--token-file <file>', 'read the token from a file')
    .option(
      '--ca <file>',
      'trust this certificate authority, in PEM, for the cluster (default: BERTH_TLS_CA)',
    )
    .option('--json', 'print JSON')
    .addHelpText(
      'after',
      examples(
        'berth login https://berth.example.com',
        'berth login https://192.0.2.10:7400 --ca ca.pem --token-file token',
        'echo "$TOKEN" | berth login https://berth.example.com',
      ),
    )
    .action(logIn);
  program
    .command('logout')
    .summary('Forget the login')
    .description(
      'Forget the address and token that "berth login" keeps. The token stays valid until it is revoked.',
    )
    .addHelpText('after', examples('berth logout'))
    .action(async () => {
      const url = loginIfReadable()?.url;
      await print(removeLogin() ? `Logged out${url ? ` of ${url}` : ''}.` : 'You are not logged in.');
    });
}
