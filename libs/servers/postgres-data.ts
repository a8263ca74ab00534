import { createHash } from 'node:crypto';
import { existsSync, realpathSync } from 'node:fs';
import { chown, mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { newSecret } from './credentials.js';
import type { Installation } from './install/locate.js';
import { execute, type Account, type Invocation } from './process/program.js';
import { kill } from './process/signals.js';
import { listProcesses } from './process/table.js';

export const POSTGRES_USER = 'berth';
const DATABASES = ['gcs', 'autoscaler'] as const;

export interface PostgresInstallation extends Installation {
  /** Postgres refuses to run as root, so root starts it as this account. */
  account?: Account;
}

/**
 * Runs one of Postgres's programs on a data folder. Root's unprivileged account may not pass through the
 * folder's parents, so it gets the folder open and reaches it by descriptor: no permission is loosened.
 */
export function onData(
  { command, env, account }: PostgresInstallation,
  program: string,
  folder: string,
  args: string[],
): Invocation {
  const byDescriptor = account !== undefined && process.platform === 'linux';
  const overridden = Object.keys(process.env).filter((name) => name.startsWith('PG'));
  return {
    command: join(dirname(command), program),
    args: [...args, '-D', byDescriptor ? '/proc/self/fd/3' : folder],
    env: { ...Object.fromEntries(overridden.map((name) => [name, undefined])), ...env, LC_ALL: 'C' },
    account,
    folder: byDescriptor ? folder : undefined,
  };
}

export async function writeOwned(file: string, text: string | Buffer, account?: Account): Promise<void> {
  await writeFile(file, text, { mode: 0o600 });
  if (account) await chown(file, account.uid, account.gid);
}

/** Statements go in on standard input, so no password shows on a command line or in a log. */
async function runSql(postgres: PostgresInstallation, folder: string, statements: string[]): Promise<void> {
  const settings = ['--single', '-c', 'exit_on_error=on', '-c', 'log_min_error_statement=panic'];
  const invocation = onData(postgres, 'postgres', folder, settings);
  await execute({ ...invocation, args: [...invocation.args, 'postgres'] }, { input: statements.join('\n') });
}

/** Builds a folder under another name first, so that an interrupted start leaves nothing half made. */
async function buildAside(folder: string, build: (draft: string) => Promise<void>): Promise<void> {
  const draft = join(dirname(folder), `.${basename(folder)}-${newSecret().slice(0, 8)}`);
  await mkdir(dirname(folder), { recursive: true, mode: 0o700 });
  try {
    await build(draft);
    await rename(draft, folder).catch((error: unknown) => {
      if (!existsSync(join(folder, 'PG_VERSION'))) throw error;
    });
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}

async function initialize(postgres: PostgresInstallation, folder: string, sql: string[]): Promise<void> {
  await mkdir(folder, { mode: 0o700 });
  if (postgres.account) await chown(folder, postgres.account.uid, postgres.account.gid);
  const options = ['--auth=reject', '--encoding=UTF8', '--locale=C', `--username=${POSTGRES_USER}`];
  await execute(onData(postgres, 'initdb', folder, options));
  await runSql(postgres, folder, [...DATABASES.map((name) => `CREATE DATABASE ${name}`), ...sql]);
}

/** Makes the data folder if it is missing. A template folder, made on first use, spares later `initdb` runs. */
export async function ensureData(
  postgres: PostgresInstallation,
  folder: string,
  password: string,
  template?: string,
): Promise<void> {
  if (existsSync(join(folder, 'PG_VERSION'))) return;
  const sql = [`ALTER ROLE ${POSTGRES_USER} PASSWORD '${password.replaceAll("'", "''")}'`];
  if (!template) return buildAside(folder, (draft) => initialize(postgres, draft, sql));
  if (!existsSync(template)) await buildAside(template, (draft) => initialize(postgres, draft, []));
  await buildAside(folder, async (draft) => {
    await execute({ command: 'cp', args: ['-Rp', template, draft] });
    await runSql(postgres, draft, sql);
  });
}

/** Postgres puts this in the title of each of its processes, which tells ours from any other's. */
export function clusterName(folder: string): string {
  const path = join(realpathSync(dirname(folder)), basename(folder));
  return `berth-${createHash('sha256').update(path).digest('hex').slice(0, 16)}`;
}

/** Backends can outlive a killed postmaster, and while one does, Postgres will not start. */
export async function killPostgresOf(folder: string): Promise<void> {
  if (!existsSync(folder)) return;
  const name = clusterName(folder);
  const ours = new RegExp(`^postgres: ${name}: |^/.*/postgres -c cluster_name=${name} `);
  await Promise.all(
    listProcesses()
      .filter(({ commandLine }) => ours.test(commandLine))
      .map(kill),
  );
  // Its pid may be a zombie's or a stranger's by now, which Postgres would take for a running server.
  await rm(join(folder, 'postmaster.pid'), { force: true });
}
