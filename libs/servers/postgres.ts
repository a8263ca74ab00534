import { existsSync, readFileSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { newSecret, type TlsFiles } from './credentials.js';
import { locate, subfolders, type Installation } from './install/locate.js';
import { freePort, LOOPBACK } from './ports.js';
import {
  clusterName,
  ensureData,
  killPostgresOf,
  onData,
  POSTGRES_USER,
  writeOwned,
  type PostgresInstallation,
} from './postgres-data.js';
import { execute, type Account, type Program } from './process/program.js';
import { Server } from './process/server.js';

const OLDEST_VERSION = 13;

export interface PostgresSettings {
  /** The data folder. */
  folder: string;
  port: number;
  password: string;
  host?: string;
  /** When given, connections in the clear are refused. */
  tls?: TlsFiles;
  template?: string;
  /** Further server settings, such as `max_connections`. */
  parameters?: Record<string, string>;
}

async function unprivilegedAccount(): Promise<Account | undefined> {
  if (process.getuid?.() !== 0) return undefined;
  const accountOf = async (name: string): Promise<Account> => ({
    uid: Number(await execute({ command: 'id', args: ['-u', name] })),
    gid: Number(await execute({ command: 'id', args: ['-g', name] })),
  });
  return accountOf('postgres').catch(() => accountOf('nobody'));
}

function programFolders(root: string): string[] {
  return subfolders(join(root, 'usr/lib/postgresql'))
    .map((path) => join(path, 'bin'))
    .reverse();
}

/** One of Postgres's client programs, of the server's major version. */
export function findPostgresClient(
  program: 'psql' | 'pg_dump' | 'pg_restore',
  major: number,
): Promise<Installation> {
  return locate({
    program,
    package: 'postgresql-client',
    folders: programFolders,
    accepts: (version) => version.includes(`(PostgreSQL) ${major}.`),
    need: `${program} ${major}`,
  });
}

/** Given a data folder that exists, only the major version that made it will do. */
export async function findPostgres(
  folder?: string,
  onDownload?: (name: string) => void,
): Promise<PostgresInstallation> {
  const versionFile = folder && join(folder, 'PG_VERSION');
  const needed = versionFile && existsSync(versionFile) && Number(readFileSync(versionFile, 'utf8'));
  const account = await unprivilegedAccount();
  const found = await locate(
    {
      program: 'postgres',
      package: 'postgresql',
      folders: programFolders,
      accepts(version) {
        const major = Number(/\(PostgreSQL\) (\d+)/.exec(version)?.[1]);
        return needed ? major === needed : major >= OLDEST_VERSION;
      },
      account,
      need: needed ? `Postgres ${needed}, which made ${folder},` : `Postgres ${OLDEST_VERSION} or later`,
    },
    onDownload,
  );
  return { ...found, account };
}

export function postgresUrl(settings: Omit<PostgresSettings, 'folder'>, database: string): string {
  const { password, host = LOOPBACK, port, tls } = settings;
  const query = tls ? `?sslmode=verify-full&sslrootcert=${encodeURIComponent(tls.ca)}` : '';
  return `postgres://${POSTGRES_USER}:${encodeURIComponent(password)}@${host}:${port}/${database}${query}`;
}

export function postgresProgram(postgres: PostgresInstallation, settings: PostgresSettings): Program {
  const { folder, tls } = settings;
  const parameters = Object.entries({
    cluster_name: clusterName(folder),
    listen_addresses: settings.host ?? LOOPBACK,
    port: settings.port,
    unix_socket_directories: '',
    fsync: 'on',
    synchronous_commit: 'on',
    jit: 'off',
    // Kept in the data folder, so that a killed server leaves nothing in /dev/shm.
    dynamic_shared_memory_type: 'mmap',
    ssl: tls ? 'on' : 'off',
    ...settings.parameters,
  }).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
  return {
    ...onData(postgres, 'postgres', folder, parameters),
    name: 'postgres',
    stopSignal: 'SIGINT',
    async prepare() {
      await ensureData(postgres, folder, settings.password, settings.template);
      await killPostgresOf(folder);
      const write = (file: string, text: string | Buffer): Promise<void> =>
        writeOwned(join(folder, file), text, postgres.account);
      await write('pg_hba.conf', `${tls ? 'hostssl' : 'host'} all all all scram-sha-256\n`);
      if (tls) await write('server.crt', await readFile(tls.cert));
      if (tls) await write('server.key', await readFile(tls.key));
    },
    isReady: async () =>
      /^ready/m.test(await readFile(join(folder, 'postmaster.pid'), 'utf8').catch(() => '')),
  };
}

export class PostgresServer extends Server {
  constructor(
    postgres: PostgresInstallation,
    readonly settings: PostgresSettings,
  ) {
    super(postgresProgram(postgres, settings), `${settings.folder}.log`);
  }

  /** The databases `gcs` and `autoscaler` exist, and the user may create more. */
  url(database = 'gcs'): string {
    return postgresUrl(this.settings, database);
  }

  override async stop(): Promise<void> {
    await super.stop();
    await killPostgresOf(this.settings.folder);
  }
}

/** A private Postgres under `folder`, on a free loopback port and with a generated password unless given. */
export async function startPostgres(
  folder: string,
  options: Partial<Omit<PostgresSettings, 'folder'>> = {},
): Promise<PostgresServer> {
  const data = join(folder, 'postgres');
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const settings = { port: await freePort(), password: newSecret(), ...options, folder: data };
  const server = new PostgresServer(await findPostgres(data), settings);
  await server.start();
  return server;
}
